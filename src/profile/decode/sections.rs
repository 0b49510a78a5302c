//! The first pass: sorting the outer message's fields by table. They may come in any order, and
//! the size limits are checked here, before any table is built.

use prost::Message;
use prost::encoding::{WireType, decode_key};

use super::limits::{MAX_ENTRY_BYTES, MAX_TABLE_ENTRIES};
use crate::profile::wire::{self, table};
use crate::profile::{Error, ErrorKind};

const LAST_KNOWN_FIELD: u32 = 15;
const LONGEST_VARINT: usize = 10;

/// The header, and the entries of each table, still encoded.
#[derive(Default)]
pub struct Sections<'a> {
    pub header: wire::Header,
    pub samples: Vec<&'a [u8]>,
    pub mappings: Vec<&'a [u8]>,
    pub locations: Vec<&'a [u8]>,
    pub functions: Vec<&'a [u8]>,
    pub strings: Vec<&'a [u8]>,
}

pub fn foreign() -> Error {
    Error::new(ErrorKind::Malformed, "not a pprof profile")
}

fn truncated() -> Error {
    Error::new(ErrorKind::Malformed, "truncated, or not a pprof profile: it ends inside a field")
}

pub fn header_too_large() -> Error {
    Error::past_limit("MiB in the header", MAX_ENTRY_BYTES >> 20)
}

impl<'a> Sections<'a> {
    /// On an error, what came before it has been added.
    pub fn extend(&mut self, mut rest: &'a [u8]) -> Result<(), Error> {
        let mut header_bytes = 0;
        while !rest.is_empty() {
            let start = rest;
            let (field, framed_as) = decode_key(&mut rest).map_err(|_| foreign())?;
            let value = value(&mut rest, framed_as)?;
            let (entries, name) = match field {
                table::SAMPLE => (&mut self.samples, "samples"),
                table::MAPPING => (&mut self.mappings, "mappings"),
                table::LOCATION => (&mut self.locations, "locations"),
                table::FUNCTION => (&mut self.functions, "functions"),
                table::STRING => (&mut self.strings, "strings"),
                0..=LAST_KNOWN_FIELD => {
                    let whole = &start[..start.len() - rest.len()];
                    header_bytes += whole.len();
                    if header_bytes > MAX_ENTRY_BYTES {
                        return Err(header_too_large());
                    }
                    self.add_header_field(whole)?;
                    continue;
                }
                _ => continue,
            };
            if framed_as != WireType::LengthDelimited {
                return Err(foreign());
            }
            if entries.len() == MAX_TABLE_ENTRIES {
                return Err(Error::past_limit(name, MAX_TABLE_ENTRIES));
            }
            if value.len() > MAX_ENTRY_BYTES {
                let what = format!("MiB in one of its {name}");
                return Err(Error::past_limit(&what, MAX_ENTRY_BYTES >> 20));
            }
            entries.push(value);
        }
        Ok(())
    }

    fn add_header_field(&mut self, field: &[u8]) -> Result<(), Error> {
        let earlier_time = std::mem::take(&mut self.header.time_nanos);
        self.header.merge(field).map_err(|_| foreign())?;
        if earlier_time != 0 && self.header.time_nanos != 0 {
            return Err(Error::invalid_profile("several profiles were concatenated; merge them"));
        }
        self.header.time_nanos |= earlier_time;
        Ok(())
    }
}

pub fn value<'a>(rest: &mut &'a [u8], framed_as: WireType) -> Result<&'a [u8], Error> {
    let size = match framed_as {
        WireType::Varint => rest.iter().take_while(|byte| **byte >= 0x80).count() + 1,
        WireType::SixtyFourBit => 8,
        WireType::LengthDelimited => {
            let fault = if rest.len() < LONGEST_VARINT { truncated } else { foreign };
            prost::decode_length_delimiter(&mut *rest).map_err(|_| fault())?
        }
        WireType::ThirtyTwoBit => 4,
        _ => return Err(foreign()),
    };
    rest.split_off(..size).ok_or_else(truncated)
}
