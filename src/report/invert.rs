//! The same samples regrouped by image, so that each binary is looked at once.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::keys::Facts;
use super::{Classes, Weight};
use crate::profile::{Label, MappingId};

/// An executable or library that some sample passes through.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Image {
    /// Its path when it was profiled.
    pub path: String,
    /// Its build id, or empty.
    pub build_id: String,
    /// Its samples, by class and then by application.
    pub groups: Vec<ImageGroup>,
}

/// The samples of one [`Image`] within one class and one application.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ImageGroup {
    /// A position in [`Classes::classes`].
    pub class: usize,
    /// The path of the executable that had loaded the image, or empty.
    pub application: String,
    /// The samples whose leaf is in the image, and those with any frame in it.
    pub weight: Weight,
}

impl Classes<'_> {
    /// One entry an image, in order of path. Two builds at one path are two images.
    pub fn invert(&self) -> Vec<Image> {
        let mut images = BTreeMap::<(&str, &str), BTreeMap<(usize, String), Weight>>::new();
        let facts: Vec<_> = self.events.iter().map(|event| Facts::new(event.profile)).collect();
        let same_images: Vec<_> =
            self.events.iter().map(|event| first_mappings(event.profile)).collect();
        let mut seen = Vec::new();
        for class in 0..self.classes().len() {
            let mut weights = HashMap::<_, (Weight, &[Label])>::default();
            for member in self.members(class) {
                let (profile, sample) = (self.events[member.event].profile, member.sample);
                seen.clear();
                for (position, &location) in sample.stack.iter().enumerate() {
                    let Some(mapping) = profile.location(location).mapping else { continue };
                    let image = same_images[member.event][mapping.index()];
                    if seen.contains(&image) {
                        continue;
                    }
                    seen.push(image);
                    let key = (member.event, image, sample.label_set_id);
                    let (weight, _) =
                        weights.entry(key).or_insert((Weight::default(), sample.labels));
                    weight.add(member.value, position == 0);
                }
            }
            for ((event, image, _), (weight, labels)) in weights {
                let profile = self.events[event].profile;
                let mapping = profile.mapping(image);
                let image = (profile.string(mapping.filename), profile.string(mapping.build_id));
                let application =
                    facts[event].label(labels, Label::APPLICATION).unwrap_or_default();
                let sum = images.entry(image).or_default().entry((class, application)).or_default();
                sum.own = sum.own.saturating_add(weight.own);
                sum.total = sum.total.saturating_add(weight.total);
            }
        }
        let group = |((class, application), weight)| ImageGroup { class, application, weight };
        let image = |((path, build_id), groups): ((&str, &str), BTreeMap<_, _>)| Image {
            path: path.to_owned(),
            build_id: build_id.to_owned(),
            groups: groups.into_iter().map(group).collect(),
        };
        images.into_iter().map(image).collect()
    }
}

/// For each mapping, the first mapping of the same image.
fn first_mappings(profile: &crate::profile::Profile) -> Vec<MappingId> {
    let mut first = HashMap::default();
    let image = |id| {
        [profile.mapping(id).filename, profile.mapping(id).build_id].map(|s| profile.string(s))
    };
    profile.mappings().map(|(id, _)| *first.entry(image(id)).or_insert(id)).collect()
}

#[cfg(test)]
mod tests {
    use crate::profile::{Builder, Mapping, Merger, Profile, Separate, ValueType};
    use crate::report::{Classes, Event};

    /// `program` calls libc, and spends 1 in itself and `in_libc` there.
    fn run_of(program: &str, in_libc: i64) -> Profile {
        let mut builder = Builder::new([ValueType::new("samples", "count")]);
        let [own, libc] = [program, "/lib/libc"].map(|path| {
            let filename = builder.string(path);
            let mapping = builder.mapping(Mapping { filename, ..Mapping::default() });
            builder.location(Some(mapping), 0, &[])
        });
        builder.sample(&[own], &[], &[1]);
        builder.sample(&[libc, libc, own], &[], &[in_libc]);
        builder.finish()
    }

    #[test]
    fn a_shared_library_is_one_image_with_a_group_for_each_owner() {
        let mut merger = Merger::separating([Separate::Application]);
        merger.add(&run_of("/bin/a", 10)).unwrap();
        merger.add(&run_of("/bin/b", 20)).unwrap();
        let profile = merger.finish();
        let mut lines = Vec::new();
        for image in Classes::single(Event::new(&profile, None).unwrap()).invert() {
            let groups = image.groups.iter();
            let groups =
                groups.map(|g| format!(" {} {}/{}", g.application, g.weight.own, g.weight.total));
            lines.push(format!("{}:{}", image.path, groups.collect::<String>()));
        }
        assert_eq!(
            lines,
            ["/bin/a: /bin/a 1/11", "/bin/b: /bin/b 1/21", "/lib/libc: /bin/a 10/10 /bin/b 20/20"]
        );
    }
}
