//! Asks the CPU for memory ahead of its use. Safe in a signal handler.
//!
//! By the time of a sample the host has pushed all that the last one used out of the CPU's caches.
//! Each miss then takes as long as a whole warm walk, unless they are waited for together.

use std::arch::asm;

const LINE: usize = 64;

/// Some bytes that are about to be used. Nothing is read, so the address may be stale or wrong.
#[derive(Clone, Copy)]
pub(crate) struct Hint(pub usize);

impl Hint {
    #[inline(always)]
    pub(crate) fn of<T: ?Sized>(value: &T) -> Self {
        Self(std::ptr::from_ref(value).addr())
    }

    #[inline(always)]
    pub(crate) fn fetch(self) {
        // SAFETY: a prefetch never faults, and changes nothing that a program can see.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!("prefetcht0 [{}]", in(reg) self.0, options(nomem, nostack, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            asm!("prfm pldl1keep, [{}]", in(reg) self.0, options(nomem, nostack, preserves_flags));
        }
    }

    /// Also takes the lines from the other CPUs that have read them.
    #[inline(always)]
    pub(crate) fn fetch_to_write(self, bytes: usize) {
        let mut offset = 0;
        while offset < bytes {
            let line = self.0.wrapping_add(offset);
            // SAFETY: as in `fetch`. An x86_64 CPU without this instruction skips it.
            unsafe {
                #[cfg(target_arch = "x86_64")]
                asm!("prefetchw [{}]", in(reg) line, options(nomem, nostack, preserves_flags));
                #[cfg(target_arch = "aarch64")]
                asm!("prfm pstl1keep, [{}]", in(reg) line, options(nomem, nostack, preserves_flags));
            }
            offset += LINE;
        }
    }

    /// Whole groups of four lines, since the loop would otherwise cost more than the requests.
    #[inline(always)]
    pub(crate) fn fetch_all(self, bytes: usize) {
        let mut offset = 0;
        while offset < bytes {
            let group = self.0.wrapping_add(offset);
            Self(group).fetch();
            Self(group.wrapping_add(LINE)).fetch();
            Self(group.wrapping_add(2 * LINE)).fetch();
            Self(group.wrapping_add(3 * LINE)).fetch();
            offset += 4 * LINE;
        }
    }
}
