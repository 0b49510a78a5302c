//! A compilation unit, and the few attributes of its entries that matter here.

use std::cell::RefCell;
use std::hash::Hash;
use std::rc::Rc;

use foldhash::HashMap;
use gimli::{
    AttributeValue, DebugInfoOffset, DebugRngListsBase, DebugStrOffsetsBase, EndianSlice,
    LittleEndian, Reader as _, Result, Section as _, UnitHeader, UnitOffset, UnitType,
    constants as dw,
};

use super::entries::{Abbreviation, Abbreviations, Entries};
use super::reader::Reader;

pub(super) type Value<'a> = AttributeValue<Reader<'a>>;
type Recent<K, T> = RefCell<HashMap<K, Rc<T>>>;

/// Entries refer to other units, mostly to the same few.
const MAX_OPEN_UNITS: usize = 64;
/// The commonest attributes that are of no use here are not even parsed.
const UNUSED: [gimli::DwAt; 5] = [
    dw::DW_AT_call_column,
    dw::DW_AT_decl_file,
    dw::DW_AT_type,
    dw::DW_AT_inline,
    dw::DW_AT_frame_base,
];

/// The units of one file, of which the latest stay open.
pub(super) struct Units<'a> {
    pub dwarf: gimli::Dwarf<Reader<'a>>,
    /// Where every unit starts, in order.
    pub starts: &'a [u64],
    /// The units that `dwz` moved to a shared file.
    pub supplement: Option<&'a Units<'a>>,
    open: Recent<u64, Unit<'a>>,
    abbreviations: Recent<(u64, gimli::Encoding), Abbreviations>,
}

pub(super) struct Unit<'a> {
    pub raw: gimli::Unit<Reader<'a>>,
    pub root: Attributes<'a>,
    abbreviations: Rc<Abbreviations>,
}

impl<'a> Unit<'a> {
    pub(super) fn entries(&self, start: UnitOffset<u64>) -> Result<Entries<'_, 'a>> {
        Entries::new(&self.raw, &self.abbreviations, start)
    }
}

/// Where the units of `dwarf` start, up to the first whose header is damaged.
pub(super) fn unit_starts<'a>(
    dwarf: &gimli::Dwarf<Reader<'a>>,
) -> impl Iterator<Item = u64> + use<'a> {
    dwarf.units().map_while(|header| Some(header.ok()?.offset().0))
}

impl<'a> Units<'a> {
    pub(super) fn new(dwarf: gimli::Dwarf<Reader<'a>>, starts: &'a [u64]) -> Self {
        let (open, abbreviations) = Default::default();
        Self { dwarf, starts, supplement: None, open, abbreviations }
    }

    /// The unit that holds an entry, and the entry's place in it.
    pub(super) fn holding(
        &self,
        entry: DebugInfoOffset<u64>,
    ) -> Option<(Rc<Unit<'a>>, UnitOffset<u64>)> {
        let start =
            *self.starts[..self.starts.partition_point(|&start| start <= entry.0)].last()?;
        let unit = cached(&self.open, start, || self.parse(start, None)).ok()?;
        Some((unit, UnitOffset(entry.0 - start)))
    }

    /// Unlike `gimli::Unit::new` this leaves the line table alone, which takes most of the time.
    /// `known` are the unit's [`abbreviation_bytes`](Self::abbreviation_bytes), if they have been kept.
    pub(super) fn parse(&self, start: u64, known: Option<&[u8]>) -> Result<Unit<'a>> {
        let header = self.dwarf.unit_header(DebugInfoOffset(start))?;
        let (encoding, file_type) = (header.encoding(), self.dwarf.file_type);
        let read = || match known {
            Some(bytes) => Abbreviations::read(EndianSlice::new(bytes, LittleEndian), &header),
            None => Abbreviations::read(self.abbreviations_onwards(&header)?, &header),
        };
        let key = (header.debug_abbrev_offset().0, encoding);
        let abbreviations = cached(&self.abbreviations, key, read)?;
        let mut raw = gimli::Unit {
            name: None,
            comp_dir: None,
            low_pc: 0,
            str_offsets_base: DebugStrOffsetsBase::default_for_encoding_and_file(
                encoding, file_type,
            ),
            addr_base: gimli::DebugAddrBase(0),
            loclists_base: gimli::DebugLocListsBase(0),
            rnglists_base: DebugRngListsBase::default_for_encoding_and_file(encoding, file_type),
            line_program: None,
            dwo_id: None,
            header,
            abbreviations: Default::default(),
        };
        let root =
            Attributes::of_next(&mut Entries::new(&raw, &abbreviations, raw.root_offset())?)?;
        raw.str_offsets_base = root.strings.unwrap_or(raw.str_offsets_base);
        raw.addr_base = root.addresses.unwrap_or(raw.addr_base);
        raw.rnglists_base = root.range_lists.unwrap_or(raw.rnglists_base);
        raw.dwo_id = match raw.type_() {
            UnitType::Skeleton(id) | UnitType::SplitCompilation(id) => Some(id),
            _ => root.split_id,
        };
        if let Some(low) = root.low {
            raw.low_pc = self.dwarf.attr_address(&raw, low)?.unwrap_or(0);
        }
        Ok(Unit { raw, root, abbreviations })
    }

    /// A third of the size of what they parse to.
    pub(super) fn abbreviation_bytes(&self, unit: &Unit<'a>) -> Result<Box<[u8]>> {
        let bytes =
            self.abbreviations_onwards(&unit.raw.header)?.split(unit.abbreviations.length)?;
        Ok(bytes.to_slice()?.into())
    }

    fn abbreviations_onwards(&self, header: &UnitHeader<Reader<'a>>) -> Result<Reader<'a>> {
        let mut section = *self.dwarf.debug_abbrev.reader();
        section.skip(header.debug_abbrev_offset().0).map(|()| section)
    }

    pub(super) fn text(&self, unit: &Unit<'a>, value: Value<'a>) -> Option<String> {
        match value {
            Value::DebugStrRefSup(offset) => self.supplement?.dwarf.string(offset),
            _ => self.dwarf.attr_string(&unit.raw, value),
        }
        .ok()?
        .text()
    }
}

