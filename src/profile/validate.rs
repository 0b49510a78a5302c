//! The invariants of a profile.

use super::{Error, LabelValue, Profile, StringId};

const MAX_SAMPLE_TYPES: usize = 256;
/// A small file can name a location with many inlined frames many times over, and reports expand
/// each use.
const MAX_FRAMES: u64 = 500_000_000;

impl Profile {
    /// Checks that every id resolves and that the samples have types. A decoded profile always
    /// passes; a built one fails if it was given another profile's ids.
    ///
    /// # Errors
    ///
    /// Names the first broken invariant.
    pub fn validate(&self) -> Result<(), Error> {
        let labels = self.label_sets.items().iter().flat_map(|label| match label.value {
            LabelValue::Text(text) | LabelValue::Number { unit: text, .. } => [label.key, text],
        });
        let strings = labels
            .chain(self.mappings.iter().flat_map(|each| [each.filename, each.build_id]))
            .chain(self.functions.iter().flat_map(|f| [f.name, f.system_name, f.filename]));
        let mappings = self.locations.iter().filter_map(|location| location.mapping);
        let functions = self.lines.iter().map(|line| line.function.index());
        let locations = self.stacks.items().iter().map(|id| id.index());

        check_ids("string", strings.map(StringId::index), self.strings.len())?;
        check_ids("mapping", mappings.map(|id| id.index()), self.mappings.len())?;
        check_ids("function", functions, self.functions.len())?;
        check_ids("location", locations, self.locations.len())?;
        self.check_shape()
    }

    /// The checks that remain once every id is known to resolve.
    pub(super) fn check_shape(&self) -> Result<(), Error> {
        if self.sample_types.is_empty() && !self.samples.is_empty() {
            return Err(Error::invalid_profile("it has samples but no sample types"));
        }
        if self.sample_types.len() > MAX_SAMPLE_TYPES {
            return Err(Error::past_limit("sample types", MAX_SAMPLE_TYPES));
        }
        let frames = self.stacks.items().iter().map(|id| self.locations[id.index()].lines.len());
        if frames.map(|count| count as u64).sum::<u64>() > MAX_FRAMES {
            return Err(Error::past_limit("frames", MAX_FRAMES));
        }
        Ok(())
    }
}

fn check_ids(entity: &str, used: impl Iterator<Item = usize>, count: usize) -> Result<(), Error> {
    match used.max() {
        Some(index) if index >= count => Err(Error::invalid_profile(format_args!(
            "it refers to the {entity} at position {index}, and has only {count}"
        ))),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use crate::profile::{Builder, ValueType};

    #[test]
    fn an_id_of_another_profile_is_caught() {
        let foreign = Builder::new([]).frame("main");
        let mut builder = Builder::new([ValueType::new("samples", "count")]);
        builder.sample(&[foreign], &[], &[1]);
        assert_eq!(
            builder.finish().validate().unwrap_err().to_string(),
            "invalid profile: it refers to the location at position 0, and has only 0"
        );
    }
}
