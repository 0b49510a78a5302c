//! Lets gimli parse sections that are not in memory.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use gimli::{Error, LittleEndian, ReaderOffsetId, Result, SectionId};

use crate::image::{self, CompressedSections, ElfFile, PagedSection, Reading};

/// The sections that it takes to get from an address to its frames.
const USED: [SectionId; 11] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugCuIndex,
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

/// Split DWARF has its own names for sections.
pub(super) type SectionNames = fn(SectionId) -> Option<&'static str>;
pub(super) const WHOLE: SectionNames = |id| Some(id.name());
pub(super) const SPLIT: SectionNames = SectionId::dwo_name;

/// What is kept of one file's debug sections while the file is closed.
pub(super) struct KeptSections {
    names: SectionNames,
    pub compressed: CompressedSections,
}

impl KeptSections {
    pub(super) fn read(
        file: &ElfFile,
        names: SectionNames,
        max_bytes: u64,
        reading: &Reading,
    ) -> image::Result<Self> {
        let used = USED.into_iter().filter_map(names);
        Ok(Self { names, compressed: CompressedSections::read(file, used, max_bytes, reading)? })
    }

    pub(super) fn open<'a>(&'a self, file: &'a ElfFile, reading: &'a Reading) -> Sections<'a> {
        let section = |id| match (self.names)(id) {
            Some(name) => PagedSection::debug(file, &self.compressed, name, reading),
            None => PagedSection::new(file, None, reading),
        };
        Sections { used: USED.map(section) }
    }
}

pub(super) struct Sections<'a> {
    used: [PagedSection<'a>; USED.len()],
}

impl Sections<'_> {
    /// `None` for a section that is of no use here.
    pub(super) fn reader(&self, id: SectionId) -> Option<Reader<'_>> {
        let section = &self.used[USED.iter().position(|&used| used == id)?];
        Some(Reader { section, start: 0, end: section.size })
    }

    /// Stands in for a section that is cut into parts but never read.
    pub(super) fn endless(&self) -> Reader<'_> {
        Reader { end: u64::MAX, ..self.empty() }
    }

    pub(super) fn empty(&self) -> Reader<'_> {
        Reader { section: &self.used[0], start: 0, end: 0 }
    }

    pub(super) fn dwarf(&self) -> gimli::Dwarf<Reader<'_>> {
        let Ok(dwarf) = gimli::Dwarf::load(|id| {
            Ok::<_, std::convert::Infallible>(self.reader(id).unwrap_or(self.empty()))
        });
        dwarf
    }
}

/// A range of a section.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    section: &'a PagedSection<'a>,
    start: u64,
    end: u64,
}

impl Reader<'_> {
    /// Where it is in its section.
    pub(super) fn range(self) -> Range<u64> {
        self.start..self.end
    }

    /// Another [`range`](Self::range) of the same section.
    pub(super) fn part(self, range: &Range<u64>) -> Self {
        Self { start: range.start, end: range.end, ..self }
    }

    pub(super) fn text(self) -> Option<String> {
        self.section.text(self.start, self.end)
    }

    #[inline]
    fn ended(&self) -> Error {
        Error::UnexpectedEof(ReaderOffsetId(self.start))
    }

    /// Moves on by `len` bytes, and returns where they start.
    #[inline]
    fn advance(&mut self, len: u64) -> Result<u64> {
        if len > self.end - self.start {
            return Err(self.ended());
        }
        self.start += len;
        Ok(self.start - len)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let start = self.advance(N as u64)?;
        self.section.array(start).ok_or_else(|| self.ended())
    }
}

impl fmt::Debug for Reader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.start..self.end).fmt(f)
    }
}

impl gimli::Reader for Reader<'_> {
    type Endian = LittleEndian;
    type Offset = u64;

    #[inline]
    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    #[inline]
    fn len(&self) -> u64 {
        self.end - self.start
    }

    fn empty(&mut self) {
        self.start = self.end;
    }

    fn truncate(&mut self, len: u64) -> Result<()> {
        *self = self.split(len)?;
        Ok(())
    }

    fn offset_from(&self, base: &Self) -> u64 {
        self.start.wrapping_sub(base.start)
    }

    fn offset_id(&self) -> ReaderOffsetId {
        ReaderOffsetId(self.start)
    }

    fn lookup_offset_id(&self, _: ReaderOffsetId) -> Option<u64> {
        None
    }

    fn find(&self, byte: u8) -> Result<u64> {
        let found = self.section.find(byte, self.start, self.end);
        found.map(|at| at - self.start).ok_or_else(|| self.ended())
    }

    #[inline]
    fn skip(&mut self, len: u64) -> Result<()> {
        self.advance(len).map(drop)
    }

    #[inline]
    fn split(&mut self, len: u64) -> Result<Self> {
        let start = self.advance(len)?;
        Ok(Self { section: self.section, start, end: self.start })
    }

    fn to_slice(&self) -> Result<Cow<'_, [u8]>> {
        let mut bytes = vec![0; self.len().try_into().map_err(|_| Error::UnsupportedOffset)?];
        self.clone().read_slice(&mut bytes)?;
        Ok(bytes.into())
    }

    fn to_string(&self) -> Result<Cow<'_, str>> {
        String::from_utf8(self.to_slice()?.into()).map(Cow::Owned).map_err(|_| Error::BadUtf8)
    }

    fn to_string_lossy(&self) -> Result<Cow<'_, str>> {
        Ok(String::from_utf8_lossy(&self.to_slice()?).into_owned().into())
    }

    fn read_slice(&mut self, out: &mut [u8]) -> Result<()> {
        let start = self.advance(out.len() as u64)?;
        self.section.copy(start, out).ok_or_else(|| self.ended())
    }

    #[inline]
    fn read_u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_le_bytes)
    }

    #[inline]
    fn read_uleb128(&mut self) -> Result<u64> {
        let mut rest = *self;
        match rest.read_u8()? {
            small @ ..0x80 => {
                *self = rest;
                Ok(small.into())
            }
            _ => gimli::leb128::read::unsigned(self),
        }
    }

    #[inline]
    fn read_uleb128_u16(&mut self) -> Result<u16> {
        self.read_uleb128()?.try_into().map_err(|_| Error::BadUnsignedLeb128)
    }

    #[inline]
    fn read_u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_le_bytes)
    }

    #[inline]
    fn read_u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    #[inline]
    fn read_u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }
}
