//! Reads and indexes one ELF symbol table.

use object::LittleEndian as LE;
use object::elf::{SHN_UNDEF, STT_FUNC, STT_GNU_IFUNC, STT_NOTYPE, Sym64};

use super::demangle::readable;
use super::span::{Code, CodeOffset, Span, SpanList, SpanMap};
use crate::image::{ElfFile, ImageError, PagedSection, Reading};

/// Where a name starts in its table's strings.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct NameOffset(u32);

pub(super) type SymbolIndex = SpanMap<NameOffset>;

/// `.symtab` or `.dynsym`, with its strings. An absent one is empty.
pub(super) struct SymbolTable<'a> {
    symbols: PagedSection<'a>,
    strings: PagedSection<'a>,
}

impl<'a> SymbolTable<'a> {
    pub(super) fn new(file: &'a ElfFile, name: &str, reading: &'a Reading) -> Self {
        let symbols = file.section(name);
        let strings = symbols.and_then(|symbols| file.sections().get(symbols.link));
        Self {
            symbols: PagedSection::new(file, symbols, reading),
            strings: PagedSection::new(file, strings, reading),
        }
    }

    /// Indexes the functions that are `wanted`.
    pub(super) fn index(
        &self,
        code: Code,
        max_bytes: u64,
        wanted: impl Fn(Span) -> bool,
    ) -> Result<SymbolIndex, ImageError> {
        let mut spans = SpanList::new(max_bytes);
        for symbol in self.symbols.entries::<Sym64<LE>>() {
            let (start, size) = (symbol.st_value.get(LE), symbol.st_size.get(LE));
            let is_function = match symbol.st_type() {
                STT_FUNC | STT_GNU_IFUNC => true,
                STT_NOTYPE => size > 0,
                _ => false,
            };
            // Nothing says where a symbol without a size ends, so it names its own address only.
            let span = code.span(start, start.saturating_add(size.max(1)));
            let name = NameOffset(symbol.st_name.get(LE));
            if is_function
                && name.0 != 0
                && symbol.st_shndx.get(LE) != SHN_UNDEF
                && let Some(span) = span.filter(|&span| wanted(span))
            {
                spans.push(span, name)?;
            }
        }
        // Of several aliases, take the one that people call: `malloc` over `__libc_malloc`.
        Ok(spans.finish_by(|name| {
            let name = self.name(name).unwrap_or_default();
            (name.bytes().take_while(|&byte| byte == b'_').count(), name.len(), name)
        }))
    }

    pub(super) fn name_at(&self, index: &SymbolIndex, address: CodeOffset) -> Option<String> {
        self.name(*index.get(address)?)
    }

    /// The name of the table's `number`-th symbol.
    pub(super) fn name_of(&self, number: u32) -> Option<String> {
        self.name(NameOffset(self.symbols.entry::<Sym64<LE>>(number.into())?.st_name.get(LE)))
    }

    /// Where each function starts, and its name.
    pub(super) fn functions(&self) -> impl Iterator<Item = (u64, String)> {
        self.symbols
            .entries::<Sym64<LE>>()
            .filter(|symbol| symbol.st_type() == STT_FUNC)
            .filter_map(|symbol| {
                Some((symbol.st_value.get(LE), self.name(NameOffset(symbol.st_name.get(LE)))?))
            })
    }

    fn name(&self, offset: NameOffset) -> Option<String> {
        let symbol = self.strings.c_string(offset.0.into()).filter(|symbol| !symbol.is_empty())?;
        Some(readable(&symbol))
    }
}
