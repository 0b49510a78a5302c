//! What is particular to x86_64. All of it runs in the signal handler.

use super::register::Register;

/// Registers have their DWARF numbers: rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8 to r15, and rip.
pub(super) const REGISTERS: usize = 17;
pub(super) const FP: Register = Register(6);
pub(super) const SP: Register = Register(7);
pub(super) const PC: Register = Register(16);
/// A call leaves its return address on the stack, not in a register.
pub(super) const LINK: Option<Register> = None;

/// The registers that a caller's rule may rest on, the frame pointer first. The loader's lazy
/// binding uses rbx, and assembly the others.
pub(super) const PRESERVED: [Register; 6] =
    [FP, Register(3), Register(12), Register(13), Register(14), Register(15)];

/// The other registers, as a mask. A call may change them, so a rule rests on one only if its author
/// knows that the callee does not: OpenSSL's AES-GCM keeps its frame in rax across its own calls.
pub(super) const TRUSTED_SCRATCH: u64 = 0b1111_0011_0111;

/// Bytes below the stack pointer that a signal leaves alone. An epilogue's rules point into them.
pub(super) const RED_ZONE: u64 = 128;

/// Code without frame pointers keeps anything in rbp, zero included, and C libraries are such code.
pub(super) const FRAME_CHAIN_REACHES_ROOT: bool = false;

pub(super) const VENDOR: gimli::Vendor = gimli::Vendor::Default;

/// `mov $15, %rax; syscall`
pub(super) const SIGNAL_RETURN: &[u8] = &[0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05];

/// From the stack pointer, once a handler has returned, to the interrupted `ucontext_t`.
pub(super) const SIGNAL_CONTEXT: u64 = 0;

/// The word of a `ucontext_t` at which its general registers begin.
pub(super) const CONTEXT_REGISTERS: usize = 5;

/// Where each register is among those.
pub(super) const CONTEXT_ORDER: [u8; REGISTERS] =
    [13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16];

/// Those that a walk may need, all at one instruction.
#[inline(always)]
pub(super) fn read_registers() -> [(Register, u64); 8] {
    let (pc, sp, fp, rbx, r12, r13, r14, r15);
    // SAFETY: it only copies registers to others that a call would change anyway.
    unsafe {
        std::arch::asm!(
            "lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp", "mov rsi, rbx",
            "mov r8, r12", "mov r9, r13", "mov r10, r14", "mov r11, r15",
            out("rax") pc, out("rcx") sp, out("rdx") fp, out("rsi") rbx,
            out("r8") r12, out("r9") r13, out("r10") r14, out("r11") r15,
        );
    }
    let [_, b, c, d, e, f] = PRESERVED;
    [(PC, pc), (SP, sp), (FP, fp), (b, rbx), (c, r12), (d, r13), (e, r14), (f, r15)]
}

#[inline]
pub(super) fn strip_signature(return_address: u64) -> u64 {
    return_address
}

/// `push rbp`, the `endbr64` before it, or `ret`.
#[inline]
pub(super) fn has_no_frame(instruction: u32) -> bool {
    matches!(instruction as u8, 0x55 | 0xc2 | 0xc3) || instruction == 0xfa1e_0ff3
}

/// `mov rbp, rsp`, in either encoding.
#[inline]
pub(super) fn sets_frame_pointer(instruction: u32) -> bool {
    matches!(instruction & 0xff_ffff, 0xe5_8948 | 0xec_8b48)
}
