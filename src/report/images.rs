//! An event's samples by executable or library, for `pilotlight info` and `pilotlight symbolize`.

use std::collections::BTreeMap;

use super::{Event, Weight};

/// The weight of each image that some sample passes through, by path and build id.
pub fn images(event: Event<'_>) -> BTreeMap<[&str; 2], Weight> {
    let (profile, mut images, mut seen) = (event.profile, BTreeMap::<_, Weight>::new(), Vec::new());
    for (sample, value) in event.samples() {
        seen.clear();
        for (depth, &location) in sample.stack.iter().enumerate() {
            let Some(mapping) = profile.location(location).mapping else { continue };
            let mapping = profile.mapping(mapping);
            let image = [mapping.filename, mapping.build_id].map(|id| profile.string(id));
            if !seen.contains(&image) {
                seen.push(image);
                images.entry(image).or_default().add(value, depth == 0);
            }
        }
    }
    images
}