fn cached<K: Eq + Hash, T>(
    cache: &Recent<K, T>,
    key: K,
    make: impl FnOnce() -> Result<T>,
) -> Result<Rc<T>> {
    if let Some(known) = cache.borrow().get(&key) {
        return Ok(known.clone());
    }
    let made = Rc::new(make()?);
    let mut cache = cache.borrow_mut();
    if cache.len() == MAX_OPEN_UNITS {
        cache.clear();
    }
    cache.insert(key, made.clone());
    Ok(made)
}

#[derive(Default)]
pub(super) struct Attributes<'a> {
    pub low: Option<Value<'a>>,
    pub high: Option<Value<'a>>,
    pub ranges: Option<Value<'a>>,
    pub name: Option<Value<'a>>,
    pub linkage_name: Option<Value<'a>>,
    /// The entry that says what this one leaves out.
    pub origin: Option<Value<'a>>,
    pub decl_line: u32,
    pub call_file: Option<u32>,
    pub call_line: u32,

    // Only the root entry of a unit has these.
    pub folder: Option<Value<'a>>,
    pub lines: Option<gimli::DebugLineOffset<u64>>,
    pub split_name: Option<Value<'a>>,
    split_id: Option<gimli::DwoId>,
    strings: Option<DebugStrOffsetsBase<u64>>,
    addresses: Option<gimli::DebugAddrBase<u64>>,
    range_lists: Option<DebugRngListsBase<u64>>,
}

impl<'a> Attributes<'a> {
    pub(super) fn of_next(entries: &mut Entries<'_, 'a>) -> Result<Self> {
        let abbreviation = entries.next()?.ok_or(gimli::Error::MissingUnitDie)?;
        Self::read(entries, abbreviation)
    }

    pub(super) fn read(entries: &mut Entries<'_, 'a>, abbreviation: &Abbreviation) -> Result<Self> {
        let mut all = Self::default();
        let wanted = |name| !UNUSED.contains(&name);
        entries.read(abbreviation, wanted, |attribute| {
            let number = || attribute.udata_value().and_then(|number| number.try_into().ok());
            let value = || Some(attribute.value());
            match attribute.name() {
                dw::DW_AT_low_pc => all.low = value(),
                dw::DW_AT_high_pc => all.high = value(),
                dw::DW_AT_ranges => all.ranges = value(),
                dw::DW_AT_name => all.name = value(),
                dw::DW_AT_linkage_name | dw::DW_AT_MIPS_linkage_name => all.linkage_name = value(),
                dw::DW_AT_abstract_origin | dw::DW_AT_specification => all.origin = value(),
                dw::DW_AT_decl_line => all.decl_line = number().unwrap_or(0),
                dw::DW_AT_call_file => all.call_file = number(),
                dw::DW_AT_call_line => all.call_line = number().unwrap_or(0),
                dw::DW_AT_comp_dir => all.folder = value(),
                dw::DW_AT_dwo_name | dw::DW_AT_GNU_dwo_name => all.split_name = value(),
                _ => match attribute.value() {
                    Value::DebugLineRef(offset) => all.lines = Some(offset),
                    Value::DwoId(id) => all.split_id = Some(id),
                    Value::DebugStrOffsetsBase(base) => all.strings = Some(base),
                    Value::DebugAddrBase(base) => all.addresses = Some(base),
                    Value::DebugRngListsBase(base) => all.range_lists = Some(base),
                    _ => {}
                },
            }
        })?;
        Ok(all)
    }
}
