//! Files that hold part of an image's DWARF: split objects, their package, and `dwz` supplements.

use std::path::Path;

use gimli::{Dwarf, DwoId, SectionId};

use super::functions::Functions;
use super::reader::{KeptSections, Reader, SPLIT, SectionNames, Sections};
use super::unit::{Units, unit_starts};
use super::unit_map::read_starts;
use crate::image::{ClosedFile, ElfFile, Reading, Result};
use crate::symbolize::budget::{Allowance, Charge};
use crate::symbolize::inputs::{ImageFiles, LookupOptions};

/// What is kept of a package or a supplement while it is closed.
pub(super) struct Companion {
    file: ClosedFile,
    pub sections: KeptSections,
    /// Where the units of a supplement start. A package has its own index.
    pub starts: Box<[u64]>,
    _charge: Charge,
}

impl Companion {
    pub(super) fn read(
        file: &ElfFile,
        names: SectionNames,
        allowance: &Allowance,
        reading: &Reading,
    ) -> Result<Self> {
        let sections = KeptSections::read(file, names, allowance.room(), reading)?;
        let starts = match file.has_dwarf() {
            true => read_starts(&sections.open(file, reading).dwarf(), allowance.room())?,
            false => Box::default(),
        };
        let _charge = allowance.charge(sections.compressed.bytes + size_of_val(&*starts) as u64)?;
        Ok(Self { file: file.closed(), sections, starts, _charge })
    }

    /// `None` if the file is gone or is another one by now.
    pub(super) fn reopen(&self) -> Option<(&Self, ElfFile)> {
        Some((self, self.file.open().ok()?))
    }
}

type Visit<'v, T> = &'v mut dyn FnMut(Functions<'_, '_>) -> T;

/// Finds the split unit that a skeleton stands for.
pub(super) struct SplitUnits<'a> {
    pub packages: &'a [Sections<'a>],
    pub files: &'a ImageFiles,
    pub options: LookupOptions<'a>,
    pub reading: &'a Reading,
}

impl<'a> SplitUnits<'a> {
    /// Calls `visit` with the split unit, unless `own` is a whole unit or its other half is
    /// not to be found.
    pub(super) fn with<T>(&self, own: Functions<'_, 'a>, visit: Visit<'_, T>) -> Option<T> {
        let Functions { units: parent, unit: skeleton, .. } = own;
        let id = skeleton.raw.dwo_id?;
        let packed = self.packages.iter().find_map(|package| find_packed(package, id, parent));
        if let Some(found) = packed.and_then(|dwarf| visit_unit(dwarf, own, visit)) {
            return Some(found);
        }
        let text = |value: Option<_>| value.and_then(|value| parent.text(skeleton, value));
        let folder = text(skeleton.root.folder).unwrap_or_default();
        let path = Path::new(&folder).join(text(skeleton.root.split_name)?);
        let LookupOptions { search, budget, .. } = self.options;
        search.split_objects(&path, &self.files.paths()).find_map(|file| {
            let kept = KeptSections::read(&file, SPLIT, budget.images.room(), self.reading).ok()?;
            let sections = kept.open(&file, self.reading);
            let mut dwarf = sections.dwarf();
            dwarf.make_dwo(&parent.dwarf);
            let found = visit_unit(dwarf, own, visit);
            self.reading.check_unchanged(&file);
            found
        })
    }
}

fn find_packed<'a>(
    package: &'a Sections<'a>,
    id: DwoId,
    parent: &Units<'a>,
) -> Option<Dwarf<Reader<'a>>> {
    let section = |id| match id {
        SectionId::DebugTuIndex => Ok::<_, gimli::Error>(package.empty()),
        // gimli checks the unit's share of every section, also of those that are never read.
        id => Ok(package.reader(id).unwrap_or_else(|| package.endless())),
    };
    let package = gimli::DwarfPackage::load(section, package.empty()).ok()?;
    package.find_cu(id, &parent.dwarf).ok()?
}

fn visit_unit<T>(
    dwarf: Dwarf<Reader<'_>>,
    own: Functions<'_, '_>,
    visit: Visit<'_, T>,
) -> Option<T> {
    let skeleton = own.unit;
    // With link-time optimization one object holds several units.
    let starts: Vec<u64> = unit_starts(&dwarf).take(1 << 16).collect();
    let units = Units::new(dwarf, &starts);
    let mut parsed = starts.iter().filter_map(|&start| units.parse(start, None).ok());
    let mut unit = parsed.find(|unit| unit.raw.dwo_id == skeleton.raw.dwo_id)?;
    // What the linker had to relocate is in the skeleton.
    unit.raw.low_pc = skeleton.raw.low_pc;
    unit.raw.addr_base = skeleton.raw.addr_base;
    if unit.raw.version() < 5 {
        unit.raw.rnglists_base = skeleton.raw.rnglists_base;
    }
    Some(visit(Functions { units: &units, unit: &unit, code: own.code }))
}
