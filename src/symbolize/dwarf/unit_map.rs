//! Which compilation unit describes each address of an image.

use std::collections::HashSet;

use gimli::{DebugInfoOffset, Dwarf, Reader as _, Section as _};

use super::functions::Functions;
use super::reader::Reader;
use super::unit::{Units, unit_starts};
use crate::image::{ImageError, Result};
use crate::symbolize::span::{CodeOffset, CodeRange, SpanList, SpanMap};

pub(super) struct UnitMap {
    /// Where every unit starts, in order.
    pub starts: Box<[u64]>,
    /// Indexes into `starts`.
    units: SpanMap<u32>,
    /// Some units are out of reach.
    pub is_damaged: bool,
}

impl UnitMap {
    /// Takes `.debug_aranges` at its word, and reads the first entry of the units that it omits.
    pub(super) fn read(units: &Units<'_>, code: CodeRange, max_bytes: u64) -> Result<Self> {
        let starts = read_starts(&units.dwarf, max_bytes)?;
        let mut spans = SpanList::new(max_bytes - size_of_val(&*starts) as u64);
        let last = units.dwarf.unit_header(DebugInfoOffset(starts.last().copied().unwrap_or(0)));
        let end = last.map(|last| last.offset().0 + last.length_including_self());
        let mut is_damaged = end != Ok(units.dwarf.debug_info.reader().len());
        let mut listed = HashSet::new();
        for set in units.dwarf.debug_aranges.headers().map_while(gimli::Result::ok) {
            let Ok(index) = starts.binary_search(&set.debug_info_offset().0) else { continue };
            for range in set.entries().map_while(gimli::Result::ok).map(|entry| entry.range()) {
                listed.insert(index);
                if let Some(span) = code.span(range.begin, range.end) {
                    spans.extend(span, index as u32)?;
                }
            }
        }
        for (index, &start) in starts.iter().enumerate().filter(|(it, _)| !listed.contains(it)) {
            let walked = units.parse(start, None).map_err(ImageError::from).and_then(|unit| {
                let functions = Functions { units, unit: &unit, code };
                functions.for_each_span(&unit.root, |span| spans.extend(span, index as u32))
            });
            match walked {
                Err(ImageError::TooLarge) => return Err(ImageError::TooLarge),
                walked => is_damaged |= walked.is_err(),
            }
        }
        Ok(Self { starts, units: spans.finish(), is_damaged })
    }

    /// Where the unit that covers `address` starts.
    pub(super) fn unit_at(&self, address: CodeOffset) -> Option<u64> {
        self.units.get(address).map(|&index| self.starts[index as usize])
    }

    pub(super) fn bytes(&self) -> u64 {
        size_of_val(&*self.starts) as u64 + self.units.bytes()
    }
}

pub(super) fn read_starts(dwarf: &Dwarf<Reader<'_>>, max_bytes: u64) -> Result<Box<[u64]>> {
    let most = (max_bytes / 8).min(1 << 24) as usize;
    let starts: Box<[u64]> = unit_starts(dwarf).take(most + 1).collect();
    if starts.len() > most { Err(ImageError::TooLarge) } else { Ok(starts) }
}
