//! Reads and indexes one ELF symbol table.

use object::LittleEndian as LE;
use object::elf::{SHN_UNDEF, STT_FUNC, STT_GNU_IFUNC, STT_NOTYPE, Sym64};
use object::read::elf::Sym as _;

use super::demangle::readable;
use super::span::{CodeRange, Span, SpanList, SpanMap};
use crate::image::{ElfFile, PagedSection, Reading, Result};

/// The bytes of a function in assembly, and how many such a program may have.
const LONGEST_IN_MUSL: u64 = 256;
const MOST_SIZELESS: usize = 1024;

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
        let strings = symbols.and_then(|symbols| file.sections.get(symbols.link));
        Self {
            symbols: PagedSection::new(file, symbols, reading),
            strings: PagedSection::new(file, strings, reading),
        }
    }

    /// Indexes the functions that are `wanted`.
    pub(super) fn index(
        &self,
        code: CodeRange,
        max_bytes: u64,
        wanted: impl Fn(Span) -> bool,
    ) -> Result<SymbolIndex> {
        let (mut spans, mut sizeless) = (SpanList::new(max_bytes), Vec::new());
        for symbol in self.symbols.entries::<Sym64<LE>>() {
            let (start, size) = (symbol.st_value(LE), symbol.st_size(LE));
            let is_function = match symbol.st_type() {
                STT_FUNC | STT_GNU_IFUNC => true,
                STT_NOTYPE => size > 0,
                _ => false,
            };
            // Nothing says where a symbol without a size ends, so it names its own address only.
            let span = code.span(start, start.saturating_add(size.max(1)));
            let name = NameOffset(symbol.st_name(LE));
            let is_entry = is_function || symbol.st_type() == STT_NOTYPE && !symbol.is_local();
            if size == 0 && is_entry && span.is_some() && sizeless.len() < MOST_SIZELESS {
                sizeless.push((start, name));
            }
            if is_function
                && name.0 != 0
                && symbol.st_shndx(LE) != SHN_UNDEF
                && let Some(span) = span.filter(|&span| wanted(span))
            {
                spans.push(span, name)?;
            }
        }
        // But musl gives none to its assembly, such as `memcpy`. Where its hidden `__clone` is listed, so
        // is every other function, and the next one ends the span.
        if sizeless.iter().any(|&(_, name)| self.name(name).as_deref() == Some("__clone")) {
            for (start, name) in sizeless {
                let span = code.span(start, start.saturating_add(LONGEST_IN_MUSL));
                span.filter(|&it| wanted(it)).map_or(Ok(()), |span| spans.push(span, name))?;
            }
        }
        // Of several aliases, take the one that people call: `malloc` over `__libc_malloc`.
        Ok(spans.finish_by(|name| {
            let name = self.name(name).unwrap_or_default();
            (name.bytes().take_while(|&byte| byte == b'_').count(), name.len(), name)
        }))
    }

    /// The name of the table's `number`-th symbol.
    pub(super) fn name_of(&self, number: u32) -> Option<String> {
        self.name(NameOffset(self.symbols.entry::<Sym64<LE>>(number.into())?.st_name(LE)))
    }

    /// Where each function starts, and its name.
    pub(super) fn functions(&self) -> impl Iterator<Item = (u64, String)> {
        let functions = self.symbols.entries::<Sym64<LE>>().filter(|it| it.st_type() == STT_FUNC);
        functions.filter_map(|it| Some((it.st_value(LE), self.name(NameOffset(it.st_name(LE)))?)))
    }

    pub(super) fn name(&self, offset: NameOffset) -> Option<String> {
        let symbol = self.strings.c_string(offset.0.into()).filter(|symbol| !symbol.is_empty())?;
        Some(readable(&symbol))
    }
}
