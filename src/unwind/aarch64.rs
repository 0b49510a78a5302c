//! What is particular to aarch64. All of it runs in the signal handler.

use super::register::Register;

/// Registers have their DWARF numbers: x0 to x30, sp, and pc.
pub(super) const REGISTERS: usize = 33;
pub(super) const FP: Register = Register(29);
pub(super) const SP: Register = Register(31);
pub(super) const PC: Register = Register(32);
/// Where a call leaves its return address.
pub(super) const LINK: Option<Register> = Some(Register(30));

/// The registers that a caller's rule may rest on, the frame pointer first.
pub(super) const PRESERVED: [Register; 1] = [FP];

/// Other registers that are taken to survive a call, as a mask.
pub(super) const TRUSTED_SCRATCH: u64 = 0;

/// Bytes below the stack pointer that a signal leaves alone.
pub(super) const RED_ZONE: u64 = 0;

/// The ABI has every caller keep a frame record, and a thread's first one holds zero.
pub(super) const FRAME_CHAIN_REACHES_ROOT: bool = true;

pub(super) const VENDOR: gimli::Vendor = gimli::Vendor::AArch64;

/// `mov x8, #139; svc #0`
pub(super) const SIGNAL_RETURN: &[u8] = &[0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4];

/// From the stack pointer, once a handler has returned, to the interrupted `ucontext_t`.
pub(super) const SIGNAL_CONTEXT: u64 = 128;

/// The word of a `ucontext_t` at which its general registers begin.
pub(super) const CONTEXT_REGISTERS: usize = 23;

/// Where each register is among those.
pub(super) const CONTEXT_ORDER: [u8; REGISTERS] = [
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25,
    26, 27, 28, 29, 30, 31, 32,
];

/// Those that a walk may need, all at one instruction.
#[inline(always)]
pub(super) fn read_registers() -> [(Register, u64); 4] {
    let (pc, sp, fp, link);
    // SAFETY: it only copies registers to others that a call would change anyway.
    unsafe {
        std::arch::asm!(
            "adr x9, .", "mov x10, sp", "mov x11, x29", "mov x12, x30",
            out("x9") pc, out("x10") sp, out("x11") fp, out("x12") link,
        );
    }
    [(PC, pc), (SP, sp), (FP, fp), (Register(30), link)]
}

/// Removes a pointer-authentication code, whose width depends on the kernel's configuration.
#[inline]
pub(super) fn strip_signature(mut return_address: u64) -> u64 {
    // SAFETY: `xpaclri` changes only x30, and is a no-op on a CPU without authentication.
    unsafe {
        std::arch::asm!("hint #7", inout("x30") return_address, options(pure, nomem, nostack));
    }
    return_address
}

/// `stp x29, x30, [sp, -16]!` or `ret`, or what signs, checks or marks a function beside those.
#[inline]
pub(super) fn has_no_frame(instruction: u32) -> bool {
    matches!(instruction, 0xa9bf_7bfd | 0xd65f_03c0 | 0xd65f_0bff | 0xd65f_0fff | 0xd503_245f)
        || instruction & !0xe0 == 0xd503_231f
}

/// `mov x29, sp`
#[inline]
pub(super) fn sets_frame_pointer(instruction: u32) -> bool {
    instruction == 0x9100_03fd
}
