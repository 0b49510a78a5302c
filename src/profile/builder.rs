//! Constructing a profile.

use std::fmt;

use super::entities::{LabelSetId, StackId};
use super::model::SampleRow;
use super::tables::Index;
use super::{
    Function, FunctionId, Header, Label, Line, Location, LocationId, Mapping, MappingId, Marker,
    Profile, StringId, ValueType,
};
use crate::os::sort;

/// Builds a [`Profile`]. Whatever is added twice is stored once, and equal samples are summed.
#[derive(Clone)]
pub struct Builder {
    pub(super) profile: Profile,
    pub(super) strings: Index,
    mappings: Index,
    /// Mappings by the looser identity that a merge goes by.
    pub(super) relocatable_mappings: Index,
    pub(super) functions: Index,
    locations: Index,
    stacks: Index,
    label_sets: Index,
    samples: Index,
    sorted_labels: Vec<Label>,
}

impl Builder {
    /// Starts a profile whose samples have one value for each of `sample_types`.
    pub fn new(sample_types: impl IntoIterator<Item = ValueType>) -> Self {
        let mut builder = Self {
            profile: Profile::blank(sample_types.into_iter().collect()),
            strings: Index::default(),
            mappings: Index::default(),
            relocatable_mappings: Index::default(),
            functions: Index::default(),
            locations: Index::default(),
            stacks: Index::default(),
            label_sets: Index::default(),
            samples: Index::default(),
            sorted_labels: Vec::new(),
        };
        builder.string("");
        builder
    }

    /// Starts a profile with the sample types and the header of `model`.
    pub(crate) fn like(model: &Profile) -> Self {
        let mut builder = Self::new(model.sample_types.iter().cloned());
        builder.profile.header = model.header.clone();
        builder
    }

    /// What has been built so far.
    pub(crate) fn profile(&self) -> &Profile {
        &self.profile
    }

    /// The time, period and comments, to set them.
    pub fn header_mut(&mut self) -> &mut Header {
        &mut self.profile.header
    }

    /// Adds a string.
    pub fn string(&mut self, text: &str) -> StringId {
        StringId(self.strings.intern_str(&mut self.profile.strings, text))
    }

    /// Adds a mapping. Add the main executable's first.
    pub fn mapping(&mut self, mapping: Mapping) -> MappingId {
        MappingId(self.mappings.intern(&mut self.profile.mappings, mapping))
    }

    /// Adds a function.
    pub fn function(&mut self, function: Function) -> FunctionId {
        FunctionId(self.functions.intern(&mut self.profile.functions, function))
    }

    /// Adds a location. `lines` run from the innermost inlined function to the physical one.
    pub fn location(
        &mut self,
        mapping: Option<MappingId>,
        address: u64,
        lines: &[Line],
    ) -> LocationId {
        self.intern_location(Location { mapping, address, lines, is_folded: false })
    }

    /// Adds a location with no lines that the caller knows to be new. It is not found by adding it again.
    #[cfg(sampling)]
    pub(crate) fn new_location(&mut self, mapping: Option<MappingId>, address: u64) -> LocationId {
        self.profile.push_location(Location { mapping, address, lines: &[], is_folded: false })
    }

    pub(super) fn intern_location(&mut self, location: Location<'_>) -> LocationId {
        let profile = &mut self.profile;
        let is_match = |row| profile.location(LocationId(row as u32)) == location;
        match self.locations.find_or_reserve(&location, profile.locations.len(), is_match) {
            Some(row) => LocationId(row),
            None => profile.push_location(location),
        }
    }

    /// Adds a location that has only a function's name: no mapping, address or source file.
    pub fn frame(&mut self, name: &str) -> LocationId {
        let name = self.string(name);
        let function = self.function(Function { name, ..Function::default() });
        self.location(None, 0, &[Line::new(function, 0)])
    }

    /// Adds the location of a marker, which belongs at the root: the end of a stack.
    pub(crate) fn marker(&mut self, marker: Marker) -> LocationId {
        self.frame(marker.name())
    }

    /// Makes a string label.
    pub fn text_label(&mut self, key: &str, value: &str) -> Label {
        Label::text(self.string(key), self.string(value))
    }

    /// Makes a numeric label that holds an id, such as [`Label::TID`] or [`Label::CPU`].
    pub fn id_label(&mut self, key: &str, id: i64) -> Label {
        Label::number(self.string(key), id, self.string(Label::ID_UNIT))
    }

    /// Adds `values`, one for each sample type, to the sample with this stack (leaf first) and
    /// these labels (in any order). Missing values count as 0. Sums saturate.
    pub fn sample(&mut self, stack: &[LocationId], labels: &[Label], values: &[i64]) {
        let (stack, labels) = (self.stack(stack), self.label_set(labels));
        self.add_values(stack, labels, values);
    }

    pub(crate) fn stack(&mut self, stack: &[LocationId]) -> StackId {
        StackId(self.stacks.intern_slice(&mut self.profile.stacks, stack))
    }

    pub(crate) fn label_set(&mut self, labels: &[Label]) -> LabelSetId {
        self.sorted_labels.clear();
        self.sorted_labels.extend_from_slice(labels);
        // A stable sort: the values of a repeated key keep their order.
        sort::by_key(&mut self.sorted_labels, |label| label.key);
        LabelSetId(self.label_sets.intern_slice(&mut self.profile.label_sets, &self.sorted_labels))
    }

    pub(crate) fn add_values(&mut self, stack: StackId, labels: LabelSetId, values: &[i64]) {
        let profile = &mut self.profile;
        let row = self.samples.intern(&mut profile.samples, SampleRow { stack, labels }) as usize;
        let width = profile.sample_types.len();
        profile.values.resize(profile.samples.len() * width, 0);
        for (sum, value) in profile.values[row * width..][..width].iter_mut().zip(values) {
            *sum = sum.saturating_add(*value);
        }
    }

    /// Forgets the samples, and keeps all that they referred to.
    #[cfg(any(sampling, test))]
    pub(crate) fn clear_samples(&mut self) {
        let Profile { stacks, label_sets, samples, values, .. } = &mut self.profile;
        stacks.clear();
        label_sets.clear();
        samples.clear();
        values.clear();
        [&mut self.stacks, &mut self.label_sets, &mut self.samples]
            .into_iter()
            .for_each(Index::clear);
    }

    /// The finished profile.
    pub fn finish(self) -> Profile {
        let mut profile = self.profile;
        profile.shrink_to_fit();
        profile
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Builder").field(&self.profile).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_samples_are_summed_whatever_the_order_of_their_labels() {
        let mut builder = Builder::new([ValueType::new("samples", "count")]);
        let (thread, cpu) = (builder.text_label("thread", "a"), builder.id_label("cpu", 0));
        for (labels, value) in [(&[thread, cpu][..], 1), (&[cpu, thread], 2), (&[cpu], 4)] {
            let stack = [builder.frame("leaf"), builder.frame("root")];
            builder.sample(&stack, labels, &[value]);
        }
        let profile = builder.finish();
        assert_eq!(profile.samples().map(|sample| sample.values[0]).collect::<Vec<_>>(), [3, 4]);
        assert_eq!(profile.locations().len(), 2);
        assert_eq!(profile.functions().len(), 2);
    }

    #[test]
    fn sums_saturate() {
        let mut builder = Builder::new([ValueType::new("samples", "count")]);
        builder.sample(&[], &[], &[i64::MAX]);
        builder.sample(&[], &[], &[1]);
        assert_eq!(builder.finish().total(0), i64::MAX);
    }
}
