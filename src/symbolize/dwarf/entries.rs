//! Walking a unit's tree of entries.
//!
//! Nearly every entry is only stepped over, and a unit's abbreviations are parsed again in each window
//! that has a new address in it. So they are flat, with their sizes worked out once, and gimli parses
//! only the attributes that are wanted.

use std::ops::Range;

use gimli::{
    AttributeSpecification, DwAt, DwForm, DwTag, Error, Reader as _, ReaderOffset as _, Result,
    UnitHeader, UnitOffset, constants as dw,
};

use super::reader::Reader;
use crate::os::sort;

/// Compilers write some thousands at the most.
const MAX_ATTRIBUTES: usize = u16::MAX as usize;

pub(super) struct Abbreviations {
    /// In order of their codes.
    list: Vec<Abbreviation>,
    attributes: Vec<Attribute>,
    constants: Vec<i64>,
    /// Of the bytes that they were parsed from.
    pub length: u64,
}

#[derive(Clone, Copy)]
struct Attribute {
    name: DwAt,
    form: DwForm,
    /// Its size if that is fixed, or for an implicit constant where that is in `constants`.
    detail: u16,
}

const NOT_FIXED: u16 = u16::MAX;

impl Attribute {
    #[inline]
    fn size(self) -> Option<u16> {
        match self.form {
            dw::DW_FORM_implicit_const => Some(0),
            _ => Some(self.detail).filter(|&size| size != NOT_FIXED),
        }
    }
}

pub(super) struct Abbreviation {
    code: u32,
    pub tag: DwTag,
    pub has_children: bool,
    /// It has addresses.
    pub has_code: bool,
    attributes: Range<u16>,
    /// Of all the attributes, if that is fixed.
    size: Option<u16>,
}

impl Abbreviations {
    /// `section` begins with them.
    pub(super) fn read(
        mut section: impl gimli::Reader,
        header: &UnitHeader<Reader<'_>>,
    ) -> Result<Self> {
        let before = section.len().into_u64();
        let (mut list, mut attributes) = (Vec::with_capacity(160), Vec::with_capacity(640));
        let mut constants = Vec::new();
        while !section.is_empty()
            && let code @ 1.. = section.read_uleb128_u32()?
        {
            let tag = DwTag(section.read_uleb128_u16()?);
            let has_children = section.read_u8()? != 0;
            let (first, mut size, mut has_code) = (attributes.len(), Some(0_u16), false);
            loop {
                if attributes.len() + list.len() >= MAX_ATTRIBUTES {
                    return Err(Error::InvalidAbbreviationCode(code.into()));
                }
                let (name, form) = (section.read_uleb128_u16()?, section.read_uleb128_u16()?);
                let (name @ DwAt(1..), form @ DwForm(1..)) = (DwAt(name), DwForm(form)) else {
                    break;
                };
                let detail = if form == dw::DW_FORM_implicit_const {
                    constants.push(section.read_sleb128()?);
                    Some(constants.len() - 1)
                } else {
                    AttributeSpecification::new(name, form, None).size(header)
                };
                let attribute =
                    Attribute { name, form, detail: detail.map_or(NOT_FIXED, |it| it as u16) };
                size = size.zip(attribute.size()).and_then(|(sum, own)| sum.checked_add(own));
                has_code |= name == dw::DW_AT_low_pc || name == dw::DW_AT_ranges;
                attributes.push(attribute);
            }
            let attributes = first as u16..attributes.len() as u16;
            list.push(Abbreviation { code, tag, has_children, has_code, attributes, size });
        }
        sort::by_key(&mut list, |abbreviation| abbreviation.code);
        Ok(Self { list, attributes, constants, length: before - section.len().into_u64() })
    }

    #[inline]
    fn attributes_of(&self, entry: &Abbreviation) -> &[Attribute] {
        &self.attributes[entry.attributes.start.into()..entry.attributes.end.into()]
    }

    fn specification(&self, Attribute { name, form, detail }: Attribute) -> AttributeSpecification {
        let is_constant = form == dw::DW_FORM_implicit_const;
        let constant = is_constant.then(|| self.constants[usize::from(detail)]);
        AttributeSpecification::new(name, form, constant)
    }

