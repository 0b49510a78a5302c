//! The second pass: building each table after those it refers to, and checking every reference.

use foldhash::HashMap;
use prost::Message;
use prost::encoding::WireType;

use super::limits::{MAX_ENTRY_BYTES, check_memory};
use super::sections::{Sections, foreign, header_too_large};
use crate::profile::entities::{LabelSetId, StackId};
use crate::profile::model::SampleRow;
use crate::profile::tables::Index;
use crate::profile::{
    Error, Function, FunctionId, Header, Label, Line, Location, LocationId, Mapping, MappingId,
    Profile, StringId, ValueType, wire,
};

pub fn read(sections: &Sections<'_>) -> Result<Profile, Error> {
    let mut reader = TableReader { profile: Profile::blank(Vec::new()) };
    reader.strings(&sections.strings)?;
    reader.header(&sections.header)?;
    let mappings = reader.mappings(&sections.mappings)?;
    let functions = reader.functions(&sections.functions)?;
    let locations = reader.locations(&sections.locations, &mappings, &functions)?;
    reader.samples(&sections.samples, &locations)?;
    check_memory(&reader.profile)?;
    reader.profile.shrink_to_fit();
    Ok(reader.profile)
}

/// The row of each id that a file uses in one table.
struct Rows {
    entity: &'static str,
    /// The ids 1 to this came first and in order, as nearly all writers number them.
    in_order: u64,
    others: HashMap<u64, u32>,
}

impl Rows {
    fn of(entity: &'static str) -> Self {
        Self { entity, in_order: 0, others: HashMap::default() }
    }

    fn push(&mut self, id: u64) -> Result<(), Error> {
        let entity = self.entity;
        if self.others.is_empty() && id == self.in_order + 1 {
            self.in_order = id;
        } else if id == 0 {
            return Err(Error::invalid_profile(format_args!("a {entity} has the id 0")));
        } else if self.get(id).is_some() {
            return Err(Error::invalid_profile(format_args!("two {entity}s have the id {id}")));
        } else {
            self.others.insert(id, self.in_order as u32 + self.others.len() as u32);
        }
        Ok(())
    }

    #[inline]
    fn get(&self, id: u64) -> Option<u32> {
        let row = id.wrapping_sub(1);
        if row < self.in_order { Some(row as u32) } else { self.others.get(&id).copied() }
    }

    #[inline]
    fn require(&self, id: u64) -> Result<u32, Error> {
        self.get(id).ok_or_else(|| missing(self.entity, id))
    }
}

#[cold]
fn missing(entity: &str, id: u64) -> Error {
    Error::invalid_profile(format_args!("it refers to {entity} {id}, which it does not have"))
}

fn decode_into(entry: &mut impl Message, bytes: &[u8], entity: &str) -> Result<(), Error> {
    entry.clear();
    entry.merge(bytes).map_err(|_| Error::invalid_profile(format_args!("a {entity} is damaged")))
}

/// Stacks are most of a file, so this reads the usual form directly: a packed list of short ids that
/// opens the sample. Returns the rest of the sample, or `None` for any other form or any fault.
fn leading_stack<'a>(
    sample: &'a [u8],
    locations: &Rows,
    stack: &mut Vec<LocationId>,
) -> Option<&'a [u8]> {
    const PACKED_LOCATION_IDS: u8 = 1 << 3 | WireType::LengthDelimited as u8;
    let mut rest = sample.strip_prefix(&[PACKED_LOCATION_IDS])?;
    let length = prost::decode_length_delimiter(&mut rest).ok()?;
    let mut ids = rest.split_off(..length)?;
    let bits = |byte: u8, position: u32| u64::from(byte & 0x7f) << (7 * position);
    loop {
        let id;
        (id, ids) = match *ids {
            [] => return Some(rest),
            [a @ ..0x80, ref more @ ..] => (bits(a, 0), more),
            [a, b @ ..0x80, ref more @ ..] => (bits(a, 0) | bits(b, 1), more),
            [a, b, c @ ..0x80, ref more @ ..] => (bits(a, 0) | bits(b, 1) | bits(c, 2), more),
            _ => return None,
        };
        stack.push(LocationId(locations.get(id)?));
    }
}

struct TableReader {
    profile: Profile,
}

impl TableReader {
    fn strings(&mut self, entries: &[&[u8]]) -> Result<(), Error> {
        match entries.first() {
            Some([]) => {}
            Some(_) => return Err(Error::invalid_profile("its first string is not empty")),
            None => return Err(foreign()),
        }
        for bytes in entries {
            // The strict check is several times faster than the lossy one, and nearly always passes.
            match str::from_utf8(bytes) {
                Ok(text) => self.profile.strings.push(text),
                Err(_) => self.profile.strings.push(&String::from_utf8_lossy(bytes)),
            }
            check_memory(&self.profile)?;
        }
        Ok(())
    }

    fn string(&self, position: u64) -> Result<StringId, Error> {
        if position >= self.profile.strings.len() as u64 {
            return Err(missing("string", position));
        }
        Ok(StringId(position as u32))
    }

