//! Walking a unit's tree of entries.
//!
//! Nearly every entry is only stepped over, and a unit's abbreviations are read again in each
//! window that has a new address in it. So they are kept flat, with their sizes worked out once,
//! and gimli parses only the attributes that are wanted.

use std::ops::Range;

use gimli::{
    AttributeSpecification, DwAt, DwForm, DwTag, Error, Reader as _, Result, UnitHeader,
    UnitOffset, constants as dw,
};

use super::reader::Reader;

/// Compilers write some thousands at the most.
const MAX_ATTRIBUTES: usize = 1 << 16;

pub(super) struct Abbreviations {
    /// In order of their codes.
    list: Vec<Abbreviation>,
    /// Each with its size, if that is fixed.
    attributes: Vec<(AttributeSpecification, Option<u8>)>,
}

pub(super) struct Abbreviation {
    code: u64,
    pub tag: DwTag,
    pub has_children: bool,
    /// It has addresses.
    pub has_code: bool,
    attributes: Range<usize>,
    /// Of all the attributes, if that is fixed.
    size: Option<u64>,
}

impl Abbreviations {
    pub(super) fn read(mut section: Reader<'_>, header: &UnitHeader<Reader<'_>>) -> Result<Self> {
        section.skip(header.debug_abbrev_offset().0)?;
        let (mut list, mut attributes) = (Vec::with_capacity(128), Vec::with_capacity(512));
        while !section.is_empty()
            && let code @ 1.. = section.read_uleb128()?
        {
            let tag = DwTag(section.read_uleb128_u16()?);
            let has_children = section.read_u8()? != 0;
            let (first, mut size, mut has_code) = (attributes.len(), Some(0), false);
            loop {
                if attributes.len() + list.len() > MAX_ATTRIBUTES {
                    return Err(Error::InvalidAbbreviationCode(code));
                }
                let (name, form) = (section.read_uleb128_u16()?, section.read_uleb128_u16()?);
                let (name @ DwAt(1..), form @ DwForm(1..)) = (DwAt(name), DwForm(form)) else {
                    break;
                };
                let constant = (form == dw::DW_FORM_implicit_const).then(|| section.read_sleb128());
                let attribute = AttributeSpecification::new(name, form, constant.transpose()?);
                let own_size = attribute.size(header).map(|size| size as u8);
                size = size.zip(own_size).map(|(sum, own)| sum + u64::from(own));
                has_code |= name == dw::DW_AT_low_pc || name == dw::DW_AT_ranges;
                attributes.push((attribute, own_size));
            }
            let attributes = first..attributes.len();
            list.push(Abbreviation { code, tag, has_children, has_code, attributes, size });
        }
        list.sort_unstable_by_key(|abbreviation| abbreviation.code);
        Ok(Self { list, attributes })
    }

    #[inline]
    fn get(&self, code: u64) -> Option<&Abbreviation> {
        // Codes nearly always count up from 1.
        self.list.get((code - 1) as usize).filter(|found| found.code == code).or_else(|| {
            self.list.binary_search_by_key(&code, |it| it.code).ok().map(|at| &self.list[at])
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
            return self.input.skip(size);
        }
        for &(attribute, size) in &self.abbreviations.attributes[entry.attributes.clone()] {
            match (size, attribute.form()) {
                (Some(size), _) => self.input.skip(size.into())?,
                (None, dw::DW_FORM_exprloc) => {
                    let size = self.input.read_uleb128()?;
                    self.input.skip(size)?;
                }
                (None, _) => drop(self.attribute(attribute)?),
            }
        }
        Ok(())
    }

    pub(super) fn read(
        &mut self,
        entry: &Abbreviation,
        mut visit: impl FnMut(gimli::Attribute<Reader<'a>>),
    ) -> Result<()> {
        let attributes = &self.abbreviations.attributes[entry.attributes.clone()];
        attributes.iter().try_for_each(|&(attribute, _)| self.attribute(attribute).map(&mut visit))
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

    fn attribute(
        &mut self,
        attribute: AttributeSpecification,
    ) -> Result<gimli::Attribute<Reader<'a>>> {
        let (encoding, unused) = (self.unit.encoding(), &self.unit.abbreviations);
        let mut parser = gimli::EntriesRaw::new(self.input, encoding, unused, UnitOffset(0));
        let parsed = parser.read_attribute(attribute)?;
        self.input.skip(parser.next_offset().0)?;
        Ok(parsed)
    }
}
