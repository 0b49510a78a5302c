//! Files and lines, from a unit's line program.
//!
//! The program is run here rather than by gimli, which cannot resume one from a saved state. With
//! a checkpoint every so often, an address costs the same in a unit of any size.

use std::cell::OnceCell;
use std::ops::Range;

use gimli::{LineEncoding, LineProgramHeader, Reader as _, Section as _, constants as dw};

use super::reader::Reader;
use super::unit::{Unit, Units};
use crate::image::{ElfAddress, ImageError, Result};
use crate::symbolize::span::{CodeOffset, CodeRange, SpanList, SpanMap};

/// A hundred rows or so.
const BYTES_BETWEEN_CHECKPOINTS: u64 = 512;

/// The state of a program just after it has made a row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Checkpoint {
    position: u32,
    address: CodeOffset,
    place: FileLine,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FileLine {
    /// An index into the unit's table of files.
    pub file: u32,
    pub line: u32,
}

/// What it takes to run a unit's program. The rest of its header is the long table of files.
#[derive(Clone)]
pub(super) struct Program {
    encoding: LineEncoding,
    opcode_base: u8,
    /// Both in `.debug_line`.
    operand_counts: Range<u64>,
    instructions: Range<u64>,
}

pub(super) struct LineTable<'u, 'a> {
    units: &'u Units<'a>,
    unit: &'u Unit<'a>,
    pub program: Program,
    header: OnceCell<Option<LineProgramHeader<Reader<'a>>>>,
}

fn read_header<'a>(
    units: &Units<'a>,
    unit: &Unit<'a>,
) -> Result<Option<LineProgramHeader<Reader<'a>>>> {
    let read = |offset| units.dwarf.debug_line.program(offset, unit.raw.address_size(), None, None);
    Ok(unit.root.lines.map(read).transpose()?.map(|program| program.header().clone()))
}

impl<'u, 'a> LineTable<'u, 'a> {
    /// `known` is the unit's program, if it has been kept.
    pub(super) fn of(
        units: &'u Units<'a>,
        unit: &'u Unit<'a>,
        known: Option<Program>,
    ) -> Result<Option<Self>> {
        if let Some(program) = known {
            return Ok(Some(Self { units, unit, program, header: OnceCell::new() }));
        }
        Ok(read_header(units, unit)?.map(|header| {
            let program = Program {
                encoding: header.line_encoding(),
                opcode_base: header.opcode_base(),
                operand_counts: header.standard_opcode_lengths().range(),
                instructions: header.raw_program_buf().range(),
            };
            Self { units, unit, program, header: Some(header).into() }
        }))
    }

    pub(super) fn checkpoints(
        &self,
        code: CodeRange,
        max_bytes: u64,
    ) -> Result<SpanMap<Checkpoint>> {
        let mut checkpoints = SpanList::new(max_bytes);
        let mut machine = self.machine();
        let length = machine.input.len();
        // The last checkpoint, while the sequence is one that the linker kept.
        let mut last: Option<Checkpoint> = None;
        let mut starts_sequence = true;
        while let Some(row) = machine.next_row()? {
            let position = length - machine.input.len();
            let is_due = last.is_some_and(|last| {
                row.is_end || position - u64::from(last.position) >= BYTES_BETWEEN_CHECKPOINTS
            });
            if let Some(last) = last.filter(|_| is_due)
                && let Some(span) = code.span(code.address(last.address).0, row.address)
            {
                checkpoints.push(span, last)?;
            }
            if is_due || starts_sequence {
                let position = u32::try_from(position).map_err(|_| ImageError::TooLarge)?;
                let address = code.offset(ElfAddress(row.address)).filter(|_| !row.is_end);
                last = address.map(|address| Checkpoint { position, address, place: row.place });
            }
            starts_sequence = row.is_end;
        }
        Ok(checkpoints.finish())
    }

    pub(super) fn place(
        &self,
        code: CodeRange,
        checkpoints: &SpanMap<Checkpoint>,
        address: CodeOffset,
    ) -> Result<Option<FileLine>> {
        let Some(checkpoint) = checkpoints.get(address) else { return Ok(None) };
        let mut machine = self.machine();
        machine.input.skip(checkpoint.position.into())?;
        machine.row.address = code.address(checkpoint.address).0;
        machine.row.place = checkpoint.place;
        let (address, mut place) = (code.address(address).0, checkpoint.place);
        while let Some(row) =
            machine.next_row()?.filter(|row| row.address <= address && !row.is_end)
        {
            place = row.place;
        }
        Ok(Some(place))
    }

