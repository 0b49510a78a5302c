//! Function names from an image's symbol tables, PLT and vDSO: all but its DWARF.

use std::borrow::Cow;

use super::budget::{Allowance, Charge};
use super::inputs::ImageFiles;
use super::span::{CodeOffset, CodeRange};
use super::table::{SymbolIndex, SymbolTable};
use super::{plt, vdso};
#[cfg(feature = "symbol-formats")]
use crate::image::mini_debug_info;
use crate::image::{ElfFile, ImageError, Reading};

#[cfg(not(feature = "symbol-formats"))]
fn mini_debug_info<S>(_: &ElfFile, _: S, _: u64, _: &Reading) -> crate::image::Result<ElfFile> {
    Err(ImageError::Compression)
}

/// What is kept of one image's symbol tables.
pub(super) struct NameIndex {
    mini: Option<(ElfFile, Charge)>,
    /// One for each table. A table whose index does not fit the budget is read anew every time.
    indexes: Vec<Option<(SymbolIndex, Charge)>>,
    /// The image names its local functions too, not only those that it exports.
    pub is_complete: bool,
    /// Why MiniDebugInfo that is there was of no use.
    pub warning: Option<ImageError>,
}

/// An image's symbol tables, open for the addresses of one lookup.
pub(super) struct Names<'a> {
    tables: Vec<(SymbolTable<'a>, Cow<'a, SymbolIndex>)>,
    image: &'a ElfFile,
    code: CodeRange,
    reading: &'a Reading,
}

impl NameIndex {
    pub(super) fn read(files: &ImageFiles, allowance: &Allowance, reading: &Reading) -> Self {
        let has_table = files.all().any(ElfFile::has_symbol_table);
        let section = files.image.section(".gnu_debugdata").filter(|_| !has_table);
        let mini = section.map(|section| {
            let mini = mini_debug_info(&files.image, section, allowance.room(), reading)?;
            allowance.charge(mini.version.size).map(|charge| (mini, charge))
        });
        let (mini, warning) = mini.transpose().map_or_else(|it| (None, Some(it)), |it| (it, None));
        let keep = |table: SymbolTable<'_>| {
            // The rest is for the debug info, which cannot do without its index.
            let index =
                table.index(CodeRange::of(&files.image), allowance.room() / 2, |_| true).ok()?;
            let charge = allowance.charge(index.bytes()).ok()?;
            Some((index, charge))
        };
        let indexes = tables(files, mini.as_ref(), reading).into_iter().map(keep).collect();
        Self { is_complete: has_table || mini.is_some(), mini, indexes, warning }
    }

    /// `addresses` are sorted.
    pub(super) fn open<'a>(
        &'a self,
        files: &'a ImageFiles,
        addresses: &[CodeOffset],
        reading: &'a Reading,
    ) -> Names<'a> {
        let code = CodeRange::of(&files.image);
        let index = |(table, kept): (SymbolTable<'a>, &'a Option<(SymbolIndex, Charge)>)| {
            if let Some((index, _)) = kept {
                return Some((table, Cow::Borrowed(index)));
            }
            let room = (1 << 20) + 64 * addresses.len() as u64;
            let partial = table.index(code, room, |span| !span.among(addresses).is_empty()).ok()?;
            Some((table, Cow::Owned(partial)))
        };
        let tables = tables(files, self.mini.as_ref(), reading).into_iter().zip(&self.indexes);
        Names { tables: tables.filter_map(index).collect(), image: &files.image, code, reading }
    }
}

/// `.symtab` has every name. MiniDebugInfo has those that `.dynsym` lacks.
fn tables<'a>(
    files: &'a ImageFiles,
    mini: Option<&'a (ElfFile, Charge)>,
    reading: &'a Reading,
) -> Vec<SymbolTable<'a>> {
    let local = files.all().find(|file| file.has_symbol_table()).or(mini.map(|(file, _)| file));
    let mut tables = Vec::from_iter(local.map(|file| SymbolTable::new(file, ".symtab", reading)));
    tables.push(SymbolTable::new(&files.image, ".dynsym", reading));
    tables
}

impl Names<'_> {
    pub(super) fn symbol(&self, address: CodeOffset) -> Option<String> {
        self.tables.iter().find_map(|(table, index)| table.name(*index.get(address)?))
    }

    /// Like `symbol`, but also names code that has none of its own.
    pub(super) fn any(&self, offset: CodeOffset) -> Option<String> {
        let address = self.code.address(offset);
        let symbol_at = |address| self.symbol(self.code.offset(address)?);
        plt::stub_name(self.image, address, symbol_at, self.reading)
            .or_else(|| self.symbol(offset))
            .or_else(|| vdso::entry_point(self.image, address, self.reading))
    }
}
