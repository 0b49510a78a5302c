//! The profile itself: its tables, and read access to them.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use super::entities::{LabelSetId, StackId};
use super::tables::{Slices, Strings};
use super::{
    Function, FunctionId, Header, Label, LabelValue, Line, Location, LocationId, Mapping,
    MappingId, Sample, StringId, ValueType,
};

/// Stacks with what was measured for each: the contents of one pprof file.
///
/// An id is good only for the profile that gave it out. Like a slice, the methods that take an id
/// or the position of a sample type panic if it is out of range.
#[derive(Clone)]
pub struct Profile {
    pub(super) header: Header,
    pub(super) sample_types: Vec<ValueType>,
    pub(super) strings: Strings,
    pub(super) mappings: Vec<Mapping>,
    pub(super) functions: Vec<Function>,
    pub(super) locations: Vec<LocationRow>,
    pub(super) lines: Vec<Line>,
    pub(super) stacks: Slices<LocationId>,
    pub(super) label_sets: Slices<Label>,
    pub(super) samples: Vec<SampleRow>,
    /// One value for each sample type, sample after sample.
    pub(super) values: Vec<i64>,
}

#[derive(Clone)]
pub(super) struct LocationRow {
    pub mapping: Option<MappingId>,
    pub address: u64,
    /// A part of `Profile::lines`.
    pub lines: Range<u32>,
    pub is_folded: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct SampleRow {
    pub stack: StackId,
    pub labels: LabelSetId,
}

impl Profile {
    /// A profile whose tables are all empty, even that of the strings.
    pub(super) fn blank(sample_types: Vec<ValueType>) -> Self {
        Self {
            header: Header::default(),
            sample_types,
            strings: Strings::default(),
            mappings: Vec::new(),
            functions: Vec::new(),
            locations: Vec::new(),
            lines: Vec::new(),
            stacks: Slices::default(),
            label_sets: Slices::default(),
            samples: Vec::new(),
            values: Vec::new(),
        }
    }

    /// The time, period and comments.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The header, to change it.
    pub fn header_mut(&mut self) -> &mut Header {
        &mut self.header
    }

    /// What each of a sample's values measures.
    pub fn sample_types(&self) -> &[ValueType] {
        &self.sample_types
    }

    /// The text of a string.
    pub fn string(&self, id: StringId) -> &str {
        self.strings.get(id.index())
    }

    /// Every string, in the order of their ids. The first is empty.
    pub(crate) fn strings(&self) -> impl ExactSizeIterator<Item = (StringId, &str)> {
        (0..self.strings.len() as u32).map(StringId).map(|id| (id, self.string(id)))
    }

    /// One mapping.
    pub fn mapping(&self, id: MappingId) -> &Mapping {
        &self.mappings[id.index()]
    }

    /// Every mapping, in the order of their ids.
    pub fn mappings(&self) -> impl ExactSizeIterator<Item = (MappingId, &Mapping)> {
        (0..self.mappings.len() as u32).map(MappingId).zip(&self.mappings)
    }

    /// One function.
    pub fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id.index()]
    }

    /// Every function, in the order of their ids.
    pub fn functions(&self) -> impl ExactSizeIterator<Item = (FunctionId, &Function)> {
        (0..self.functions.len() as u32).map(FunctionId).zip(&self.functions)
    }

    /// The readable name of a function.
    pub fn function_name(&self, id: FunctionId) -> &str {
        self.string(self.function(id).name)
    }

    /// For each function, whether its name `matches`.
    pub(crate) fn functions_named(&self, matches: impl Fn(&str) -> bool) -> Vec<bool> {
        self.functions().map(|(id, _)| matches(self.function_name(id))).collect()
    }

    /// One location.
    #[inline]
    pub fn location(&self, id: LocationId) -> Location<'_> {
        let LocationRow { mapping, address, ref lines, is_folded } = self.locations[id.index()];
        let lines = &self.lines[lines.start as usize..lines.end as usize];
        Location { mapping, address, lines, is_folded }
    }

    /// Every location, in the order of their ids.
    pub fn locations(&self) -> impl ExactSizeIterator<Item = (LocationId, Location<'_>)> {
        (0..self.locations.len() as u32).map(LocationId).map(|id| (id, self.location(id)))
    }

    /// Every sample.
    pub fn samples(&self) -> impl ExactSizeIterator<Item = Sample<'_>> + Clone {
        (0..self.samples.len()).map(|index| self.sample(index))
    }

    #[inline]
    pub(crate) fn sample(&self, index: usize) -> Sample<'_> {
        let (row, width) = (self.samples[index], self.sample_types.len());
        Sample {
            stack: self.stacks.get(row.stack.index()),
            labels: self.label_sets.get(row.labels.index()),
            values: &self.values[index * width..][..width],
            stack_id: row.stack,
            label_set_id: row.labels,
        }
    }

    /// The labels of every distinct set of them.
    pub(crate) fn labels(&self) -> &[Label] {
        self.label_sets.items()
    }

    /// The path of the main executable, if the profile has one.
    pub(crate) fn executable(&self) -> Option<&str> {
        self.mappings.first().map(|main| self.string(main.filename)).filter(|path| !path.is_empty())
    }

    /// The value of the first of `labels` that is named `key`.
    pub fn label(&self, labels: &[Label], key: &str) -> Option<LabelValue> {
        labels.iter().find(|label| self.string(label.key) == key).map(|label| label.value)
    }

    /// A label's value as text: a number is written in decimal, without its unit.
    pub fn label_text(&self, value: LabelValue) -> Cow<'_, str> {
        match value {
            LabelValue::Text(text) => self.string(text).into(),
            LabelValue::Number { value, .. } => value.to_string().into(),
        }
    }

    /// The sum over all samples of the sample type at this position. It saturates.
    pub fn total(&self, sample_index: usize) -> i64 {
        let sum: i128 = self.samples().map(|sample| i128::from(sample.values[sample_index])).sum();
        sum.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    /// About what it occupies in memory.
    #[inline]
    pub(crate) fn memory_bytes(&self) -> usize {
        self.strings.memory_bytes()
            + size_of_val(&*self.mappings)
            + size_of_val(&*self.functions)
            + size_of_val(&*self.locations)
            + size_of_val(&*self.lines)
            + self.stacks.memory_bytes()
            + self.label_sets.memory_bytes()
            + size_of_val(&*self.samples)
            + size_of_val(&*self.values)
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.strings.shrink_to_fit();
        self.mappings.shrink_to_fit();
        self.functions.shrink_to_fit();
        self.locations.shrink_to_fit();
        self.lines.shrink_to_fit();
        self.stacks.shrink_to_fit();
        self.label_sets.shrink_to_fit();
        self.samples.shrink_to_fit();
        self.values.shrink_to_fit();
    }

    pub(super) fn push_lines(&mut self, lines: &[Line]) -> Range<u32> {
        let start = self.lines.len() as u32;
        self.lines.extend_from_slice(lines);
        start..self.lines.len() as u32
    }

    pub(super) fn push_location(&mut self, location: Location<'_>) -> LocationId {
        let Location { mapping, address, lines, is_folded } = location;
        let lines = self.push_lines(lines);
        self.locations.push(LocationRow { mapping, address, lines, is_folded });
        LocationId((self.locations.len() - 1) as u32)
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profile")
            .field("header", &self.header)
            .field("sample_types", &self.sample_types)
            .field("samples", &self.samples.len())
            .finish_non_exhaustive()
    }
}
