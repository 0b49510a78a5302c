//! A call chain, with the images that its addresses were in when it was taken.

use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use foldhash::fast::FixedState;

use crate::image::{ImageId, LoadedImage, RuntimeAddress};
use crate::os::sort;
use crate::profile::Marker;

/// The images that were loaded at one time.
#[derive(Debug, Default)]
pub(crate) struct ImageSet {
    /// The executable first.
    images: Vec<Arc<LoadedImage>>,
    /// Each executable segment with its image's index, by address.
    code: Vec<(Range<RuntimeAddress>, usize)>,
}

impl ImageSet {
    pub(crate) fn new(images: Vec<Arc<LoadedImage>>) -> Self {
        let numbered = images.iter().zip(0..);
        let segments = numbered.flat_map(|(image, at)| image.code().map(move |code| (code.0, at)));
        let mut code: Vec<_> = segments.collect();
        sort::by_key(&mut code, |(range, _)| range.start);
        Self { images, code }
    }

    pub(crate) fn images(&self) -> &[Arc<LoadedImage>] {
        &self.images
    }

    pub(crate) fn image_at(&self, address: RuntimeAddress) -> Option<&Arc<LoadedImage>> {
        let passed = self.code.partition_point(|(range, _)| range.end <= address);
        let (range, index) = self.code.get(passed)?;
        (range.start <= address).then(|| &self.images[*index])
    }
}

/// Two are equal if they ran the same code, whatever else was loaded or unloaded in between. Clones
/// share their memory.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stack {
    /// The leaf first.
    frames: Arc<[RuntimeAddress]>,
    images: Arc<[Arc<LoadedImage>]>,
    /// Why it does not reach its root.
    marker: Option<Marker>,
    /// Of the frames, which would otherwise be read again for each table that it passes through.
    hash: u64,
}

impl Stack {
    pub(crate) fn new<'a>(
        frames: Arc<[RuntimeAddress]>,
        marker: Option<Marker>,
        image_at: impl Fn(RuntimeAddress) -> Option<&'a Arc<LoadedImage>>,
    ) -> Self {
        let (mut images, mut segment) = (Vec::new(), RuntimeAddress(0)..RuntimeAddress(0));
        for frame in &*frames {
            // Most frames are in the same segment as the one before.
            if !segment.contains(frame)
                && let Some(image) = image_at(*frame)
            {
                let mut segments = image.code().map(|(range, _)| range);
                segment = segments.find(|range| range.contains(frame)).unwrap_or_default();
                if !images.iter().any(|known| Arc::ptr_eq(known, image)) {
                    images.push(image.clone());
                }
            }
        }
        let hash = if frames.is_empty() { 0 } else { FixedState::default().hash_one(&frames) };
        Self { frames, images: images.into(), marker, hash }
    }

    /// Stands for samples that have no frames, for this reason.
    pub(crate) fn missing(marker: Marker) -> Self {
        Self { marker: Some(marker), ..Self::default() }
    }

    /// Stands for the agent's own allocations and CPU time, which have no stack.
    pub(crate) fn profiler() -> Self {
        Self::default()
    }

    pub(crate) fn is_profiler(&self) -> bool {
        self.frames.is_empty() && self.marker.is_none()
    }

    pub(crate) fn frames(&self) -> &[RuntimeAddress] {
        &self.frames
    }

    pub(crate) fn marker(&self) -> Option<Marker> {
        self.marker
    }

    pub(crate) fn image_at(&self, frame: RuntimeAddress) -> Option<&Arc<LoadedImage>> {
        self.images.iter().find(|image| image.has_code_at(frame))
    }

    pub(crate) fn runs_through(&self, image: ImageId) -> bool {
        self.images.iter().any(|own| own.id == image)
    }

    /// Brings together the stacks that are the same, or the same but for their innermost frames.
    pub(crate) fn sort_key(&self) -> (u64, u64) {
        let callers = self.frames.get(2..).unwrap_or_default();
        (callers.iter().fold(0, |sum: u64, frame| sum.rotate_left(7) ^ frame.0), self.hash)
    }

    /// The innermost `depth` frames.
    pub(super) fn truncated(&self, depth: usize) -> Self {
        match self.frames.get(..depth).filter(|_| self.frames.len() > depth) {
            Some(kept) => Self::new(kept.into(), Some(Marker::Truncated), |at| self.image_at(at)),
            None => self.clone(),
        }
    }

    /// The memory that it points to, with the allocator's share.
    pub(super) fn bytes(&self) -> usize {
        // It may be the last to hold a generated function.
        let names = self.images.iter().filter_map(|image| image.generated_name());
        let functions: usize = names.map(|name| name.len() + size_of::<LoadedImage>()).sum();
        size_of_val(&*self.frames) + size_of_val(&*self.images) + functions + 64
    }
}

impl PartialEq for Stack {
    fn eq(&self, other: &Self) -> bool {
        // A library that is loaded again at its old address is the same code.
        let is_same = |(a, b): (&Arc<LoadedImage>, &Arc<LoadedImage>)| {
            Arc::ptr_eq(a, b)
                || a.build_id.is_some() && (a.bias, &a.build_id) == (b.bias, &b.build_id)
        };
        (self.hash, self.marker, self.images.len())
            == (other.hash, other.marker, other.images.len())
            && self.frames == other.frames
            && self.images.iter().zip(&*other.images).all(is_same)
    }
}

impl Eq for Stack {}

impl Hash for Stack {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.hash, self.marker).hash(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_images_that_it_runs_through_tell_stacks_apart() {
        let image = |id, start| LoadedImage::for_test(id, start..start + 100);
        let (program, library) = (image(0, 0), image(1, 100));
        let stack = |images: &[&Arc<LoadedImage>]| {
            let set = ImageSet::new(images.iter().copied().cloned().collect());
            Stack::new([150, 10].map(RuntimeAddress).into(), None, |at| set.image_at(at))
        };
        assert_eq!(stack(&[&program, &library]), stack(&[&program, &image(2, 200), &library]));
        assert_ne!(stack(&[&program, &library]), stack(&[&program, &image(3, 100)]));
    }
}
