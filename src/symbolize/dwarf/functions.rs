//! The functions of a unit, what was inlined into them, and their names.

use std::sync::Arc;

use foldhash::HashMap;
use gimli::{DebugInfoOffset, Range, UnitOffset, constants as dw};

use super::lines::FileLine;
use super::unit::{Attributes, Unit, Units, Value};
use crate::image::{ImageError, Result};
use crate::symbolize::demangle::{is_mangled, readable};
use crate::symbolize::span::{CodeOffset, CodeRange, Span, SpanList, SpanMap};

/// Deeper inlining than this is cut off. Iterator chains reach about 50.
const MAX_INLINE_DEPTH: usize = 512;
/// A function's entry leads to its abstract instance, and that to its declaration.
const MAX_ORIGINS: usize = 8;
/// Shorter entries are quicker to walk than to remember.
const MIN_SHORTCUT_BYTES: u32 = 256;

/// Where each large inlined call ends, once a lookup has stepped over it. rustc does not record
/// that, and the entries of one `async fn` can take a megabyte.
pub(super) type Shortcuts = HashMap<EntryOffset, EntryOffset>;

/// Where an entry is in its unit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct EntryOffset(u32);

/// A call that was inlined.
#[derive(Clone, Copy)]
pub(super) struct Call {
    pub callee: EntryRef,
    pub from: Option<FileLine>,
}

/// Refers to the entry that names a function. All its calls in a unit refer to the same one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum EntryRef {
    Unit(EntryOffset),
    File(DebugInfoOffset<u64>),
    Supplement(DebugInfoOffset<u64>),
}

