//! Says which images a record's addresses were in when it was taken.

use std::collections::VecDeque;
use std::ops::Range;

use super::tally::{Chain, Gap, ImageSet};
use crate::image::{Change, RuntimeAddress};
use crate::ring::{Ending, Generation};

/// A record is counted within two ticks, unless its thread was stopped in the handler.
const GENERATIONS_KEPT: usize = 8;

/// The latest generations of loaded images.
#[derive(Default)]
pub(super) struct Timeline {
    current: ImageSet,
    /// Oldest first, each with the addresses that may have changed hands before the next began.
    past: VecDeque<(ImageSet, Vec<Range<RuntimeAddress>>)>,
}

impl Timeline {
    pub(super) fn current(&self) -> &ImageSet {
        &self.current
    }

    /// False for libraries that came and went without touching any that we know.
    pub(super) fn is_news(&self, change: &Change) -> bool {
        let known = self.current.images.iter().map(|image| image.id);
        !change.doubtful.is_empty() || !known.eq(change.images.iter().map(|image| image.id))
    }

    pub(super) fn advance(&mut self, change: Change) {
        let generation = Generation(self.current.generation.0.wrapping_add(1));
        let next = ImageSet { generation, images: change.images.into() };
        if self.past.len() == GENERATIONS_KEPT {
            self.past.pop_front();
        }
        self.past.push_back((std::mem::replace(&mut self.current, next), change.doubtful));
    }

    /// The frames that can be named for certain. The loader must have been polled since the record
    /// was taken.
    pub(super) fn resolve(&self, generation: Generation, ending: Ending, frames: &[u64]) -> Chain {
        let frames = frames.iter().map(|&address| RuntimeAddress(address));
        let gap = match ending {
            Ending::Root => None,
            Ending::Truncated => Some(Gap::Truncated),
            Ending::Failed => Some(Gap::UnwindFailed),
        };
        if generation == self.current.generation {
            return Chain { images: self.current.clone(), frames: frames.collect(), gap };
        }
        let since = self.past.iter().skip_while(|(set, _)| set.generation != generation);
        let Some((then, _)) = since.clone().next() else { return Chain::empty(Gap::UnwindFailed) };
        // Beyond a doubtful frame, the walk may have followed another library's rules.
        let is_certain = |frame: &RuntimeAddress| {
            !since.clone().flat_map(|(_, doubtful)| doubtful).any(|range| range.contains(frame))
        };
        let certain: Box<[_]> = frames.clone().take_while(is_certain).collect();
        let gap = if certain.len() < frames.len() { Some(Gap::UnwindFailed) } else { gap };
        // A leaf in a library that had only just been loaded is in a later generation.
        let has_leaf =
            |set: &&ImageSet| certain.first().is_some_and(|&leaf| set.image_at(leaf).is_some());
        let images = since.clone().map(|(set, _)| set).chain([&self.current]).find(has_leaf);
        Chain { images: images.unwrap_or(then).clone(), frames: certain, gap }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::LoadedImage;

    /// Generation 1 has images 0 and 1. In generation 2, image 2 has replaced 1, and 3 is new.
    fn resolve(generation: u32, frames: &[u64]) -> (u32, usize, Option<Gap>) {
        let image = |id, start| LoadedImage::for_test(id, start..start + 100);
        let mut timeline = Timeline::default();
        timeline.advance(Change { images: vec![image(0, 0), image(1, 100)], doubtful: vec![] });
        timeline.advance(Change {
            images: vec![image(0, 0), image(2, 100), image(3, 300)],
            doubtful: vec![RuntimeAddress(100)..RuntimeAddress(200)],
        });
        let chain = timeline.resolve(Generation(generation), Ending::Root, frames);
        (chain.images.generation.0, chain.frames.len(), chain.gap)
    }

    #[test]
    fn a_stack_ends_before_an_address_that_changed_hands() {
        assert_eq!(resolve(1, &[10, 150, 20]), (1, 1, Some(Gap::UnwindFailed)));
        assert_eq!(resolve(1, &[10, 20]), (1, 2, None));
        assert_eq!(resolve(2, &[10, 150, 20]), (2, 3, None));
    }

    #[test]
    fn a_leaf_in_a_new_library_is_named_by_the_next_generation() {
        assert_eq!(resolve(1, &[350]).0, 2);
        assert_eq!(resolve(0, &[10]).0, 1);
    }

    #[test]
    fn a_forgotten_generation_names_nothing() {
        assert_eq!(resolve(77, &[10]).1, 0);
    }
}
