//! System calls for signal handlers. They bypass the C library, so they leave `errno` alone and
//! never enter the loader to bind a symbol.

use std::arch::asm;

use libc::c_long;

/// Returns the call's result, or its error number negated. Safe in a signal handler.
///
/// # Safety
/// The arguments must be valid for that system call.
#[inline(always)]
pub(crate) unsafe fn raw(number: c_long, [a, b, c, d]: [usize; 4]) -> isize {
    let result: isize;
    // SAFETY: the kernel's calling convention; the caller answers for the arguments.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        asm!("syscall", inlateout("rax") number as isize => result,
            in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d,
            lateout("rcx") _, lateout("r11") _, options(nostack));
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        asm!("svc 0", in("x8") number, inlateout("x0") a => result,
            in("x1") b, in("x2") c, in("x3") d, options(nostack));
    }
    result
}
