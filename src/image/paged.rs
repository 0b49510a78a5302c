//! Random access to a section of any size through a cache of a few pages.

use std::cell::RefCell;
use std::ops::Range;
use std::string::FromUtf8Error;

use object::Pod;

use super::compressed::{BLOCK, Blocks};
use super::{CompressedSections, ElfFile, FileOffset, Reading, Section};

/// Most reads are of one name or one entry, and copying more would be most of their cost.
const PAGE: u64 = 1024;
/// What is wanted may begin at the very end of a page, and a read costs more than its copying.
const FIRST_RUN: u64 = 2 * PAGE;
/// What is read at once when pages are asked for in order.
const MAX_RUN: u64 = 16 * PAGE;
/// A byte at `offset` is cached at `offset % CACHE`.
const CACHE: u64 = 32 * PAGE;
const NO_PAGE: u64 = u64::MAX;
/// Longer strings are cut here.
const MAX_STRING: u64 = 16 << 10;

pub(crate) struct PagedSection<'a> {
    backing: Backing<'a>,
    pub size: u64,
    reading: &'a Reading,
    cache: RefCell<Cache>,
}

enum Backing<'a> {
    File(&'a ElfFile, FileOffset),
    Blocks(&'a Blocks),
}

struct Cache {
    pages: [u64; (CACHE / PAGE) as usize],
    bytes: Vec<u8>,
    /// The bytes that were loaded last.
    run: Range<u64>,
}

impl Cache {
    #[inline]
    fn holds(&self, offset: u64) -> bool {
        self.pages[(offset % CACHE / PAGE) as usize] == offset / PAGE
    }
}

impl<'a> PagedSection<'a> {
    /// The bytes as they are in the file. A section that is absent reads as empty.
    pub(crate) fn new(file: &'a ElfFile, section: Option<&Section>, reading: &'a Reading) -> Self {
        let section = section.filter(|section| section.has_bytes && !section.compressed);
        let (offset, size) = section.map_or((FileOffset(0), 0), |it| (it.offset, it.size));
        Self::backed_by(Backing::File(file, offset), size, reading)
    }

    /// A debug section, from `compressed` if the file has it compressed.
    pub(crate) fn debug(
        file: &'a ElfFile,
        compressed: &'a CompressedSections,
        name: &str,
        reading: &'a Reading,
    ) -> Self {
        match compressed.sections.get(name) {
            Some(section) => Self::backed_by(Backing::Blocks(section), section.size, reading),
            None => Self::new(file, file.section(name), reading),
        }
    }

    fn backed_by(backing: Backing<'a>, size: u64, reading: &'a Reading) -> Self {
        let cache =
            Cache { pages: [NO_PAGE; (CACHE / PAGE) as usize], bytes: Vec::new(), run: 0..0 };
        Self { backing, size, reading, cache: RefCell::new(cache) }
    }

    #[inline]
    pub(crate) fn array<const N: usize>(&self, offset: u64) -> Option<[u8; N]> {
        let cache = self.cache.borrow();
        if cache.holds(offset)
            && offset % PAGE + N as u64 <= PAGE
            && offset + N as u64 <= self.size
            && let Some(bytes) = cache.bytes.get((offset % CACHE) as usize..)
        {
            return bytes.first_chunk().copied();
        }
        drop(cache);
        let mut bytes = [0; N];
        self.copy(offset, &mut bytes)?;
        Some(bytes)
    }

    #[inline(never)]
    pub(crate) fn copy(&self, mut offset: u64, mut out: &mut [u8]) -> Option<()> {
        while !out.is_empty() {
            let len = self.with_page(offset, |bytes| {
                let len = bytes.len().min(out.len());
                out[..len].copy_from_slice(&bytes[..len]);
                len
            })?;
            out = &mut out[len..];
            offset += len as u64;
        }
        Some(())
    }

    /// Where `byte` first stands in `start..end`.
    pub(crate) fn find(&self, byte: u8, mut start: u64, end: u64) -> Option<u64> {
        while start < end {
            let (found, len) = self
                .with_page(start, |bytes| (bytes.iter().position(|&b| b == byte), bytes.len()))?;
            if let Some(found) = found {
                return Some(start + found as u64).filter(|&found| found < end);
            }
            start += len as u64;
        }
        None
    }

    /// The text in `start..end`, cut to a sane length.
    pub(crate) fn text(&self, start: u64, end: u64) -> Option<String> {
        let mut bytes = vec![0; end.checked_sub(start)?.min(MAX_STRING) as usize];
        self.copy(start, &mut bytes)?;
        let lossy = |error: FromUtf8Error| String::from_utf8_lossy(error.as_bytes()).into_owned();
        Some(String::from_utf8(bytes).unwrap_or_else(lossy))
    }

    /// The text from `start` to the next NUL.
    pub(crate) fn c_string(&self, start: u64) -> Option<String> {
        let limit = start.checked_add(MAX_STRING)?;
        self.text(start, self.find(0, start, limit).unwrap_or(limit))
    }

    /// An entry of a section that is a table of `T`, which is at most 32 bytes.
    pub(crate) fn entry<T: Pod>(&self, index: u64) -> Option<T> {
        let bytes = &mut [0; 32][..size_of::<T>()];
        self.copy(index.checked_mul(size_of::<T>() as u64)?, bytes)?;
        object::from_bytes(bytes).ok().map(|(entry, _)| *entry)
    }

    pub(crate) fn entries<T: Pod>(&self) -> impl Iterator<Item = T> {
        (0..).map_while(|index| self.entry(index))
    }

    /// Shows `look` the bytes from `offset` to the end of their page.
    fn with_page<T>(&self, offset: u64, look: impl FnOnce(&[u8]) -> T) -> Option<T> {
        if offset >= self.size {
            return None;
        }
        let mut cache = self.cache.borrow_mut();
        if !cache.holds(offset) {
            self.load(&mut cache, offset)?;
        }
        let len = (PAGE - offset % PAGE).min(self.size - offset);
        Some(look(&cache.bytes[(offset % CACHE) as usize..][..len as usize]))
    }

    #[cold]
    fn load(&self, cache: &mut Cache, offset: u64) -> Option<()> {
        let page = offset - offset % PAGE;
        let (start, len) = match self.backing {
            Backing::Blocks(_) => (offset - offset % BLOCK, BLOCK),
            Backing::File(..) if page == cache.run.end => {
                (page, (4 * (page - cache.run.start)).clamp(FIRST_RUN, MAX_RUN))
            }
            Backing::File(..) => (page, FIRST_RUN),
        };
        let len = len.min(self.size - start).min(CACHE - start % CACHE);
        cache.run = start..start + len;
        if cache.bytes.is_empty() {
            cache.bytes = vec![0; CACHE.min(self.size) as usize];
        }
        let out = &mut cache.bytes[(start % CACHE) as usize..][..len as usize];
        let loaded = self.reading.step(|| match self.backing {
            Backing::File(file, base) => {
                file.contents.read_into(FileOffset(base.0.saturating_add(start)), out)
            }
            Backing::Blocks(section) => section.read_block(start / BLOCK, out),
        });
        for page in start / PAGE..=(start + len - 1) / PAGE {
            cache.pages[(page % (CACHE / PAGE)) as usize] = loaded.map_or(NO_PAGE, |()| page);
        }
        loaded
    }
}
