//! Files that hold part of an image's DWARF: split objects, their package, and `dwz` supplements.

use std::path::Path;

use gimli::{DwoId, SectionId};

use super::reader::{DwarfKind, Reader, Sections};
use super::unit::{Unit, Units, unit_starts};
use super::unit_map::read_starts;
use crate::image::{ClosedFile, CompressedSections, ElfFile, ImageError, Reading, Search};
use crate::symbolize::budget::{Allowance, Charge};

/// What is kept of a package or a supplement while it is closed.
pub(super) struct Companion {
    file: ClosedFile,
    kind: DwarfKind,
    compressed: CompressedSections,
    /// Where the units of a supplement start. A package has its own index.
    pub starts: Box<[u64]>,
    _charge: Charge,
}

impl Companion {
    pub(super) fn read(
        file: &ElfFile,
        kind: DwarfKind,
        allowance: &Allowance,
        reading: &Reading,
    ) -> Result<Self, ImageError> {
        let compressed =
            CompressedSections::read(file, kind.section_names(), allowance.room(), reading)?;
        let starts = match kind {
            DwarfKind::Split => Box::default(),
            DwarfKind::Whole => {
                let sections = Sections::new(file, &compressed, kind, reading);
                read_starts(&Units::new(sections.dwarf(), &[]), allowance.room())?
            }
        };
        let _charge = allowance.charge(compressed.bytes + size_of_val(&*starts) as u64)?;
        Ok(Self { file: file.closed(), kind, compressed, starts, _charge })
    }

    /// `None` if the file is gone or is another one by now.
    pub(super) fn reopen(&self) -> Option<(&Self, ElfFile)> {
        Some((self, self.file.open().ok()?))
    }

    pub(super) fn sections<'a>(&'a self, file: &'a ElfFile, reading: &'a Reading) -> Sections<'a> {
        Sections::new(file, &self.compressed, self.kind, reading)
    }
}

/// Finds the split unit that a skeleton stands for.
pub(super) struct SplitUnits<'a> {
    pub packages: &'a [Sections<'a>],
    pub search: &'a Search,
    /// Where the image and its debug file are.
    pub image_paths: &'a [&'a Path],
    pub max_compressed_bytes: u64,
    pub reading: &'a Reading,
}

impl<'a> SplitUnits<'a> {
    /// Calls `visit` with the split unit, unless `skeleton` is a whole unit or its other half is
    /// not to be found.
    pub(super) fn with<T>(
        &self,
        parent: &Units<'a>,
        skeleton: &Unit<'a>,
        visit: &mut dyn for<'b> FnMut(&Units<'b>, &Unit<'b>) -> T,
    ) -> Option<T> {
        let id = skeleton.raw.dwo_id?;
        let packed = self.packages.iter().find_map(|package| find_packed(package, id, parent));
        if let Some(found) = packed.and_then(|dwarf| visit_unit(dwarf, id, skeleton, visit)) {
            return Some(found);
        }
        let text = |value: Option<_>| value.and_then(|value| parent.text(skeleton, value));
        let folder = text(skeleton.root.unit.folder).unwrap_or_default();
        let path = Path::new(&folder).join(text(skeleton.root.unit.split_name)?);
        self.search.split_objects(&path, self.image_paths).find_map(|file| {
            let names = DwarfKind::Split.section_names();
            let compressed =
                CompressedSections::read(&file, names, self.max_compressed_bytes, self.reading)
                    .ok()?;
            let sections = Sections::new(&file, &compressed, DwarfKind::Split, self.reading);
            let mut dwarf = sections.dwarf();
            dwarf.make_dwo(&parent.dwarf);
            let found = visit_unit(dwarf, id, skeleton, visit);
            self.reading.check_unchanged(&file);
            found
        })
    }
}

fn find_packed<'a>(
    package: &'a Sections<'a>,
    id: DwoId,
    parent: &Units<'a>,
) -> Option<gimli::Dwarf<Reader<'a>>> {
    let section = |id| match id {
        SectionId::DebugTuIndex => Ok::<_, gimli::Error>(package.empty()),
        // gimli checks the unit's share of every section, also of those that are never read.
        id => Ok(package.reader(id).unwrap_or_else(|| package.endless())),
    };
    let package = gimli::DwarfPackage::load(section, package.empty()).ok()?;
    package.find_cu(id, &parent.dwarf).ok()?
}

fn visit_unit<'a, T>(
    dwarf: gimli::Dwarf<Reader<'a>>,
    id: DwoId,
    skeleton: &Unit<'_>,
    visit: &mut dyn for<'b> FnMut(&Units<'b>, &Unit<'b>) -> T,
) -> Option<T> {
    // With link-time optimization one object holds several units.
    let starts: Vec<u64> = unit_starts(&dwarf).take(1 << 16).collect();
    let units = Units::new(dwarf, &starts);
    let mut parsed = starts.iter().filter_map(|&start| units.parse(start).ok());
    let mut unit = parsed.find(|unit| unit.raw.dwo_id == Some(id))?;
    // What the linker had to relocate is in the skeleton.
    unit.raw.low_pc = skeleton.raw.low_pc;
    unit.raw.addr_base = skeleton.raw.addr_base;
    if unit.raw.version() < 5 {
        unit.raw.rnglists_base = skeleton.raw.rnglists_base;
    }
    Some(visit(&units, &unit))
}
