//! Asks the kernel whether memory can be read, so that nothing has to catch a fault.
//!
//! `rt_sigprocmask` copies its set in before it looks at `how`. With a `how` that does not exist it
//! changes nothing, and fails with `EFAULT` or `EINVAL` according to the address. Unlike
//! `process_vm_readv`, no seccomp filter that lets threads start can deny it.

use std::ptr;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use super::syscall;

/// The smallest page of any supported system: one probe answers for this many aligned bytes.
pub(crate) const PAGE: u64 = 4096;

/// The start of the page that holds `address`. Safe in a signal handler.
#[inline(always)]
pub(crate) fn page_of(address: u64) -> u64 {
    address & !(PAGE - 1)
}

/// Whether the page that holds `address` can be read right now. Safe in a signal handler.
#[inline(always)]
pub(crate) fn is_readable(address: u64) -> bool {
    const NO_SUCH_HOW: usize = i32::MAX as usize;
    const KERNEL_SET_BYTES: usize = 8;
    let arguments = [NO_SUCH_HOW, page_of(address) as usize, 0, KERNEL_SET_BYTES];
    // SAFETY: the kernel checks the address, and writes nothing.
    unsafe { syscall::raw(libc::SYS_rt_sigprocmask, arguments) == -(libc::EINVAL as isize) }
}

/// Whether [`is_readable`] tells the truth here. An emulated kernel may check `how` first. Safe in
/// the allocator, and after the first call in a signal handler.
#[inline(always)]
pub(crate) fn works() -> bool {
    const UNKNOWN: u8 = 2;
    static ANSWER: AtomicU8 = AtomicU8::new(UNKNOWN);
    if ANSWER.load(Relaxed) == UNKNOWN {
        ANSWER.store(try_it().into(), Relaxed);
    }
    ANSWER.load(Relaxed) == 1
}

#[cold]
fn try_it() -> bool {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: a fresh mapping at an address of the kernel's choice, which only the probe looks at.
    unsafe {
        let closed = libc::mmap(ptr::null_mut(), PAGE as usize, libc::PROT_NONE, flags, -1, 0);
        if closed == libc::MAP_FAILED {
            return false;
        }
        let works = !is_readable(closed as u64) && is_readable(&raw const flags as u64);
        libc::munmap(closed, PAGE as usize);
        works
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_readable_from_unreadable() {
        assert!(works());
        for nowhere in [0, 8, PAGE, 1 << 62, u64::MAX] {
            assert!(!is_readable(nowhere), "{nowhere:#x}");
        }
    }
}
