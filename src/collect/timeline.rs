//! Says which images a record's addresses were in when it was taken.
//!
//! Each change that the loader shows starts a *generation*. A record was taken after the start of the
//! generation that it names, and before the latest look. A frame is named only if its address has had
//! one owner in all that time.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use crate::capture::Generation;
use crate::image::{Change, RuntimeAddress};
use crate::profile::Marker;
use crate::tally::{ImageSet, Stack};

/// Most records are counted at the next look, but saved stacks wait for the first tables.
const GENERATIONS_KEPT: usize = 64;

#[derive(Default)]
pub(super) struct Timeline {
    generation: Generation,
    current: Arc<ImageSet>,
    /// Oldest first, each with the addresses that may have changed hands before the next began.
    past: VecDeque<(Arc<ImageSet>, Vec<Range<RuntimeAddress>>)>,
}

impl Timeline {
    /// False for libraries that came and went without touching any that we know.
    pub(super) fn is_news(&self, change: &Change) -> bool {
        let known = self.current.images().iter().map(|image| image.id);
        !change.doubtful.is_empty() || !known.eq(change.images.iter().map(|image| image.id))
    }

    /// Starts a generation, and returns it.
    pub(super) fn advance(&mut self, change: Change) -> (Generation, Arc<ImageSet>) {
        if self.past.len() == GENERATIONS_KEPT {
            self.past.pop_front();
        }
        let ended = std::mem::replace(&mut self.current, Arc::new(ImageSet::new(change.images)));
        self.past.push_back((ended, change.doubtful));
        self.generation.0 = self.generation.0.wrapping_add(1);
        (self.generation, self.current.clone())
    }

    /// The frames that can be named for certain.
    pub(super) fn resolve(
        &self,
        generation: Generation,
        frames: &Arc<[RuntimeAddress]>,
        marker: Option<Marker>,
    ) -> Stack {
        let age = self.generation.0.wrapping_sub(generation.0) as usize;
        if age == 0 {
            return Stack::new(frames.clone(), marker, |frame| self.current.image_at(frame));
        }
        let Some(first) = self.past.len().checked_sub(age) else {
            return Stack::missing(Marker::UnwindFailed);
        };
        let since = self.past.range(first..);
        let owners = |frame| {
            let sets = since.clone().map(|(set, _)| set).chain([&self.current]);
            sets.filter_map(move |set| set.image_at(frame))
        };
        let is_certain = |&frame: &RuntimeAddress| {
            let (mut owners, mut doubtful) = (owners(frame), since.clone().flat_map(|it| &it.1));
            owners.next().is_none_or(|first| owners.all(|other| other.id == first.id))
                && !doubtful.any(|range| range.contains(&frame))
        };
        // Beyond a doubtful frame, the walk may have followed another library's rules.
        let certain: Arc<[_]> = frames.iter().copied().take_while(is_certain).collect();
        let marker = if certain.len() < frames.len() { Some(Marker::UnwindFailed) } else { marker };
        Stack::new(certain, marker, |frame| owners(frame).next())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::LoadedImage;

    const FAILED: Option<Marker> = Some(Marker::UnwindFailed);

    /// Generation 1 has images 0, 1 and 4. In generation 2, image 2 has replaced 1, 3 is new and 4 has
    /// gone. In generation 3, image 5 is where 4 was. Gives each frame's image.
    fn resolve(generation: u32, frames: &[u64]) -> (Vec<u64>, Option<Marker>) {
        let image = |id, start| LoadedImage::for_test(id, start..start + 100);
        let mut timeline = Timeline::default();
        let second = vec![image(0, 0), image(2, 100), image(3, 300)];
        for (images, doubtful) in [
            (vec![image(0, 0), image(1, 100), image(4, 400)], vec![]),
            (second.clone(), vec![RuntimeAddress(100)..RuntimeAddress(200)]),
            ([second, vec![image(5, 400)]].concat(), vec![]),
        ] {
            timeline.advance(Change { images, doubtful });
        }
        let frames = frames.iter().copied().map(RuntimeAddress).collect();
        let stack = timeline.resolve(Generation(generation), &frames, None);
        (
            stack.frames().iter().map(|&at| stack.image_at(at).unwrap().id.0).collect(),
            stack.marker(),
        )
    }

    #[test]
    fn a_stack_ends_before_an_address_that_changed_hands() {
        assert_eq!(resolve(1, &[10, 150, 20]), (vec![0], FAILED));
        assert_eq!(resolve(1, &[10, 450]), (vec![0], FAILED));
        assert_eq!(resolve(1, &[10, 20]), (vec![0, 0], None));
        assert_eq!(resolve(2, &[10, 150, 450]), (vec![0, 2, 5], None));
    }

    #[test]
    fn a_leaf_in_a_new_library_is_named_by_a_later_generation() {
        assert_eq!(resolve(1, &[350]).0, [3]);
        assert_eq!(resolve(0, &[10]).0, [0]);
    }

    #[test]
    fn a_forgotten_generation_names_nothing() {
        assert_eq!(resolve(77, &[10]), (vec![], FAILED));
    }
}