impl EntryRef {
    fn of(entry: &Attributes<'_>) -> Option<Self> {
        match entry.origin? {
            Value::UnitRef(offset) => EntryOffset::new(offset).ok().map(Self::Unit),
            Value::DebugInfoRef(offset) => Some(Self::File(offset)),
            Value::DebugInfoRefSup(offset) => Some(Self::Supplement(offset)),
            _ => None,
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Name {
    pub text: Option<Arc<str>>,
    /// It comes from a mangled name, so it includes the path of modules and types.
    pub is_qualified: bool,
    pub start_line: u32,
}

impl EntryOffset {
    fn new(offset: UnitOffset<u64>) -> Result<Self> {
        offset.0.try_into().map(Self).map_err(|_| ImageError::DAMAGED_DWARF)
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
    pub code: CodeRange,
}

impl<'a> Functions<'_, 'a> {
    /// Calls `visit` with each piece of code that an entry covers.
    pub(super) fn for_each_span(
        self,
        entry: &Attributes<'a>,
        mut visit: impl FnMut(Span) -> Result<()>,
    ) -> Result<()> {
        let (dwarf, unit) = (&self.units.dwarf, &self.unit.raw);
        let mut visit = |start, end| self.code.span(start, end).map_or(Ok(()), &mut visit);
        if let Some(ranges) = entry.ranges {
            for range in dwarf.attr_ranges(unit, ranges)?.into_iter().flatten() {
                let Range { begin, end } = range?;
                visit(begin, end)?;
            }
        } else if let (Some(low), Some(high)) = (entry.low, entry.high)
            && let Some(start) = dwarf.attr_address(unit, low)?
        {
            let length = high.udata_value().unwrap_or(0);
            visit(start, dwarf.attr_address(unit, high)?.unwrap_or(start.saturating_add(length)))?;
        }
        Ok(())
    }

    /// Reads the whole unit to find the functions that have code.
    pub(super) fn list(self, max_bytes: u64) -> Result<SpanMap<EntryOffset>> {
        let mut list = SpanList::new(max_bytes);
        let mut entries = self.unit.entries(self.unit.raw.root_offset())?;
        while !entries.is_empty() {
            let offset = EntryOffset::new(entries.offset())?;
            let Some(entry) = entries.next()? else { continue };
            if entry.tag == dw::DW_TAG_subprogram && entry.has_code {
                let function = Attributes::read(&mut entries, entry)?;
                self.for_each_span(&function, |span| list.push(span, offset))?;
            } else {
                entries.skip(entry)?;
            }
        }
        Ok(list.finish())
    }

    /// For each of the sorted `addresses` in `function`, the calls around it, outermost first.
    pub(super) fn calls(
        self,
        function: EntryOffset,
        shortcuts: &mut Shortcuts,
        addresses: &[CodeOffset],
    ) -> Result<Vec<Vec<Call>>> {
        let mut chains = vec![Vec::new(); addresses.len()];
        let mut outside = addresses.len();
        // How deep in the tree each call is that the walk is inside of.
        let mut open: Vec<isize> = Vec::new();
        let mut entries = self.unit.entries(function.get())?;
        Attributes::of_next(&mut entries)?;
        while let depth @ 1.. = entries.depth {
            while open.pop_if(|open| *open >= depth).is_some() {}
            if outside == 0 && open.is_empty() {
                break;
            }
            let offset = EntryOffset::new(entries.offset())?;
            let Some(abbreviation) = entries.next()? else { continue };
            let mut enter = abbreviation.tag != dw::DW_TAG_subprogram;
            if abbreviation.tag == dw::DW_TAG_inlined_subroutine {
                let entry = Attributes::read(&mut entries, abbreviation)?;
                let from = entry.call_file.map(|file| FileLine { file, line: entry.call_line });
                let has_own_name = entry.name.or(entry.linkage_name).is_some();
                let origin = EntryRef::of(&entry).filter(|_| !has_own_name);
                let call = Call { callee: origin.unwrap_or(EntryRef::Unit(offset)), from };
                enter = false;
                self.for_each_span(&entry, |span| {
                    for chain in &mut chains[span.among(addresses)] {
                        if chain.len() == open.len() && open.len() < MAX_INLINE_DEPTH {
                            outside -= usize::from(chain.is_empty());
                            chain.push(call);
                            enter = true;
                        }
                    }
                    Ok(())
                })?;
                open.extend(enter.then_some(depth));
            } else {
                entries.skip(abbreviation)?;
            }
            if !enter && abbreviation.has_children {
                entries.leave(depth, shortcuts.get(&offset).map(|next| next.get()))?;
                let next = EntryOffset::new(entries.offset())?;
                if next.0 - offset.0 >= MIN_SHORTCUT_BYTES {
                    shortcuts.insert(offset, next);
                }
            }
        }
        Ok(chains)
    }

    pub(super) fn name(self, origin: EntryRef) -> Name {
        let mut name = Name::default();
        complete(&mut name, self.units, self.unit, origin, MAX_ORIGINS);
        name
    }
}

/// Adds to `name` what an entry and its origins know.
fn complete<'a>(
    name: &mut Name,
    units: &Units<'a>,
    unit: &Unit<'a>,
    origin: EntryRef,
    origins_left: usize,
) -> Option<()> {
    let other_unit;
    let (units, unit, offset) = match origin {
        EntryRef::Unit(entry) => (units, unit, entry.get()),
        EntryRef::File(entry) | EntryRef::Supplement(entry) => {
            let units = if origin == EntryRef::File(entry) { units } else { units.supplement? };
            other_unit = units.holding(entry)?;
            (units, &*other_unit.0, other_unit.1)
        }
    };
    let entry = Attributes::of_next(&mut unit.entries(offset).ok()?).ok()?;
    let text = |value| units.text(unit, value).filter(|text| !text.is_empty());
    if name.start_line == 0 {
        name.start_line = entry.decl_line;
    }
    let symbol = entry.linkage_name.and_then(text);
    if let Some(symbol) = symbol.as_ref().filter(|symbol| is_mangled(symbol)) {
        name.text = Some(readable(symbol).into());
        name.is_qualified = true;
        return Some(());
    }
    if name.text.is_none() {
        name.text = entry.name.and_then(text).or(symbol).map(Arc::from);
    }
    complete(name, units, unit, EntryRef::of(&entry)?, origins_left.checked_sub(1)?)
}
