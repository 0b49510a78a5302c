//! The name of the function at an address, from whatever an image has besides DWARF.

use super::budget::{Allowance, Charge};
use super::index::ImageFiles;
use super::plt::{self, Callee};
use super::span::{Code, CodeOffset};
use super::table::{SymbolIndex, SymbolTable};
use super::vdso;
use crate::image::{ElfAddress, ElfFile, ImageError, Reading, mini_debug_info};

/// What is kept of one image's symbol tables.
pub(super) struct NameIndex {
    mini: Option<(ElfFile, Charge)>,
    /// One for each table. A table whose index does not fit the budget is read anew every time.
    indexes: Vec<Option<(SymbolIndex, Charge)>>,
    /// The image names its local functions too, not only those that it exports.
    pub is_complete: bool,
}

/// An image's symbol tables, open for the addresses of one lookup.
pub(super) struct Names<'a> {
    tables: Vec<(SymbolTable<'a>, Index<'a>)>,
    image: &'a ElfFile,
    code: Code,
    reading: &'a Reading,
}

enum Index<'a> {
    Kept(&'a SymbolIndex),
    Partial(SymbolIndex),
}

impl NameIndex {
    /// Also returns why MiniDebugInfo that is there was of no use.
    pub(super) fn read(
        files: &ImageFiles,
        allowance: &Allowance,
        reading: &Reading,
    ) -> (Self, Option<ImageError>) {
        let has_table = files.all().any(ElfFile::has_symbol_table);
        let read_mini = || -> Result<_, ImageError> {
            let Some(mini) = mini_debug_info(&files.image, allowance.room(), reading)? else {
                return Ok(None);
            };
            let charge = allowance.charge(mini.size())?;
            Ok(Some((mini, charge)))
        };
        let (mini, trouble) = match if has_table { Ok(None) } else { read_mini() } {
            Ok(mini) => (mini, None),
            Err(error) => (None, Some(error)),
        };
        let keep = |table: SymbolTable<'_>| {
            // The rest is for the debug info, which cannot do without its index.
            let index = table.index(Code::of(&files.image), allowance.room() / 2, |_| true).ok()?;
            let charge = allowance.charge(index.bytes()).ok()?;
            Some((index, charge))
        };
        let indexes = tables(files, mini.as_ref(), reading).into_iter().map(keep).collect();
        (Self { is_complete: has_table || mini.is_some(), mini, indexes }, trouble)
    }

    /// `addresses` are sorted.
    pub(super) fn open<'a>(
        &'a self,
        files: &'a ImageFiles,
        addresses: &[CodeOffset],
        reading: &'a Reading,
    ) -> Names<'a> {
        let code = Code::of(&files.image);
        let index = |(table, kept): (SymbolTable<'a>, &'a Option<(SymbolIndex, Charge)>)| {
            let index = match kept {
                Some((index, _)) => Index::Kept(index),
                None => {
                    let room = (1 << 20) + 64 * addresses.len() as u64;
                    let partial = table.index(code, room, |span| !span.among(addresses).is_empty());
                    Index::Partial(partial.ok()?)
                }
            };
            Some((table, index))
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
        self.tables.iter().find_map(|(table, index)| match index {
            Index::Kept(index) => table.name_at(index, address),
            Index::Partial(index) => table.name_at(index, address),
        })
    }

    /// Like `symbol`, but also names code that has none of its own.
    pub(super) fn any(&self, offset: CodeOffset) -> Option<String> {
        let address = self.code.address(offset);
        let stub = plt::callee(self.image, address, self.reading).and_then(|callee| match callee {
            Callee::Named(name) => Some(name),
            Callee::PickedBy(picker) => self.symbol_at(picker),
        });
        stub.map(|callee| callee + "@plt")
            .or_else(|| self.symbol(offset))
            .or_else(|| vdso::entry_point(self.image, address, self.reading))
    }

    fn symbol_at(&self, address: ElfAddress) -> Option<String> {
        self.symbol(self.code.offset(address)?)
    }
}