    #[inline]
    fn get(&self, code: u64) -> Option<&Abbreviation> {
        let code_of = |abbreviation: &Abbreviation| u64::from(abbreviation.code);
        // Codes nearly always count up from 1.
        self.list.get((code - 1) as usize).filter(|found| code_of(found) == code).or_else(|| {
            self.list.binary_search_by_key(&code, code_of).ok().map(|at| &self.list[at])
        })
    }
}

/// A place in the tree. After `next`, call `skip` or `read` for that entry's attributes.
pub(super) struct Entries<'u, 'a> {
    unit: &'u gimli::Unit<Reader<'a>>,
    abbreviations: &'u Abbreviations,
    input: Reader<'a>,
    end: u64,
    /// Of the next entry, below the one at which the walk began.
    pub depth: isize,
}

impl<'u, 'a> Entries<'u, 'a> {
    pub(super) fn new(
        unit: &'u gimli::Unit<Reader<'a>>,
        abbreviations: &'u Abbreviations,
        start: UnitOffset<u64>,
    ) -> Result<Self> {
        let input = unit.header.range_from(start..)?;
        Ok(Self { unit, abbreviations, input, end: start.0 + input.len(), depth: 0 })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.input.is_empty()
    }

    #[inline]
    pub(super) fn offset(&self) -> UnitOffset<u64> {
        UnitOffset(self.end - self.input.len())
    }

    /// `None` at the end of a list of children.
    #[inline]
    pub(super) fn next(&mut self) -> Result<Option<&'u Abbreviation>> {
        let code @ 1.. = self.input.read_uleb128()? else {
            self.depth -= 1;
            return Ok(None);
        };
        let found = self.abbreviations.get(code).ok_or(Error::InvalidAbbreviationCode(code))?;
        self.depth += isize::from(found.has_children);
        Ok(Some(found))
    }

    #[inline]
    pub(super) fn skip(&mut self, entry: &Abbreviation) -> Result<()> {
        if let Some(size) = entry.size {
            return self.input.skip(size.into());
        }
        self.abbreviations.attributes_of(entry).iter().try_for_each(|&it| self.skip_attribute(it))
    }

    #[inline]
    fn skip_attribute(&mut self, attribute: Attribute) -> Result<()> {
        match (attribute.size(), attribute.form) {
            (Some(size), _) => self.input.skip(size.into()),
            (None, dw::DW_FORM_exprloc) => {
                let size = self.input.read_uleb128()?;
                self.input.skip(size)
            }
            (None, dw::DW_FORM_udata | dw::DW_FORM_sdata) => self.input.skip_leb128(),
            (None, _) => self.attribute(attribute).map(drop),
        }
    }

    /// Parses the attributes that are `wanted`.
    pub(super) fn read(
        &mut self,
        entry: &Abbreviation,
        wanted: impl Fn(DwAt) -> bool,
        mut visit: impl FnMut(gimli::Attribute<Reader<'a>>),
    ) -> Result<()> {
        self.abbreviations.attributes_of(entry).iter().try_for_each(|&attribute| {
            match wanted(attribute.name) {
                true => self.attribute(attribute).map(&mut visit),
                false => self.skip_attribute(attribute),
            }
        })
    }

    /// Goes on to the next entry at `depth`, in one step if its offset is known.
    pub(super) fn leave(&mut self, depth: isize, next: Option<UnitOffset<u64>>) -> Result<()> {
        if let Some(distance) = next.and_then(|next| next.0.checked_sub(self.offset().0)) {
            self.depth = depth;
            return self.input.skip(distance);
        }
        while self.depth > depth {
            if let Some(entry) = self.next()? {
                self.skip(entry)?;
            }
        }
        Ok(())
    }

    fn attribute(&mut self, attribute: Attribute) -> Result<gimli::Attribute<Reader<'a>>> {
        let (encoding, unused) = (self.unit.encoding(), &self.unit.abbreviations);
        let mut parser = gimli::EntriesRaw::new(self.input, encoding, unused, UnitOffset(0));
        let parsed = parser.read_attribute(self.abbreviations.specification(attribute))?;
        self.input.skip(parser.next_offset().0)?;
        Ok(parsed)
    }
}
