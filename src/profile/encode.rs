//! Writing a profile as a pprof file.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};

use super::wire::{self, table};
use super::{Label, LabelValue, LocationId, Profile, StringId, ValueType};
use crate::os::pace;

impl Profile {
    /// The profile as plain pprof protobuf. Ids run from 1 in table order, as Parca demands.
    pub fn encode(&self) -> Vec<u8> {
        let mut all = Vec::new();
        self.encode_in_chunks(&mut |chunk| all.extend_from_slice(chunk));
        all
    }

    /// The profile as a gzipped pprof file: the usual `.pb.gz`.
    pub fn encode_gzip(&self) -> Vec<u8> {
        // The fastest level, since the agent does this in the host for every window.
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        self.encode_in_chunks(&mut |chunk| gzip.write_all(chunk).expect("a Vec takes every write"));
        gzip.finish().expect("a Vec takes every write")
    }

    /// The length of what [`encode`](Self::encode) gives.
    #[cfg(any(feature = "push", feature = "pull"))]
    pub(crate) fn encoded_len(&self) -> usize {
        let mut length = 0;
        self.encode_in_chunks(&mut |chunk| length += chunk.len());
        length
    }

    fn encode_in_chunks(&self, take: &mut dyn FnMut(&[u8])) {
        let mut written = Written::default();
        let mut encoder = Encoder::new(self, &mut written, take);
        encoder.header(self.header.duration_nanos);
        encoder.tables();
    }
}

/// Encodes a profile that grows, as pieces which together are one plain pprof file.
///
/// Protobuf's repeated fields concatenate, so a piece has the profile's samples and only those rows
/// of the other tables that are new. It ends with the duration so far, by which a reader knows that
/// it is whole.
#[cfg(any(sampling, test))]
#[derive(Default)]
pub(crate) struct PieceEncoder {
    written: Written,
    comments: Vec<String>,
}

#[cfg(any(sampling, test))]
impl PieceEncoder {
    /// `profile` has all the rows that it had the last time, and only the samples to add.
    pub(crate) fn encode(&mut self, profile: &Profile) -> Vec<u8> {
        let is_first = self.written.strings == 0;
        let mut piece = if is_first { wire::OPEN_WINDOW.to_vec() } else { Vec::new() };
        let take = &mut |bytes: &[u8]| piece.extend_from_slice(bytes);
        let mut encoder = Encoder::new(profile, &mut self.written, take);
        let comments = &profile.header.comments;
        if is_first {
            encoder.header(0);
        } else {
            let new = comments.iter().filter(|comment| !self.comments.contains(comment));
            let comments = new.map(|comment| encoder.text(comment)).collect();
            encoder.out.extend(wire::Header { comments, ..Default::default() }.encode_to_vec());
        }
        encoder.tables();
        self.comments.clone_from(comments);
        encode_key(wire::Header::DURATION, WireType::Varint, &mut piece);
        encode_varint(profile.header.duration_nanos.cast_unsigned(), &mut piece);
        piece
    }
}

/// Small enough to be compressed while it is still in the CPU's cache.
const CHUNK_BYTES: usize = 8 << 10;

/// How many rows of each table the file has so far.
#[derive(Default)]
struct Written {
    strings: usize,
    mappings: usize,
    locations: usize,
    functions: usize,
    /// Where each of the profile's strings is in the file, or 0 before its first use.
    positions: Vec<u32>,
}

struct Encoder<'a> {
    profile: &'a Profile,
    written: &'a mut Written,
    /// What `take` has not been given yet.
    out: Vec<u8>,
    take: &'a mut dyn FnMut(&[u8]),
    /// For the file's string table, which gets only the strings that something uses.
    strings: Vec<&'a str>,
}

/// The id in the file of the row at `index`.
fn file_id(index: usize) -> u64 {
    index as u64 + 1
}

