//! The frames of the addresses in recent profiles.
//!
//! For each batch of addresses, a symbolizer asks which are `missing`, resolves and `insert`s
//! those, `get`s them all, and then `trim`s the cache to its budget.

use foldhash::HashMap;

use super::frame::{Frame, Frames, ITEM_OVERHEAD, Interner};
use crate::image::ElfAddress;
use crate::os::sort;

/// Stands for one build of an image, however often it is loaded.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct ImageNumber(pub u64);

#[derive(Default)]
pub(super) struct AddressCache {
    pub interner: Interner,
    entries: HashMap<(ImageNumber, ElfAddress), Entry>,
    bytes: usize,
    /// Counts the calls of `trim`.
    clock: u64,
}

struct Entry {
    frames: Frames,
    last_use: u64,
}

impl Entry {
    fn bytes(&self) -> usize {
        size_of_val(&*self.frames) + size_of::<Self>() + ITEM_OVERHEAD
    }
}

impl AddressCache {
    /// Those of `addresses` that are not cached, sorted. The rest count as used now.
    pub(super) fn missing(
        &mut self,
        image: ImageNumber,
        addresses: impl Iterator<Item = ElfAddress>,
    ) -> Vec<ElfAddress> {
        let mut missing = Vec::new();
        for address in addresses {
            match self.entries.get_mut(&(image, address)) {
                Some(entry) => entry.last_use = self.clock,
                None => missing.push(address),
            }
        }
        sort::by(&mut missing, Ord::cmp);
        missing.dedup();
        missing
    }

    #[cfg(sampling)]
    pub(super) fn has(&self, image: ImageNumber, address: ElfAddress) -> bool {
        self.entries.contains_key(&(image, address))
    }

    pub(super) fn get(&self, image: ImageNumber, address: ElfAddress) -> &[Frame] {
        self.entries.get(&(image, address)).map_or(&[], |entry| &entry.frames)
    }

    pub(super) fn insert(&mut self, image: ImageNumber, address: ElfAddress, frames: Frames) {
        let entry = Entry { frames, last_use: self.clock };
        self.bytes += entry.bytes();
        self.entries.insert((image, address), entry);
    }

    pub(super) fn forget(&mut self, image: ImageNumber, address: ElfAddress) {
        self.bytes -= self.entries.remove(&(image, address)).map_or(0, |old| old.bytes());
    }

    fn bytes(&self) -> u64 {
        (self.bytes + self.interner.bytes) as u64
    }

    /// Forgets the addresses that were used longest ago, until the rest fit.
    pub(super) fn trim(&mut self, max_bytes: u64) {
        self.clock += 1;
        while self.bytes() > max_bytes {
            let mut by_age =
                Vec::from_iter(self.entries.iter().map(|(&key, it)| (it.last_use, key)));
            sort::by_key(&mut by_age, |&(last_use, _)| last_use);
            for &(_, (image, address)) in &by_age[..by_age.len().div_ceil(4)] {
                self.forget(image, address);
            }
            self.entries.shrink_to_fit();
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
        let (mut cache, image, hot) = (AddressCache::default(), ImageNumber(1), ElfAddress(0));
        for address in 0..20_000 {
            let frame = cache.interner.named(&format!("function_{address}"));
            cache.insert(image, ElfAddress(address), [frame].into());
            if address % 50 == 0 {
                assert_eq!(cache.missing(image, [hot].into_iter()), []);
                cache.trim(BOUND);
                assert!(cache.bytes() <= BOUND);
            }
        }
        assert!(cache.bytes() > BOUND / 2);
        assert!(cache.get(image, ElfAddress(1)).is_empty());
        cache.trim(0);
        assert_eq!(cache.bytes(), 0);
    }
}
