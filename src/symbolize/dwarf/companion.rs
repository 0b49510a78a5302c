//! Files that hold part of an image's DWARF: split objects, their package, and `dwz` supplements.

use std::path::{Path, PathBuf};

use gimli::{DwoId, SectionId};

use super::directory::read_starts;
use super::reader::{Flavor, Reader, Sections};
use super::unit::{Unit, Units, unit_starts};
use crate::image::{ElfFile, ImageError, Reading, Search, Stamp, UnpackedSections};
use crate::symbolize::budget::{Allowance, Charge};

/// What is kept of a package or a supplement while it is closed.
pub(super) struct Companion {
    path: PathBuf,
    stamp: Stamp,
    flavor: Flavor,
    unpacked: UnpackedSections,
    /// Where the units of a supplement start. A package has its own index.
    pub starts: Box<[u64]>,
    _charge: Charge,
}

impl Companion {
    pub(super) fn read(
        file: &ElfFile,
        flavor: Flavor,
        allowance: &Allowance,
        reading: &Reading,
    ) -> Result<Self, ImageError> {
        let unpacked =
            UnpackedSections::read(file, flavor.section_names(), allowance.room(), reading)?;
        let starts = match flavor {
            Flavor::Split => Box::default(),
            Flavor::Whole => {
                let sections = Sections::new(file, &unpacked, flavor, reading);
                read_starts(&Units::new(sections.dwarf(), &[]), allowance.room())?
            }
        };
        let _charge = allowance.charge(unpacked.bytes() + size_of_val(&*starts) as u64)?;
        Ok(Self {
            path: file.path().to_owned(),
            stamp: file.stamp(),
            flavor,
            unpacked,
            starts,
            _charge,
        })
    }

    /// `None` if the file is gone or is another one by now.
    pub(super) fn reopen(&self) -> Option<(&Self, ElfFile)> {
        ElfFile::open(&self.path)
            .ok()
            .filter(|file| file.stamp() == self.stamp)
            .map(|it| (self, it))
    }

    pub(super) fn sections<'a>(&'a self, file: &'a ElfFile, reading: &'a Reading) -> Sections<'a> {
        Sections::new(file, &self.unpacked, self.flavor, reading)
    }
}

/// Finds the split unit that a skeleton stands for.
pub(super) struct SplitUnits<'a> {
    pub packages: &'a [Sections<'a>],
    pub search: &'a Search,
    /// Where the image and its debug file are.
    pub homes: &'a [&'a Path],
    pub max_unpacked_bytes: u64,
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
        self.search.split_objects(&path, self.homes).find_map(|file| {
            let names = Flavor::Split.section_names();
            let unpacked =
                UnpackedSections::read(&file, names, self.max_unpacked_bytes, self.reading).ok()?;
            let sections = Sections::new(&file, &unpacked, Flavor::Split, self.reading);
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