fn push_field(out: &mut Vec<u8>, field: u32, bytes: &[u8]) {
    encode_key(field, WireType::LengthDelimited, out);
    encode_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

impl<'a> Encoder<'a> {
    fn new(profile: &'a Profile, written: &'a mut Written, take: &'a mut dyn FnMut(&[u8])) -> Self {
        written.positions.resize(profile.strings.len(), 0);
        let strings = Vec::from_iter((written.strings == 0).then_some(""));
        Self { profile, written, out: Vec::with_capacity(2 * CHUNK_BYTES), take, strings }
    }

    fn text(&mut self, text: &'a str) -> u64 {
        if text.is_empty() {
            return 0;
        }
        self.strings.push(text);
        (self.written.strings + self.strings.len()) as u64 - 1
    }

    fn string(&mut self, id: StringId) -> u64 {
        if self.written.positions[id.index()] == 0 {
            self.written.positions[id.index()] = self.text(self.profile.string(id)) as u32;
        }
        self.written.positions[id.index()].into()
    }

    fn end_entry(&mut self) {
        if self.out.len() >= CHUNK_BYTES {
            (self.take)(&self.out);
            self.out.clear();
            pace::step();
        }
    }

    fn entry(&mut self, table: u32, entry: &impl Message) {
        prost::encoding::message::encode(table, entry, &mut self.out);
        self.end_entry();
    }

    fn value_type(&mut self, value_type: &'a ValueType) -> wire::ValueType {
        wire::ValueType { name: self.text(&value_type.name), unit: self.text(&value_type.unit) }
    }

    fn header(&mut self, duration_nanos: i64) {
        let Profile { header, sample_types, .. } = self.profile;
        let has_period_type = header.period_type != ValueType::default();
        let message = wire::Header {
            sample_types: sample_types.iter().map(|each| self.value_type(each)).collect(),
            drop_frames: self.text(&header.drop_frames),
            keep_frames: self.text(&header.keep_frames),
            time_nanos: header.time_nanos,
            duration_nanos,
            period_type: has_period_type.then(|| self.value_type(&header.period_type)),
            period: header.period,
            comments: header.comments.iter().map(|comment| self.text(comment)).collect(),
            default_sample_type: self.text(&header.default_sample_type),
            doc_url: self.text(&header.doc_url),
        };
        self.out.extend(message.encode_to_vec());
    }

    fn label(&mut self, label: &Label) -> wire::Label {
        let key = self.string(label.key);
        match label.value {
            LabelValue::Text(text) => {
                wire::Label { key, text: self.string(text), number: 0, unit: 0 }
            }
            LabelValue::Number { value, unit } => {
                wire::Label { key, text: 0, number: value, unit: self.string(unit) }
            }
        }
    }

    fn samples(&mut self) {
        let (mut rest, mut ids, mut entry) = (wire::Sample::default(), Vec::new(), Vec::new());
        for sample in self.profile.samples() {
            // Stacks are most of a profile, and prost would measure each twice before writing it.
            ids.clear();
            sample.stack.iter().for_each(|id| encode_varint(file_id(id.index()), &mut ids));
            entry.clear();
            if !ids.is_empty() {
                push_field(&mut entry, wire::Sample::LOCATION_IDS, &ids);
            }
            rest.clear();
            rest.values.extend_from_slice(sample.values);
            rest.labels.extend(sample.labels.iter().map(|label| self.label(label)));
            rest.encode(&mut entry).expect("a Vec grows");
            push_field(&mut self.out, table::SAMPLE, &entry);
            self.end_entry();
        }
    }

    fn mappings(&mut self) {
        for (id, mapping) in self.profile.mappings().skip(self.written.mappings) {
            let entry = wire::Mapping {
                id: file_id(id.index()),
                memory_start: mapping.memory_start,
                memory_limit: mapping.memory_limit,
                file_offset: mapping.file_offset,
                filename: self.string(mapping.filename),
                build_id: self.string(mapping.build_id),
                has_functions: mapping.has_functions,
                has_filenames: mapping.has_filenames,
                has_line_numbers: mapping.has_line_numbers,
                has_inline_frames: mapping.has_inline_frames,
            };
            self.entry(table::MAPPING, &entry);
        }
    }

    fn locations(&mut self) {
        let mut entry = wire::Location::default();
        for row in self.written.locations..self.profile.locations.len() {
            let id = LocationId(row as u32);
            let location = self.profile.location(id);
            entry.id = file_id(id.index());
            entry.mapping_id = location.mapping.map_or(0, |id| file_id(id.index()));
            entry.address = location.address;
            entry.is_folded = location.is_folded;
            entry.lines.clear();
            entry.lines.extend(location.lines.iter().map(|line| wire::Line {
                function_id: file_id(line.function.index()),
                line: line.line,
                column: line.column,
            }));
            self.entry(table::LOCATION, &entry);
        }
    }

    fn functions(&mut self) {
        for (id, function) in self.profile.functions().skip(self.written.functions) {
            let entry = wire::Function {
                id: file_id(id.index()),
                name: self.string(function.name),
                system_name: self.string(function.system_name),
                filename: self.string(function.filename),
                start_line: function.start_line,
            };
            self.entry(table::FUNCTION, &entry);
        }
    }

    fn tables(mut self) {
        self.samples();
        self.mappings();
        self.locations();
        self.functions();
        let Profile { mappings, locations, functions, .. } = self.profile;
        let written = &mut *self.written;
        written.strings += self.strings.len();
        (written.mappings, written.locations, written.functions) =
            (mappings.len(), locations.len(), functions.len());
        for text in std::mem::take(&mut self.strings) {
            push_field(&mut self.out, table::STRING, text.as_bytes());
            self.end_entry();
        }
        (self.take)(&self.out);
    }
}
