//! Names for the code behind the vDSO's entry points.
//!
//! The vDSO has dynamic symbols only. In many kernels `clock_gettime` is a single jump to a local
//! function, which does all the work and has no symbol.

use gimli::{BaseAddresses, EhFrame, LittleEndian, UnwindSection};

use super::plt::{BTI_C, ENDBR64};
use super::table::SymbolTable;
use crate::image::{Cpu, ElfAddress, ElfFile, PagedSection, Reading};

/// The entry point that does nothing but jump to the function that holds `address`.
pub(super) fn entry_point(
    file: &ElfFile,
    address: ElfAddress,
    reading: &Reading,
) -> Option<String> {
    // Elsewhere such a jump is a tail call, and its target another function.
    file.path.as_os_str().to_str().filter(|&path| path == "[vdso]")?;
    let start = function_start(file, address)?;
    let text = file.section(".text")?;
    let code = PagedSection::new(file, Some(text), reading);
    let jump_target = |entry: u64| {
        let mut at = entry.checked_sub(text.address.0)?;
        if matches!(code.array(at), Some(ENDBR64 | BTI_C)) {
            at += 4;
        }
        (text.address.0.checked_add(at)?).checked_add_signed(jump_distance(file.cpu, &code, at)?)
    };
    let table = SymbolTable::new(file, ".dynsym", reading);
    let entries = table.functions().filter(|&(entry, _)| jump_target(entry) == Some(start));
    entries.map(|(_, name)| name).min_by_key(String::len)
}

/// The unwind tables know where every function starts, named or not.
fn function_start(file: &ElfFile, address: ElfAddress) -> Option<u64> {
    let section = file.section(".eh_frame")?;
    let bytes = file.read(section.offset, section.size).ok()?;
    let bases = BaseAddresses::default().set_eh_frame(section.address.0);
    let frames = EhFrame::new(&bytes, LittleEndian);
    let function = frames.fde_for_address(&bases, address.0, EhFrame::cie_from_offset).ok()?;
    Some(function.initial_address())
}

/// How far the instruction `at` jumps, if it is a plain jump.
fn jump_distance(cpu: Cpu, code: &PagedSection<'_>, at: u64) -> Option<i64> {
    match (cpu, code.array(at)?) {
        (Cpu::X86_64, [0xe9]) => Some(i64::from(i32::from_le_bytes(code.array(at + 1)?)) + 5),
        (Cpu::X86_64, [0xeb]) => Some(i64::from(i8::from_le_bytes(code.array(at + 1)?)) + 2),
        (Cpu::Aarch64, _) => {
            let branch = u32::from_le_bytes(code.array(at)?);
            (branch >> 26 == 0b101).then(|| i64::from((branch << 6) as i32 >> 4))
        }
        _ => None,
    }
}
