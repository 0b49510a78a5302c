//! Lines and inlined frames from DWARF, at a cost that follows the addresses asked for.
//!
//! An address leads through the image's [`UnitMap`] to a unit, and through that unit's [`UnitIndex`] to
//! one function's entry and a checkpoint in the line program. Only those are parsed. The two indexes
//! are kept between lookups, with a [`Memo`] of the names that were read.

mod companion;
mod entries;
mod functions;
mod lines;
mod lookup;
mod memo;
mod reader;
mod unit;
mod unit_index;
mod unit_map;

use companion::{Companion, SplitUnits};
use functions::Functions;
use lines::LineTable;
use lookup::Lookup;
use memo::Memo;
use reader::{KeptSections, SPLIT, WHOLE};
use unit::Units;
use unit_index::{UnitIndex, UnitIndexes};
use unit_map::UnitMap;

use super::budget::Charge;
use super::frame::{Frames, Interner};
use super::inputs::{ImageFiles, LookupOptions};
use super::span::{CodeOffset, CodeRange};
use crate::image::{ElfFile, ImageError, Reading, Result};
use crate::os::sort;

const MAX_PACKAGES: usize = 8;

/// What is kept of one image's debug info.
pub(super) struct DwarfIndex {
    code: CodeRange,
    sections: KeptSections,
    unit_map: UnitMap,
    unit_indexes: UnitIndexes,
    supplement: Option<Companion>,
    packages: Vec<Companion>,
    /// Part of it could not be parsed.
    pub is_damaged: bool,
    _charge: Charge,
}

impl DwarfIndex {
    pub(super) fn read(query: &Query<'_>, reading: &Reading) -> Result<Self> {
        let &Query { file, files, options: LookupOptions { budget, search, .. }, .. } = query;
        let (code, room) = (CodeRange::of(&files.image), budget.images.room());
        let sections = KeptSections::read(file, WHOLE, room, reading)?;
        let (open, bytes) = (sections.open(file, reading), sections.compressed.bytes);
        let unit_map = UnitMap::read(&Units::new(open.dwarf(), &[]), code, room - bytes)?;
        let _charge = budget.images.charge(bytes + unit_map.bytes())?;
        drop(open);

        let companion = |file, names| Companion::read(&file, names, &budget.images, reading);
        let supplement = search.supplement(file).map(|it| companion(it, WHOLE));
        let image_paths = files.paths();
        let packages = search.packages(&image_paths).take(MAX_PACKAGES);
        Ok(Self {
            supplement: supplement.transpose()?,
            packages: packages.map(|it| companion(it, SPLIT)).collect::<Result<_>>()?,
            is_damaged: unit_map.is_damaged,
            unit_indexes: UnitIndexes::default(),
            code,
            sections,
            unit_map,
            _charge,
        })
    }

    /// Fills in the frames of those addresses that the debug info describes.
    pub(super) fn resolve(&mut self, query: &mut Query<'_>, reading: &Reading) {
        let &mut Query { file, files, options, .. } = query;
        let supplement_file = self.supplement.as_ref().and_then(Companion::reopen);
        let supplement =
            supplement_file.as_ref().map(|(it, file)| (it, it.sections.open(file, reading)));
        let supplement = supplement.as_ref().map(|(it, all)| Units::new(all.dwarf(), &it.starts));
        let package_files: Vec<_> = self.packages.iter().filter_map(Companion::reopen).collect();
        let packages: Vec<_> =
            package_files.iter().map(|(it, file)| it.sections.open(file, reading)).collect();
        let sections = self.sections.open(file, reading);
        let mut units = Units::new(sections.dwarf(), &self.unit_map.starts);
        units.supplement = supplement.as_ref();
        let split = SplitUnits { packages: &packages, files, options, reading };

        let unit_of = |(index, &address)| Some((self.unit_map.unit_at(address)?, index));
        let mut by_unit: Vec<(u64, usize)> =
            query.addresses.iter().enumerate().filter_map(unit_of).collect();
        sort::by(&mut by_unit, Ord::cmp);
        for group in by_unit.chunk_by(|a, b| a.0 == b.0) {
            let addresses: Vec<_> =
                group.iter().map(|&(_, index)| query.addresses[index]).collect();
            let start = group[0].0;
            let (mut kept, allowance) = (self.unit_indexes.take(start), &options.budget.units);
            let was_split = kept.as_ref().map(|unit_index| unit_index.is_split);
            let unit = units.parse(start, kept.as_ref().map(|it| &*it.abbreviations));
            let found = unit.map_err(ImageError::from).and_then(|unit| {
                let program = kept.as_ref().and_then(|unit_index| unit_index.program.clone());
                let lines = LineTable::of(&units, &unit, program)?;
                let lines = lines.as_ref();
                let mut look_up = |functions: Functions<'_, '_>, is_split| {
                    let read = || {
                        let own = (units.abbreviation_bytes(&unit)?, is_split);
                        UnitIndex::read(functions, lines, own, allowance.total)
                    };
                    let fitting = kept.take().filter(|unit_index| unit_index.is_split == is_split);
                    let unit_index = kept.insert(fitting.map_or_else(read, Ok)?);
                    Lookup { functions, lines, unit_index, interner: query.interner }
                        .frames(&addresses, query.symbol)
                };
                let own = Functions { units: &units, unit: &unit, code: self.code };
                let in_split = split.with(own, &mut |functions| look_up(functions, true));
                in_split.unwrap_or_else(|| look_up(own, false))
            });
            // What was read after a failure, or without the supplement, may be cut short.
            let is_whole =
                !reading.has_failed() && self.supplement.is_some() == supplement.is_some();
            if let Some(mut unit_index) =
                kept.filter(|it| is_whole || was_split == Some(it.is_split))
            {
                if !is_whole {
                    unit_index.memo = Memo::default();
                }
                self.unit_indexes.keep(start, unit_index, allowance);
            }
            match found {
                _ if reading.has_failed() => break,
                Ok(found) => {
                    group.iter().zip(found).for_each(|(&(_, at), it)| query.frames[at] = it)
                }
                Err(ImageError::TooLarge) => reading.fail(ImageError::TooLarge),
                Err(_) => self.is_damaged = true,
            }
        }
        for (_, file) in supplement_file.iter().chain(&package_files) {
            reading.check_unchanged(file);
        }
    }
}

/// The addresses to resolve, and where their frames go.
pub(super) struct Query<'a> {
    /// The one of `files` that has the DWARF.
    pub file: &'a ElfFile,
    pub files: &'a ImageFiles,
    pub options: LookupOptions<'a>,
    /// Sorted.
    pub addresses: &'a [CodeOffset],
    pub frames: &'a mut [Option<Frames>],
    /// The symbol table's name for an address.
    pub symbol: &'a dyn Fn(CodeOffset) -> Option<String>,
    pub interner: &'a mut Interner,
}
