//! What the addresses of recent windows resolved to.

use foldhash::HashMap;

use super::frame::{Frame, Frames, ITEM_OVERHEAD, Interner};
use crate::image::ElfAddress;

/// Stands for one build of an image, however often it is loaded.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ImageNumber(pub u64);

#[derive(Default)]
pub(super) struct Answers {
    pub interner: Interner,
    answers: HashMap<(ImageNumber, ElfAddress), Answer>,
    bytes: usize,
    window: u64,
}

struct Answer {
    frames: Frames,
    last_window: u64,
}

impl Answer {
    fn bytes(&self) -> usize {
        size_of_val(&*self.frames) + size_of::<Self>() + ITEM_OVERHEAD
    }
}

impl Answers {
    /// Those of `addresses` that have no answer, sorted. The rest count as used in this window.
    pub(super) fn missing(
        &mut self,
        image: ImageNumber,
        addresses: impl Iterator<Item = ElfAddress>,
    ) -> Vec<ElfAddress> {
        let mut missing = Vec::new();
        for address in addresses {
            match self.answers.get_mut(&(image, address)) {
                Some(answer) => answer.last_window = self.window,
                None => missing.push(address),
            }
        }
        missing.sort_unstable();
        missing.dedup();
        missing
    }

    pub(super) fn get(&self, image: ImageNumber, address: ElfAddress) -> &[Frame] {
        self.answers.get(&(image, address)).map_or(&[], |answer| &answer.frames)
    }

    pub(super) fn extend(
        &mut self,
        image: ImageNumber,
        missing: &[ElfAddress],
        frames: Vec<Frames>,
    ) {
        for (&address, frames) in missing.iter().zip(frames) {
            let answer = Answer { frames, last_window: self.window };
            self.bytes += answer.bytes();
            self.answers.insert((image, address), answer);
        }
    }

    #[cfg(sampling)]
    pub(super) fn forget(&mut self, image: ImageNumber, address: ElfAddress) {
        self.bytes -= self.answers.remove(&(image, address)).map_or(0, |old| old.bytes());
    }

    pub(super) fn bytes(&self) -> u64 {
        (self.bytes + self.interner.bytes()) as u64
    }

    /// Forgets the answers that were used longest ago, until the rest fit in `max_bytes`.
    pub(super) fn end_window(&mut self, max_bytes: u64) {
        self.window += 1;
        while self.bytes() > max_bytes {
            let mut uses: Vec<_> = self.answers.values().map(|answer| answer.last_window).collect();
            uses.sort_unstable();
            let mut to_forget = uses.len().div_ceil(4);
            let newest = uses[..to_forget].last().copied().unwrap_or(0);
            // One window can fill the cache alone, so a tie does not take all of its answers.
            to_forget -= uses.partition_point(|&window| window < newest);
            self.answers.retain(|_, answer| {
                let is_tie = answer.last_window == newest;
                let goes = answer.last_window < newest || is_tie && to_forget > 0;
                to_forget -= usize::from(goes && is_tie);
                !goes
            });
            self.answers.shrink_to_fit();
            self.bytes = self.answers.values().map(Answer::bytes).sum();
            self.interner.collect_garbage();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_new_addresses_stay_within_the_bound_and_spare_the_hot_ones() {
        const BOUND: u64 = 64 << 10;
        let (mut answers, image, hot) = (Answers::default(), ImageNumber(1), ElfAddress(0));
        for address in 0..20_000 {
            let frame = answers.interner.named(&format!("function_{address}"));
            answers.extend(image, &[ElfAddress(address)], vec![[frame].into()]);
            if address % 50 == 0 {
                assert_eq!(answers.missing(image, [hot].into_iter()), []);
                answers.end_window(BOUND);
                assert!(answers.bytes() <= BOUND);
            }
        }
        assert!(answers.bytes() > BOUND / 2);
        assert!(answers.get(image, ElfAddress(1)).is_empty());
        answers.end_window(0);
        assert_eq!(answers.bytes(), 0);
    }
}