    /// The path of a file, as whole as the debug info allows.
    pub(super) fn path(&self, file: u32) -> Option<String> {
        let header =
            self.header.get_or_init(|| read_header(self.units, self.unit).ok()?).as_ref()?;
        let text = |value| self.units.text(self.unit, value);
        let file = header.file(file.into())?;
        let mut path = text(file.path_name())?;
        // Folder 0 is the unit's own.
        let folder = file.directory(header).filter(|_| file.directory_index() != 0);
        for folder in [folder, self.unit.root.folder].into_iter().flatten() {
            if !path.starts_with('/')
                && let Some(folder) = text(folder).filter(|folder| !folder.is_empty())
            {
                path = format!("{}/{path}", folder.trim_end_matches('/'));
            }
        }
        Some(path)
    }

    fn machine(&self) -> Machine<'_> {
        let input = self.units.dwarf.debug_line.reader().part(&self.program.instructions);
        Machine { input, program: &self.program, row: Row::FIRST }
    }
}

#[derive(Clone, Copy)]
struct Row {
    address: u64,
    place: FileLine,
    /// The row is one past the end of a sequence of instructions.
    is_end: bool,
}

impl Row {
    const FIRST: Self = Self { address: 0, place: FileLine { file: 1, line: 1 }, is_end: false };
}

/// The state machine of DWARF 5, section 6.2, with only the registers that a profile shows.
struct Machine<'a> {
    input: Reader<'a>,
    program: &'a Program,
    row: Row,
}

impl Machine<'_> {
    fn next_row(&mut self) -> gimli::Result<Option<Row>> {
        // gimli refuses a header in which this is 0.
        let LineEncoding { line_range, line_base, .. } = self.program.encoding;
        let opcode_base = self.program.opcode_base;
        while !self.input.is_empty() {
            let opcode = self.input.read_u8()?;
            if let Some(special) = opcode.checked_sub(opcode_base) {
                self.advance((special / line_range).into());
                self.advance_line(i64::from(line_base) + i64::from(special % line_range));
                return Ok(Some(self.row));
            }
            match dw::DwLns(opcode) {
                dw::DwLns(0) => {
                    let length = self.input.read_uleb128()?;
                    let mut operands = self.input.split(length)?;
                    match dw::DwLne(operands.read_u8()?) {
                        dw::DW_LNE_end_sequence => {
                            let last = std::mem::replace(&mut self.row, Row::FIRST);
                            return Ok(Some(Row { is_end: true, ..last }));
                        }
                        dw::DW_LNE_set_address => self.row.address = operands.read_u64()?,
                        _ => {}
                    }
                }
                dw::DW_LNS_copy => return Ok(Some(self.row)),
                dw::DW_LNS_advance_pc => self.input.read_uleb128().map(|by| self.advance(by))?,
                dw::DW_LNS_advance_line => {
                    self.input.read_sleb128().map(|by| self.advance_line(by))?
                }
                dw::DW_LNS_set_file => self.row.place.file = self.input.read_uleb128_u32()?,
                dw::DW_LNS_set_column => self.input.read_uleb128().map(drop)?,
                dw::DW_LNS_negate_stmt => {}
                dw::DW_LNS_const_add_pc => self.advance(((255 - opcode_base) / line_range).into()),
                dw::DW_LNS_fixed_advance_pc => {
                    self.row.address =
                        self.row.address.saturating_add(self.input.read_u16()?.into());
                }
                _ => {
                    let mut counts = self.input.part(&self.program.operand_counts);
                    counts.skip((opcode - 1).into())?;
                    (0..counts.read_u8()?).try_for_each(|_| self.input.skip_leb128())?;
                }
            }
        }
        Ok(None)
    }

    fn advance(&mut self, instructions: u64) {
        let bytes =
            instructions.saturating_mul(self.program.encoding.minimum_instruction_length.into());
        self.row.address = self.row.address.saturating_add(bytes);
    }

    fn advance_line(&mut self, lines: i64) {
        self.row.place.line = self.row.place.line.wrapping_add(lines as u32);
    }
}
