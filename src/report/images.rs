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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{Builder, Mapping, ValueType};

    #[test]
    fn a_shared_library_is_one_image_and_counts_once_a_sample() {
        let mut builder = Builder::new([ValueType::new("samples", "count")]);
        let [a, b, libc] = ["/bin/a", "/bin/b", "/lib/libc"].map(|path| {
            let filename = builder.string(path);
            let mapping = builder.mapping(Mapping { filename, ..Mapping::default() });
            builder.location(Some(mapping), 0, &[])
        });
        for (stack, value) in [(&[a][..], 1), (&[libc, libc, a], 10), (&[libc, b], 20)] {
            builder.sample(stack, &[], &[value]);
        }
        let profile = builder.finish();
        let images = images(Event::new(&profile, None).unwrap());
        let lines = images.iter().map(|([path, _], it)| format!("{path} {}/{}", it.own, it.total));
        assert_eq!(Vec::from_iter(lines), ["/bin/a 1/11", "/bin/b 0/20", "/lib/libc 30/30"]);
    }
}
