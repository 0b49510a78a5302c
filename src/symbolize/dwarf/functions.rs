//! The functions of a unit, what was inlined into them, and their names.

use gimli::{Result, UnitOffset, constants as dw};

use super::Fault;
use super::lines::Place;
use super::unit::{Attributes, Unit, Units, Value};
use crate::symbolize::demangle::{is_mangled, readable};
use crate::symbolize::span::{Code, CodeOffset, SpanList};

/// Deeper inlining than this is cut off. Iterator chains reach about 50.
const MAX_INLINE_DEPTH: usize = 512;
/// A function's entry leads to its abstract instance, and that to its declaration.
const MAX_ORIGINS: usize = 8;

/// Where an entry is in its unit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct EntryOffset(u32);

/// A call that was inlined.
#[derive(Clone, Copy)]
pub(super) struct Call {
    pub callee: EntryOffset,
    pub from: Option<Place>,
}

#[derive(Default)]
pub(super) struct Name {
    pub text: Option<String>,
    /// It comes from a mangled name, so it includes the path of modules and types.
    pub is_qualified: bool,
    pub start_line: u32,
}

impl EntryOffset {
    fn new(offset: UnitOffset<u64>) -> Result<Self> {
        offset.0.try_into().map(Self).map_err(|_| gimli::Error::UnsupportedOffset)
    }

    fn get(self) -> UnitOffset<u64> {
        UnitOffset(self.0.into())
    }
}

/// The entries of one unit.
#[derive(Clone, Copy)]
pub(super) struct Functions<'u, 'a> {
    pub units: &'u Units<'a>,
    pub unit: &'u Unit<'a>,
    pub code: Code,
}

impl Functions<'_, '_> {
    /// Reads the whole unit to find the functions that have code.
    pub(super) fn list(self, list: &mut SpanList<EntryOffset>) -> std::result::Result<(), Fault> {
        let has_code = |abbreviation: &gimli::Abbreviation| {
            let mut names = abbreviation.attributes().iter().map(|attribute| attribute.name());
            names.any(|name| name == dw::DW_AT_low_pc || name == dw::DW_AT_ranges)
        };
        let mut entries = self.unit.raw.entries_raw(None)?;
        while !entries.is_empty() {
            let offset = entries.next_offset();
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            if abbreviation.tag() != dw::DW_TAG_subprogram || !has_code(abbreviation) {
                entries.skip_attributes(abbreviation.attributes())?;
                continue;
            }
            let (offset, mut room) = (EntryOffset::new(offset)?, Ok(()));
            let function = Attributes::read(&mut entries, abbreviation)?;
            self.units.for_each_span(self.unit, &function, self.code, |span| {
                room = list.push(span, offset);
            })?;
            room?;
        }
        Ok(())
    }

    /// For each of the sorted `addresses` in `function`, the calls around it, outermost first.
    pub(super) fn calls(
        self,
        function: EntryOffset,
        addresses: &[CodeOffset],
    ) -> Result<Vec<Vec<Call>>> {
        let mut chains = vec![Vec::new(); addresses.len()];
        let mut outside = addresses.len();
        // How deep in the tree each call is that the walk is inside of.
        let mut open: Vec<isize> = Vec::new();
        let mut entries = self.unit.raw.entries_raw(Some(function.get()))?;
        Attributes::of_next(&mut entries)?;
        while let depth @ 1.. = entries.next_depth() {
            while open.pop_if(|open| *open >= depth).is_some() {}
            if outside == 0 && open.is_empty() {
                break;
            }
            let offset = entries.next_offset();
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            let mut enter = abbreviation.tag() != dw::DW_TAG_subprogram;
            if abbreviation.tag() == dw::DW_TAG_inlined_subroutine {
                let entry = Attributes::read(&mut entries, abbreviation)?;
                let from = entry.call_file.map(|file| Place { file, line: entry.call_line });
                let call = Call { callee: EntryOffset::new(offset)?, from };
                enter = false;
                self.units.for_each_span(self.unit, &entry, self.code, |span| {
                    for chain in &mut chains[span.among(addresses)] {
                        if chain.len() == open.len() && open.len() < MAX_INLINE_DEPTH {
                            outside -= usize::from(chain.is_empty());
                            chain.push(call);
                            enter = true;
                        }
                    }
                })?;
                open.extend(enter.then_some(depth));
            } else {
                entries.skip_attributes(abbreviation.attributes())?;
            }
            while !enter && entries.next_depth() > depth {
                if let Some(abbreviation) = entries.read_abbreviation()? {
                    entries.skip_attributes(abbreviation.attributes())?;
                }
            }
        }
        Ok(chains)
    }

    pub(super) fn name(self, entry: EntryOffset) -> Name {
        let mut name = Name::default();
        complete(&mut name, self.units, self.unit, entry.get(), MAX_ORIGINS);
        name
    }
}

/// Adds to `name` what an entry and its origins know.
fn complete<'a>(
    name: &mut Name,
    units: &Units<'a>,
    unit: &Unit<'a>,
    offset: UnitOffset<u64>,
    origins_left: usize,
) -> Option<()> {
    let entry = Attributes::of_next(&mut unit.raw.entries_raw(Some(offset)).ok()?).ok()?;
    let text = |value| units.text(unit, value).filter(|text| !text.is_empty());
    if name.start_line == 0 {
        name.start_line = entry.decl_line;
    }
    let symbol = entry.linkage_name.and_then(text);
    if let Some(symbol) = symbol.as_ref().filter(|symbol| is_mangled(symbol)) {
        name.text = Some(readable(symbol));
        name.is_qualified = true;
        return Some(());
    }
    if name.text.is_none() {
        name.text = entry.name.and_then(text).or(symbol);
    }
    let origins_left = origins_left.checked_sub(1)?;
    let (units, origin) = match entry.origin? {
        Value::UnitRef(origin) => return complete(name, units, unit, origin, origins_left),
        Value::DebugInfoRef(origin) => (units, origin),
        Value::DebugInfoRefSup(origin) => (units.supplement?, origin),
        _ => return None,
    };
    let (unit, origin) = units.holding(origin)?;
    complete(name, units, &unit, origin, origins_left)
}
