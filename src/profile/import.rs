//! Copying parts of one profile into another. Every operation that changes samples is built on it.

use super::entities::{LabelSetId, StackId};
use super::{
    Builder, Function, FunctionId, Label, LabelValue, Line, Location, LocationId, Mapping,
    MappingId, Profile, Sample, StringId,
};
use crate::os::pace;

const PAGE_BYTES: u64 = 4096;

/// Translates the ids of `source` into those of `target`, copying each entity on its first use.
/// What is never asked for is left behind.
pub(crate) struct Importer<'a> {
    source: &'a Profile,
    pub target: &'a mut Builder,
    strings: Vec<Option<StringId>>,
    mappings: Vec<Option<MappingId>>,
    functions: Vec<Option<FunctionId>>,
    locations: Vec<Option<LocationId>>,
    label_sets: Vec<Option<LabelSetId>>,
    line_buffer: Vec<Line>,
    stack_buffer: Vec<LocationId>,
}

impl Profile {
    /// A profile with the same header and types, and the samples that `fill` puts in it.
    pub(crate) fn rebuild(&self, fill: impl FnOnce(&mut Importer<'_>)) -> Self {
        let mut builder = Builder::like(self);
        fill(&mut Importer::new(self, &mut builder));
        builder.finish()
    }

    /// The profile with only the samples that are wanted.
    pub(crate) fn filter_samples(&self, is_wanted: impl FnMut(&Sample<'_>) -> bool) -> Self {
        self.rebuild(|importer| self.samples().filter(is_wanted).for_each(|it| importer.sample(it)))
    }

    /// The same samples with other labels. `edit` sees each distinct set once, in the result's ids.
    pub(crate) fn map_labels(
        &self,
        edit: impl Fn(&Sample<'_>, &mut Builder, &mut Vec<Label>),
    ) -> Self {
        self.rebuild(|importer| {
            for sample in self.samples() {
                importer.labels(&sample, |target, labels| edit(&sample, target, labels));
                importer.sample(sample);
            }
        })
    }

    /// The same samples with other stacks. `fill` gets each stack, and writes the new one, in the ids
    /// of the result, to an empty list.
    pub(crate) fn map_stacks(
        &self,
        mut fill: impl FnMut(&mut Importer<'_>, &[LocationId], &mut Vec<LocationId>),
    ) -> Self {
        self.rebuild(|importer| {
            let mut stack = Vec::new();
            for sample in self.samples() {
                pace::step();
                stack.clear();
                fill(importer, sample.stack, &mut stack);
                let (stack, labels) =
                    (importer.target.stack(&stack), importer.labels(&sample, |_, _| {}));
                importer.target.add_values(stack, labels, sample.values);
            }
        })
    }
}

impl<'a> Importer<'a> {
    pub fn new(source: &'a Profile, target: &'a mut Builder) -> Self {
        let mut importer = Self {
            source,
            target,
            strings: vec![None; source.strings.len()],
            mappings: vec![None; source.mappings.len()],
            functions: vec![None; source.functions.len()],
            locations: vec![None; source.locations.len()],
            label_sets: vec![None; source.label_sets.len()],
            line_buffer: Vec::new(),
            stack_buffer: Vec::new(),
        };
        // The main executable stays first, whichever mapping the first sample uses.
        if importer.target.profile.mappings.is_empty() && !source.mappings.is_empty() {
            importer.mapping(MappingId(0));
        }
        importer
    }

    pub fn string(&mut self, id: StringId) -> StringId {
        *self.strings[id.index()].get_or_insert_with(|| self.target.string(self.source.string(id)))
    }

    /// The same part of the same image is one mapping, wherever each process loaded it.
    fn mapping(&mut self, id: MappingId) -> MappingId {
        if let Some(known) = self.mappings[id.index()] {
            return known;
        }
        let source = *self.source.mapping(id);
        let (filename, build_id) = (self.string(source.filename), self.string(source.build_id));
        let mapping = Mapping { filename, build_id, ..source };
        let identity = |mapping: &Mapping| {
            let pages =
                mapping.memory_limit.wrapping_sub(mapping.memory_start).div_ceil(PAGE_BYTES);
            let has_build_id = mapping.build_id != StringId::EMPTY;
            let image = if has_build_id { mapping.build_id } else { mapping.filename };
            (pages, mapping.file_offset, image)
        };
        let (key, table) = (identity(&mapping), &mut self.target.profile.mappings);
        let index = &mut self.target.relocatable_mappings;
        let row = index.find_or_reserve(&key, table.len(), |row| identity(&table[row]) == key);
        let row = row.unwrap_or_else(|| {
            table.push(mapping);
            (table.len() - 1) as u32
        });
        // A flag promises something of every location, so one unsymbolized source clears it.
        let merged = &mut table[row as usize];
        merged.has_functions &= mapping.has_functions;
        merged.has_filenames &= mapping.has_filenames;
        merged.has_line_numbers &= mapping.has_line_numbers;
        merged.has_inline_frames &= mapping.has_inline_frames;
        *self.mappings[id.index()].insert(MappingId(row))
    }

    fn function(&mut self, id: FunctionId) -> FunctionId {
        if let Some(known) = self.functions[id.index()] {
            return known;
        }
        let source = self.source.function(id);
        let function = Function {
            name: self.string(source.name),
            system_name: self.string(source.system_name),
            filename: self.string(source.filename),
            start_line: source.start_line,
        };
        *self.functions[id.index()].insert(self.target.function(function))
    }

    #[inline]
    pub fn location(&mut self, id: LocationId) -> LocationId {
        match self.locations[id.index()] {
            Some(known) => known,
            None => self.location_with_lines(id, self.source.location(id).lines),
        }
    }

    /// Like [`location`](Self::location), but a first use copies it with `lines` (in the source's
    /// ids) in place of its own.
    pub fn location_with_lines(&mut self, id: LocationId, lines: &[Line]) -> LocationId {
        if let Some(known) = self.locations[id.index()] {
            return known;
        }
        self.line_buffer.clear();
        for line in lines {
            let function = self.function(line.function);
            self.line_buffer.push(Line { function, ..*line });
        }
        let mut location = self.source.location(id);
        if let Some(old) = location.mapping {
            let new = self.mapping(old);
            let offset = location.address.wrapping_sub(self.source.mapping(old).memory_start);
            location.address = self.target.profile.mapping(new).memory_start.wrapping_add(offset);
            location.mapping = Some(new);
        }
        let copy = self.target.intern_location(Location { lines: &self.line_buffer, ..location });
        *self.locations[id.index()].insert(copy)
    }

    /// A location in the same image as `id`, with only one of its lines, under another name.
    pub fn renamed_line(&mut self, id: LocationId, line: Line, name: &str) -> LocationId {
        let source = self.source.function(line.function);
        let (name, filename) = (self.target.string(name), self.string(source.filename));
        let function = self.target.function(Function { name, filename, ..Function::default() });
        let mapping = self.source.location(id).mapping.map(|mapping| self.mapping(mapping));
        self.target.location(mapping, 0, &[Line { function, ..line }])
    }

    pub fn stack(&mut self, stack: &[LocationId]) -> StackId {
        pace::step();
        let mut copy = std::mem::take(&mut self.stack_buffer);
        copy.clear();
        copy.extend(stack.iter().map(|&id| self.location(id)));
        let id = self.target.stack(&copy);
        self.stack_buffer = copy;
        id
    }

    pub fn label(&mut self, label: Label) -> Label {
        let key = self.string(label.key);
        match label.value {
            LabelValue::Text(text) => Label::text(key, self.string(text)),
            LabelValue::Number { value, unit } => Label::number(key, value, self.string(unit)),
        }
    }

    /// Copies a sample's labels. `edit` sees each distinct set once, in the target's ids.
    pub fn labels(
        &mut self,
        sample: &Sample<'_>,
        edit: impl FnOnce(&mut Builder, &mut Vec<Label>),
    ) -> LabelSetId {
        let slot = sample.label_set_id.index();
        if let Some(known) = self.label_sets[slot] {
            return known;
        }
        let mut labels = sample.labels.iter().map(|&label| self.label(label)).collect();
        edit(self.target, &mut labels);
        *self.label_sets[slot].insert(self.target.label_set(&labels))
    }

    /// Copies a sample. To copy part of its stack, or other values, change those fields first.
    pub fn sample(&mut self, sample: Sample<'_>) {
        let (stack, labels) = (self.stack(sample.stack), self.labels(&sample, |_, _| {}));
        self.target.add_values(stack, labels, sample.values);
    }

    /// Appends to `copy` the locations of `stack` without the lines of hidden functions. A location
    /// that had only such lines is left out.
    pub fn visible_locations(
        &mut self,
        stack: &[LocationId],
        is_hidden: &[bool],
        copy: &mut Vec<LocationId>,
    ) {
        let is_visible = |line: &Line| !is_hidden[line.function.index()];
        for &id in stack {
            let lines = self.source.location(id).lines;
            if let Some(known) = self.locations[id.index()] {
                copy.push(known);
            } else if lines.is_empty() || lines.iter().any(is_visible) {
                let visible: Vec<_> = lines.iter().copied().filter(is_visible).collect();
                copy.push(self.location_with_lines(id, &visible));
            }
        }
    }
}
