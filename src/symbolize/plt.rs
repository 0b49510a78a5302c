//! Names for the stubs through which an image calls into others.
//!
//! Stubs have no symbols, and each linker lays them out in its own way. But every stub jumps
//! through a slot of the global offset table, and the relocation of that slot names the callee.

use object::LittleEndian as LE;
use object::elf::Rela64;

use super::table::SymbolTable;
use crate::image::{Cpu, ElfAddress, ElfFile, PagedSection, Reading, Section};

const SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];

/// The landing pads that start a function where indirect branches are guarded.
pub(super) const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
pub(super) const BTI_C: [u8; 4] = [0x5f, 0x24, 0x03, 0xd5];

/// How a stub refers to its relocation.
enum Target {
    Slot(u64),
    /// The half of a stub that asks the loader to bind a symbol has only an index in `.rela.plt`.
    Relocation(u32),
}

pub(super) fn stub_name(
    file: &ElfFile,
    address: ElfAddress,
    symbol_at: impl Fn(ElfAddress) -> Option<String>,
    reading: &Reading,
) -> Option<String> {
    let section = SECTIONS.iter().filter_map(|name| file.section(name)).find(|section| {
        address.0.checked_sub(section.address.0).is_some_and(|offset| offset < section.size)
    })?;
    let stubs = PagedSection::new(file, Some(section), reading);
    let offset = address.0 - section.address.0;
    let target = match file.cpu {
        Cpu::X86_64 => x86_64_target(&stubs, section, offset)?,
        Cpu::Aarch64 => aarch64_target(&stubs, section, offset)?,
        Cpu::Other => return None,
    };
    let table = |name| PagedSection::new(file, file.section(name), reading);
    let relocation: Rela64<LE> = match target {
        Target::Relocation(index) => table(".rela.plt").entry(index.into())?,
        Target::Slot(slot) => [".rela.plt", ".rela.dyn"].into_iter().find_map(|name| {
            table(name).entries().find(|found: &Rela64<LE>| found.r_offset.get(LE) == slot)
        })?,
    };
    let callee = match relocation.r_sym(LE, false) {
        // An indirect function of the same image picks the callee.
        0 => symbol_at(ElfAddress(relocation.r_addend.get(LE) as u64)),
        number => SymbolTable::new(file, ".dynsym", reading).name_of(number),
    };
    Some(callee? + "@plt")
}

fn x86_64_target(stubs: &PagedSection<'_>, section: &Section, offset: u64) -> Option<Target> {
    // Stubs that are never bound lazily can be a lone jump, padded to 8 bytes.
    let is_short =
        section.entry_size == 8 || matches!(stubs.array(0)?, [0xff, 0x25, _, _, _, _, 0x66, 0x90]);
    let size = if is_short { 8 } else { 16 };
    let start = offset - offset % size;
    let stub = &mut [0; 16][..size as usize];
    stubs.copy(start, stub)?;
    let body = stub.strip_prefix(&ENDBR64).unwrap_or(stub);
    let body = body.strip_prefix(&[0xf2]).unwrap_or(body); // `bnd`
    match *body {
        // jmp *slot(%rip)
        [0xff, 0x25, a, b, c, d, ref rest @ ..] => {
            let next = section.address.0.wrapping_add(start + size - rest.len() as u64);
            Some(Target::Slot(next.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into())))
        }
        // push $index, or mold's mov $index, %r11d
        [0x68, a, b, c, d, ..] | [0x41, 0xbb, a, b, c, d, ..] => {
            Some(Target::Relocation(u32::from_le_bytes([a, b, c, d])))
        }
        _ => None,
    }
}

/// A stub is `adrp x16, page; ldr x17, [x16, offset]` and up to three more instructions, maybe
/// after a `bti c`.
fn aarch64_target(stubs: &PagedSection<'_>, section: &Section, offset: u64) -> Option<Target> {
    let word = |offset| stubs.array(offset).map(u32::from_le_bytes);
    let here = offset & !3;
    let from = if stubs.array(here)? == BTI_C { here + 4 } else { here };
    let start = (0..6)
        .map_while(|back| from.checked_sub(4 * back))
        .find(|&at| word(at).is_some_and(|word| word & 0x9f00_001f == 0x9000_0010))?;
    let (adrp, ldr) =
        (word(start)?, word(start + 4).filter(|ldr| ldr & 0xffc0_03ff == 0xf940_0211)?);
    let pages = (adrp >> 5 & 0x7_ffff) << 2 | adrp >> 29 & 3;
    let distance = i64::from((pages << 11) as i32) << 1;
    let page = (section.address.0.wrapping_add(start) & !0xfff).wrapping_add_signed(distance);
    Some(Target::Slot(page.wrapping_add(u64::from(ldr >> 10 & 0xfff) * 8)))
}
