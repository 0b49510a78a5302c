//! What can be said about the time between two looks at the loader.

use std::ops::Range;
use std::sync::Arc;

use crate::image::{LoadedImage, RuntimeAddress};

pub(crate) struct Change {
    /// What is loaded now, the executable first.
    pub images: Vec<Arc<LoadedImage>>,
    /// Addresses that may have belonged to more than one image since the look before. A sample
    /// taken there in that time cannot be named.
    pub doubtful: Vec<Range<RuntimeAddress>>,
}

impl Change {
    /// The loader made `loads` loads between the two lists. `has_stayed` says, by its place in the new
    /// list, whether an image is known not to have been unloaded.
    pub(super) fn between(
        before: &[Arc<LoadedImage>],
        images: Vec<Arc<LoadedImage>>,
        loads: u64,
        has_stayed: impl Fn(usize, &LoadedImage) -> bool,
    ) -> Self {
        let missing_from = |list: &[Arc<LoadedImage>], image: &LoadedImage| {
            !list.iter().any(|other| other.id == image.id)
        };
        let gone: Vec<_> = before.iter().filter(|image| missing_from(&images, image)).collect();
        let uncertain = images.iter().enumerate().filter(|(at, image)| !has_stayed(*at, image));
        let (new, kept): (Vec<_>, Vec<_>) =
            uncertain.map(|(_, image)| image).partition(|image| missing_from(before, image));
        let code = |images: &[&Arc<LoadedImage>]| -> Vec<_> {
            images.iter().flat_map(|image| image.code().map(|(range, _)| range)).collect()
        };
        let (gone, new_code) = (code(&gone), code(&new));

        let unseen_loads = loads.saturating_sub(new.len() as u64) as usize;
        let doubtful = if unseen_loads == 0 {
            let overlaps = gone
                .iter()
                .flat_map(|a| new_code.iter().map(|b| a.start.max(b.start)..a.end.min(b.end)));
            overlaps.filter(|overlap| !overlap.is_empty()).collect()
        } else {
            // An image that we never saw may have been anywhere that was free. And one that looks
            // kept may have made way for it and come back, at the end of the list, for one load more.
            let reloaded = &kept[kept.len().saturating_sub(unseen_loads - 1)..];
            [gone, new_code, code(reloaded)].concat()
        };
        Self { images, doubtful }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Images are (id, start), each of 0x100 bytes; the first is permanent.
    fn doubtful(before: &[(u64, u64)], after: &[(u64, u64)], loads: u64) -> Vec<(u64, u64)> {
        let images = |list: &[(u64, u64)]| -> Vec<_> {
            list.iter()
                .map(|&(id, start)| LoadedImage::for_test(id, start..start + 0x100))
                .collect()
        };
        let change = Change::between(&images(before), images(after), loads, |at, _| at == 0);
        change.doubtful.iter().map(|range| (range.start.0, range.end.0)).collect()
    }

    const MAIN: (u64, u64) = (0, 0x100);
    const A: (u64, u64) = (1, 0x1000);

    #[test]
    fn a_plain_load_or_unload_leaves_no_doubt() {
        assert_eq!(doubtful(&[MAIN], &[MAIN, A], 1), []);
        assert_eq!(doubtful(&[MAIN, A], &[MAIN], 0), []);
    }

    #[test]
    fn an_address_that_changed_hands_is_doubtful() {
        assert_eq!(doubtful(&[MAIN, A], &[MAIN, (2, 0x1080)], 1), [(0x1080, 0x1100)]);
    }

    #[test]
    fn loads_that_came_and_went_cast_doubt_on_what_they_could_have_replaced() {
        assert_eq!(doubtful(&[MAIN], &[MAIN, A], 2), [(0x1000, 0x1100)]);
        assert_eq!(doubtful(&[MAIN, A], &[MAIN], 1), [(0x1000, 0x1100)]);
        assert_eq!(doubtful(&[MAIN, A], &[MAIN, A], 1), []);
        assert_eq!(doubtful(&[MAIN, A], &[MAIN, A], 2), [(0x1000, 0x1100)]);
        assert_eq!(doubtful(&[MAIN], &[MAIN], 1000), []);
    }
}
