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
    file.path().as_os_str().to_str().filter(|&path| path == "[vdso]")?;
    let start = function_start(file, address)?;
    let text = file.section(".text")?;
    let code = PagedSection::new(file, Some(text), reading);
    let jump_target = |entry: u64| {
        let offset = entry.checked_sub(text.address.0)?;
        let distance = match file.cpu() {
            Cpu::X86_64 => x86_64_jump(&code, offset)?,
            Cpu::Aarch64 => aarch64_jump(&code, offset)?,
            Cpu::Other => return None,
        };
        entry.checked_add_signed(distance)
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
    let function = EhFrame::new(&bytes, LittleEndian).fde_for_address(
        &bases,
        address.0,
        EhFrame::cie_from_offset,
    );
    Some(function.ok()?.initial_address())
}

fn x86_64_jump(code: &PagedSection<'_>, entry: u64) -> Option<i64> {
    let skipped = if code.array(entry) == Some(ENDBR64) { 4 } else { 0 };
    let at = entry + skipped;
    let from_jump = match code.array(at)? {
        [0xe9] => i64::from(i32::from_le_bytes(code.array(at + 1)?)) + 5,
        [0xeb] => i64::from(i8::from_le_bytes(code.array(at + 1)?)) + 2,
        _ => return None,
    };
    Some(from_jump + skipped as i64)
}

fn aarch64_jump(code: &PagedSection<'_>, entry: u64) -> Option<i64> {
    let skipped = if code.array(entry) == Some(BTI_C) { 4 } else { 0 };
    let branch = u32::from_le_bytes(code.array(entry + skipped)?);
    (branch >> 26 == 0b101).then(|| i64::from((branch << 6) as i32 >> 4) + skipped as i64)
}
