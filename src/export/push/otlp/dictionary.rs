//! Turning a profile's tables into OTLP's.

use std::collections::HashMap;
use std::hash::Hash;

use prost::Message;

use super::images::{self, FrameTypes};
use super::wire::{self, Value};
use crate::profile::{Label, LabelValue, Origin, Profile, Sample, StringId};

/// A table that stores each entry once, after the zero value.
struct Table<T> {
    entries: Vec<T>,
    positions: HashMap<T, i32>,
}

impl<T: Clone + Default + Eq + Hash> Table<T> {
    fn new() -> Self {
        Self { entries: vec![T::default()], positions: HashMap::from([(T::default(), 0)]) }
    }

    fn index(&mut self, entry: T) -> i32 {
        *self.positions.entry(entry).or_insert_with_key(|entry| {
            self.entries.push(entry.clone());
            self.entries.len() as i32 - 1
        })
    }
}

/// Functions and locations keep their order, one place down.
fn shifted(index: usize) -> i32 {
    index as i32 + 1
}

fn after_zero<T: Default>(entries: impl Iterator<Item = T>) -> Vec<T> {
    std::iter::once(T::default()).chain(entries).collect()
}

pub(super) struct Dictionary<'a> {
    profile: &'a Profile,
    strings: Table<&'a str>,
    attributes: Table<wire::Attribute>,
    stacks: Vec<Vec<u8>>,
    /// Where each of the profile's stacks is in `stacks`.
    stack_positions: HashMap<usize, i32>,
    links: Table<wire::Link>,
}

impl<'a> Dictionary<'a> {
    pub(super) fn new(profile: &'a Profile) -> Self {
        let (strings, attributes) = (Table::new(), Table::new());
        let (stacks, stack_positions) = (vec![Vec::new()], HashMap::new());
        Self { profile, strings, attributes, stacks, stack_positions, links: Table::new() }
    }

    pub(super) fn string(&mut self, text: &'a str) -> i32 {
        self.strings.index(text)
    }

    fn text(&mut self, id: StringId) -> i32 {
        self.string(self.profile.string(id))
    }

    fn attribute(&mut self, key: &'a str, value: Value, unit: &'a str) -> i32 {
        let (key, unit) = (self.string(key), self.string(unit));
        self.attributes.index(wire::Attribute { key, value: Some(value.into()), unit })
    }

    /// The sample without its values.
    pub(super) fn sample(&mut self, sample: Sample<'_>) -> wire::Sample {
        let attributes = sample.labels.iter().filter_map(|&label| self.label(label)).collect();
        let link = self.link(sample.labels).map_or(0, |link| self.links.index(link));
        let stack = *self.stack_positions.entry(sample.stack_id.index()).or_insert_with(|| {
            if sample.stack.is_empty() {
                return 0;
            }
            let locations = sample.stack.iter().map(|id| shifted(id.index())).collect();
            self.stacks.push(wire::Stack { locations }.encode_to_vec());
            self.stacks.len() as i32 - 1
        });
        wire::Sample { stack, attributes, link, values: Vec::new() }
    }

    /// Our own labels take the names that the semantic conventions give them.
    fn label(&mut self, label: Label) -> Option<i32> {
        let profile = self.profile;
        let key = profile.string(label.key);
        let (key, value, unit) = match (key, label.value) {
            _ if Label::LINKS.contains(&key) => return None,
            (_, LabelValue::Text(text)) => {
                let key = if key == Label::THREAD_NAME { "thread.name" } else { key };
                (key, Value::Text(profile.string(text).into()), "")
            }
            (Label::TID, LabelValue::Number { value, .. }) => {
                ("thread.id", Value::Integer(value), "")
            }
            (Label::CPU, LabelValue::Number { value, .. }) => {
                ("cpu.logical_number", Value::Integer(value), "")
            }
            (_, LabelValue::Number { value, unit }) => {
                (key, Value::Integer(value), profile.string(unit))
            }
        };
        Some(self.attribute(key, value, unit))
    }

    fn link(&self, labels: &[Label]) -> Option<wire::Link> {
        let [span, trace] = Label::LINKS.map(|key| {
            u128::from_str_radix(&self.profile.label_text(self.profile.label(labels, key)?), 16)
                .ok()
        });
        let span_id = u64::try_from(span?).ok()?.to_be_bytes().into();
        Some(wire::Link { trace_id: trace.unwrap_or(0).to_be_bytes().into(), span_id })
    }

    pub(super) fn finish(mut self, origin: &Origin) -> wire::Dictionary {
        let (profile, mut mappings) = (self.profile, vec![wire::Mapping::default()]);
        // The specification allows no mapping without an id. Its frames have their names all the same.
        let positions = Vec::from_iter(profile.mappings().map(|(_, mapping)| {
            let Some((key, id)) = images::id(profile, mapping, origin) else { return 0 };
            mappings.push(wire::Mapping {
                memory_start: mapping.memory_start,
                memory_limit: mapping.memory_limit,
                file_offset: mapping.file_offset,
                attributes: vec![self.attribute(key, Value::Text(id), "")],
                filename: self.text(mapping.filename),
            });
            mappings.len() as i32 - 1
        }));
        let frame_types = FrameTypes::new(profile);
        let functions = after_zero(profile.functions().map(|(_, function)| wire::Function {
            name: self.text(function.name),
            system_name: self.text(function.system_name),
            filename: self.text(function.filename),
            start_line: function.start_line,
        }));
        let locations = after_zero(profile.locations().map(|(_, location)| {
            let lines = location.lines.iter().map(|line| wire::Line {
                function: shifted(line.function.index()),
                line: line.line,
                column: line.column,
            });
            let frame_type = Value::Text(frame_types.of(location).into());
            wire::Location {
                mapping: location.mapping.map_or(0, |id| positions[id.index()]),
                address: location.address,
                lines: lines.collect(),
                attributes: vec![self.attribute("profile.frame.type", frame_type, "")],
            }
        }));
        wire::Dictionary {
            mappings,
            locations,
            functions,
            links: self.links.entries,
            strings: self.strings.entries.into_iter().map(String::from).collect(),
            attributes: self.attributes.entries,
            stacks: self.stacks,
        }
    }
}
