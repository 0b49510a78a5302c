//! The `Merger`'s cache of the stacks and locations that earlier profiles already had.
//!
//! Importing a stack looks up each of its strings, functions and locations in the merge's tables,
//! and nearly all of that time is cache misses. Consecutive windows are mostly alike, so a merge
//! first digests the new profile on its own, and imports only what has an unknown digest.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::HashMap;
use foldhash::quality::RandomState;

use super::entities::StackId;
use super::{Importer, Line, LocationId, Mapping, Profile, StringId};

/// Stands for a thing's whole content. It has 128 randomly seeded bits, so two that are equal are
/// taken to be of the same thing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Digest(u64, u64);

#[derive(Default)]
pub(super) struct MergeCache {
    seeds: [RandomState; 2],
    locations: HashMap<Digest, LocationId>,
    stacks: HashMap<Digest, StackId>,
    stack_buffer: Vec<LocationId>,
}

impl MergeCache {
    fn digest<T: Hash>(&self, parts: impl IntoIterator<Item = T>) -> Digest {
        let [mut first, mut second] = self.seeds.each_ref().map(BuildHasher::build_hasher);
        for part in parts {
            part.hash(&mut first);
            part.hash(&mut second);
        }
        Digest(first.finish(), second.finish())
    }

    /// A digest for each location of `source`, free of its ids and load addresses.
    pub fn digest_locations(&self, source: &Profile) -> Vec<Digest> {
        let strings: Vec<_> = source.strings().map(|(_, text)| self.digest([text])).collect();
        let texts = |ids: &[StringId]| self.digest(ids.iter().map(|id| strings[id.index()]));
        let functions: Vec<_> = (source.functions())
            .map(|(_, f)| {
                self.digest([(texts(&[f.name, f.system_name, f.filename]), f.start_line)])
            })
            .collect();
        let mappings: Vec<_> = (source.mappings())
            .map(|(_, mapping)| {
                let unplaced = Mapping {
                    memory_start: 0,
                    memory_limit: mapping.memory_limit.wrapping_sub(mapping.memory_start),
                    filename: StringId::EMPTY,
                    build_id: StringId::EMPTY,
                    ..*mapping
                };
                let digest =
                    self.digest([(unplaced, texts(&[mapping.filename, mapping.build_id]))]);
                (digest, mapping.memory_start)
            })
            .collect();
        let line = |line: &Line| (functions[line.function.index()], line.line, line.column);
        (source.locations())
            .map(|(_, location)| {
                let (mapping, start) =
                    location.mapping.map(|id| mappings[id.index()]).unwrap_or_default();
                let lines = self.digest(location.lines.iter().map(line));
                let offset = location.address.wrapping_sub(start);
                self.digest([(mapping, lines, offset, location.is_folded)])
            })
            .collect()
    }

    /// Like [`Importer::stack`]. `digests` are those of the importer's source.
    pub fn stack(
        &mut self,
        stack: &[LocationId],
        digests: &[Digest],
        importer: &mut Importer<'_>,
    ) -> StackId {
        let digest = self.digest(stack.iter().map(|id| digests[id.index()]));
        *self.stacks.entry(digest).or_insert_with(|| {
            self.stack_buffer.clear();
            for &id in stack {
                let known = self.locations.entry(digests[id.index()]);
                self.stack_buffer.push(*known.or_insert_with(|| importer.location(id)));
            }
            importer.target.stack(&self.stack_buffer)
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::profile::{Builder, Function, Line, Mapping, Profile, ValueType};

    /// One sample of one frame, in which the field numbered `changed` is not as in the others.
    fn variant(changed: usize) -> Profile {
        let mut builder = Builder::new([ValueType::new("samples", "count")]);
        let differs = |field: usize| u8::from(field == changed);
        let [name, system_name, filename, build_id] = [0, 1, 2, 3]
            .map(|field| builder.string(["same", "other"][usize::from(differs(field))]));
        let function = builder.function(Function {
            name,
            system_name,
            filename,
            start_line: differs(4).into(),
        });
        let mapping = builder.mapping(Mapping {
            memory_limit: differs(5).into(),
            file_offset: differs(6).into(),
            build_id,
            ..Mapping::default()
        });
        let line = Line { function, line: differs(7).into(), column: differs(8).into() };
        let location =
            builder.location((changed != 9).then_some(mapping), differs(10).into(), &[line]);
        builder.sample(&[location], &[], &[1]);
        builder.finish()
    }

    #[test]
    fn frames_that_differ_in_any_one_field_stay_apart() {
        let variants: Vec<_> = (0..12).chain(0..12).map(variant).collect();
        let sum = Profile::merge(&variants).unwrap();
        assert_eq!(sum.samples().map(|sample| sample.values[0]).collect::<Vec<_>>(), [2; 12]);
    }
}
