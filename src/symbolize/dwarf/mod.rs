//! Lines and inlined frames from DWARF, at a cost that follows the addresses asked for.
//!
//! An address leads through the image's [`Directory`] to a unit, through that unit's [`Outline`]
//! to one function's entry and a checkpoint in the line program, and only those are parsed. The
//! two indexes are kept between lookups, with a [`Memo`] of the names that were read.

mod companion;
mod directory;
mod entries;
mod functions;
mod lines;
mod lookup;
mod memo;
mod outline;
mod reader;
mod unit;

use companion::{Companion, SplitUnits};
use directory::Directory;
use functions::Functions;
use lines::LineTable;
use lookup::Lookup;
use memo::Memo;
use outline::{Outline, Outlines};
use reader::{Flavor, Sections};
use unit::Units;

use super::budget::Charge;
use super::frame::{Frames, Interner};
use super::index::{Context, ImageFiles};
use super::span::{Code, CodeOffset};
use crate::image::{ElfFile, ImageError, Reading, UnpackedSections};

const MAX_PACKAGES: usize = 8;

/// Why a unit gave no answers.
enum Fault {
    Damaged,
    TooLarge,
}

impl From<gimli::Error> for Fault {
    fn from(_: gimli::Error) -> Self {
        Self::Damaged
    }
}

impl From<ImageError> for Fault {
    fn from(error: ImageError) -> Self {
        if matches!(error, ImageError::TooLarge) { Self::TooLarge } else { Self::Damaged }
    }
}

/// What is kept of one image's debug info.
pub(super) struct DwarfIndex {
    code: Code,
    unpacked: UnpackedSections,
    directory: Directory,
    outlines: Outlines,
    supplement: Option<Companion>,
    packages: Vec<Companion>,
    /// Part of it could not be parsed.
    pub is_damaged: bool,
    _charge: Charge,
}

impl DwarfIndex {
    /// `file` is the one of `files` that has the DWARF.
    pub(super) fn read(
        file: &ElfFile,
        files: &ImageFiles,
        context: Context<'_>,
        reading: &Reading,
    ) -> Result<Self, ImageError> {
        let (code, allowance) = (Code::of(&files.image), &context.budget.indexes);
        let room = allowance.room();
        let unpacked = UnpackedSections::read(file, Flavor::Whole.section_names(), room, reading)?;
        let sections = Sections::new(file, &unpacked, Flavor::Whole, reading);
        let directory =
            Directory::read(&Units::new(sections.dwarf(), &[]), code, room - unpacked.bytes())?;
        let _charge = allowance.charge(unpacked.bytes() + directory.bytes())?;

        let companion = |file: ElfFile, flavor| Companion::read(&file, flavor, allowance, reading);
        let supplement = context.search.supplement(file).map(|it| companion(it, Flavor::Whole));
        let homes = files.homes();
        let packages = context.search.packages(&homes).take(MAX_PACKAGES);
        Ok(Self {
            supplement: supplement.transpose()?,
            packages: packages.map(|it| companion(it, Flavor::Split)).collect::<Result<_, _>>()?,
            is_damaged: directory.is_damaged,
            outlines: Outlines::default(),
            code,
            unpacked,
            directory,
            _charge,
        })
    }

    /// Fills in the frames of those of the sorted `addresses` that the debug info describes.
    pub(super) fn resolve(
        &mut self,
        (file, files): (&ElfFile, &ImageFiles),
        (context, reading): (Context<'_>, &Reading),
        query: Query<'_>,
    ) {
        let supplement_file = self.supplement.as_ref().and_then(Companion::reopen);
        let supplement =
            supplement_file.as_ref().map(|(it, file)| (it, it.sections(file, reading)));
        let supplement = supplement.as_ref().map(|(it, all)| Units::new(all.dwarf(), &it.starts));
        let package_files: Vec<_> = self.packages.iter().filter_map(Companion::reopen).collect();
        let packages: Vec<_> =
            package_files.iter().map(|(it, file)| it.sections(file, reading)).collect();
        let sections = Sections::new(file, &self.unpacked, Flavor::Whole, reading);
        let mut units = Units::new(sections.dwarf(), &self.directory.starts);
        units.supplement = supplement.as_ref();
        let split = SplitUnits {
            packages: &packages,
            search: context.search,
            homes: &files.homes(),
            max_unpacked_bytes: context.budget.indexes.room(),
            reading,
        };

        let unit_of = |(index, &address)| Some((self.directory.unit_at(address)?, index));
        let mut by_unit: Vec<(u64, usize)> =
            query.addresses.iter().enumerate().filter_map(unit_of).collect();
        by_unit.sort_unstable();
        for group in by_unit.chunk_by(|a, b| a.0 == b.0) {
            let addresses: Vec<_> =
                group.iter().map(|&(_, index)| query.addresses[index]).collect();
            let start = group[0].0;
            let (mut kept, allowance) = (self.outlines.take(start), &context.budget.outlines);
            let was_split = kept.as_ref().map(|outline| outline.is_split);
            let unit = units.parse_again(start, kept.as_ref().map(|it| &*it.abbreviations));
            let found = unit.map_err(Fault::from).and_then(|unit| {
                let program = kept.as_ref().and_then(|outline| outline.program.clone());
                let lines = LineTable::of(&units, &unit, program)?;
                let lines = lines.as_ref();
                let mut look_up = |functions: Functions<'_, '_>, is_split| {
                    let read = || {
                        let own = (units.abbreviation_bytes(&unit)?, is_split);
                        Outline::read(functions, lines, own, allowance.total())
                    };
                    let fitting = kept.take().filter(|outline| outline.is_split == is_split);
                    let outline = kept.insert(fitting.map_or_else(read, Ok)?);
                    Lookup { functions, lines, outline, interner: query.interner }
                        .frames(&addresses, query.symbol)
                };
                let code = self.code;
                split
                    .with(&units, &unit, &mut |units, unit| {
                        look_up(Functions { units, unit, code }, true)
                    })
                    .unwrap_or_else(|| {
                        look_up(Functions { units: &units, unit: &unit, code }, false)
                    })
            });
            // What was read after a failure, or without the supplement, may be cut short.
            let is_whole =
                !reading.has_failed() && self.supplement.is_some() == supplement.is_some();
            if let Some(mut outline) = kept.filter(|it| is_whole || was_split == Some(it.is_split))
            {
                if !is_whole {
                    outline.memo = Memo::default();
                }
                self.outlines.keep(start, outline, allowance);
            }
            match found {
                _ if reading.has_failed() => break,
                Ok(found) => {
                    group.iter().zip(found).for_each(|(&(_, at), it)| query.frames[at] = it)
                }
                Err(Fault::Damaged) => self.is_damaged = true,
                Err(Fault::TooLarge) => reading.fail(ImageError::TooLarge),
            }
        }
        for (_, file) in supplement_file.iter().chain(&package_files) {
            reading.check_unchanged(file);
        }
    }
}

/// The addresses to resolve, and where their frames go.
pub(super) struct Query<'a> {
    pub addresses: &'a [CodeOffset],
    pub frames: &'a mut [Option<Frames>],
    /// The symbol table's name for an address.
    pub symbol: &'a dyn Fn(CodeOffset) -> Option<String>,
    pub interner: &'a mut Interner,
}