    fn header(&mut self, header: &wire::Header) -> Result<(), Error> {
        // The header owns its text, so a long string that is named many times is copied as often.
        let mut budget = MAX_ENTRY_BYTES;
        let mut text = |position| {
            let text = self.profile.string(self.string(position)?);
            budget = budget.checked_sub(text.len()).ok_or_else(header_too_large)?;
            Ok::<_, Error>(text.to_owned())
        };
        let mut value_type = |each: wire::ValueType| -> Result<_, Error> {
            Ok(ValueType::new(text(each.name)?, text(each.unit)?))
        };
        let sample_types =
            header.sample_types.iter().copied().map(&mut value_type).collect::<Result<_, _>>()?;
        self.profile.header = Header {
            time_nanos: header.time_nanos,
            duration_nanos: header.duration_nanos,
            period_type: value_type(header.period_type.unwrap_or_default())?,
            period: header.period,
            default_sample_type: text(header.default_sample_type)?,
            comments: header.comments.iter().copied().map(&mut text).collect::<Result<_, _>>()?,
            drop_frames: text(header.drop_frames)?,
            keep_frames: text(header.keep_frames)?,
            doc_url: text(header.doc_url)?,
        };
        self.profile.sample_types = sample_types;
        Ok(())
    }

    fn mappings(&mut self, entries: &[&[u8]]) -> Result<Rows, Error> {
        let (mut rows, mut entry) = (Rows::of("mapping"), wire::Mapping::default());
        for bytes in entries {
            decode_into(&mut entry, bytes, rows.entity)?;
            rows.push(entry.id)?;
            self.profile.mappings.push(Mapping {
                memory_start: entry.memory_start,
                memory_limit: entry.memory_limit,
                file_offset: entry.file_offset,
                filename: self.string(entry.filename)?,
                build_id: self.string(entry.build_id)?,
                has_functions: entry.has_functions,
                has_filenames: entry.has_filenames,
                has_line_numbers: entry.has_line_numbers,
                has_inline_frames: entry.has_inline_frames,
            });
            check_memory(&self.profile)?;
        }
        Ok(rows)
    }

    fn functions(&mut self, entries: &[&[u8]]) -> Result<Rows, Error> {
        let (mut rows, mut entry) = (Rows::of("function"), wire::Function::default());
        self.profile.functions.reserve_exact(entries.len());
        for bytes in entries {
            decode_into(&mut entry, bytes, rows.entity)?;
            rows.push(entry.id)?;
            self.profile.functions.push(Function {
                name: self.string(entry.name)?,
                system_name: self.string(entry.system_name)?,
                filename: self.string(entry.filename)?,
                start_line: entry.start_line,
            });
            check_memory(&self.profile)?;
        }
        Ok(rows)
    }

    fn locations(
        &mut self,
        entries: &[&[u8]],
        mappings: &Rows,
        functions: &Rows,
    ) -> Result<Rows, Error> {
        let (mut rows, mut entry) = (Rows::of("location"), wire::Location::default());
        let mut lines = Vec::new();
        self.profile.locations.reserve_exact(entries.len());
        for bytes in entries {
            decode_into(&mut entry, bytes, rows.entity)?;
            rows.push(entry.id)?;
            lines.clear();
            for line in &entry.lines {
                let function = FunctionId(functions.require(line.function_id)?);
                lines.push(Line { function, line: line.line, column: line.column });
            }
            self.profile.push_location(Location {
                // Go's pprof takes a dangling mapping for none, so files with one exist.
                mapping: mappings.get(entry.mapping_id).map(MappingId),
                address: entry.address,
                lines: &lines,
                is_folded: entry.is_folded,
            });
            check_memory(&self.profile)?;
        }
        Ok(rows)
    }

    /// A label with no value at all is no label, as in Go's pprof.
    fn label(&self, label: &wire::Label) -> Result<Option<Label>, Error> {
        let key = self.string(label.key)?;
        Ok(match (label.text, label.number, label.unit) {
            (0, 0, 0) => None,
            (0, number, unit) => Some(Label::number(key, number, self.string(unit)?)),
            (text, ..) => Some(Label::text(key, self.string(text)?)),
        })
    }

    fn samples(&mut self, entries: &[&[u8]], locations: &Rows) -> Result<(), Error> {
        let mut entry = wire::Sample::default();
        let (mut stack, mut labels, mut label_sets) = (Vec::new(), Vec::new(), Index::default());
        self.profile.samples.reserve_exact(entries.len());
        for bytes in entries {
            stack.clear();
            let rest = leading_stack(bytes, locations, &mut stack).unwrap_or_else(|| {
                stack.clear();
                bytes
            });
            decode_into(&mut entry, rest, "sample")?;
            let (values, types) = (entry.values.len(), self.profile.sample_types.len());
            if values != types {
                let fault = format!("a sample has {values} values for {types} sample types");
                return Err(Error::invalid_profile(fault));
            }
            for &id in &entry.location_ids {
                stack.push(LocationId(locations.require(id)?));
            }
            labels.clear();
            for label in &entry.labels {
                labels.extend(self.label(label)?);
            }
            let profile = &mut self.profile;
            profile.values.extend_from_slice(&entry.values);
            profile.samples.push(SampleRow {
                stack: StackId(profile.stacks.push(stack.iter().copied())),
                labels: LabelSetId(label_sets.intern_slice(&mut profile.label_sets, &labels)),
            });
            check_memory(&self.profile)?;
        }
        Ok(())
    }
}
