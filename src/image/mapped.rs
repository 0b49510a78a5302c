//! Reads a loaded image's file through the loader's mapping of it, when no path leads there.
//!
//! A mapping outlives `chroot`, `setuid`, the file's name and every descriptor, but the loader does
//! not map the symbol table. Since Linux 5.13 a mapping can be duplicated, and the duplicate grown
//! over the whole file. This is the last resort of [`LoadedImage::open`](super::LoadedImage::open).
//!
//! Each page is probed before it is read, and let go afterwards so that it does not count as the
//! host's memory. Only a truncation between the probe and the read can raise SIGBUS, and truncating
//! a loaded image kills its process in any case.

use std::ffi::c_void;
use std::ptr;

use crate::os::probe;

/// Images of over 16 GiB are read only in part.
const MAX_BYTES: usize = 16 << 30;

#[derive(Debug)]
pub(super) struct Mapped {
    start: usize,
    len: usize,
}

impl Mapped {
    /// Duplicates the page at `address`, and allocates nothing.
    ///
    /// # Safety
    /// The page must map the start of a file, stay mapped during the call, and never have been
    /// written to: the kernel moves it to the duplicate, and reads the original from the file again.
    pub(super) unsafe fn duplicate(address: u64) -> Option<Self> {
        // SAFETY: the caller's promise. `msync` does nothing to a private mapping, but refuses a
        // locked one, which `mremap` would unlock.
        unsafe {
            let (page, len) = (address as *mut c_void, libc::sysconf(libc::_SC_PAGESIZE) as usize);
            if libc::msync(page, len, libc::MS_INVALIDATE) != 0 {
                return None;
            }
            const MREMAP_DONTUNMAP: libc::c_int = 4;
            let flags = libc::MREMAP_MAYMOVE | MREMAP_DONTUNMAP;
            let start = libc::syscall(libc::SYS_mremap, page, len, len, flags, 0_usize);
            (start != -1).then(|| Self { start: start as usize, len })
        }
    }

    /// Nothing says how long the file is, so this doubles until the last page lies beyond its end.
    pub(super) fn grow(mut self) -> Option<Self> {
        while self.len < MAX_BYTES && probe::is_readable((self.start + self.len - 1) as u64) {
            let (start, flags) = (self.start as *mut c_void, libc::MREMAP_MAYMOVE);
            // SAFETY: the mapping is ours, and nothing points into it.
            let moved = unsafe { libc::mremap(start, self.len, 2 * self.len, flags) };
            if moved == libc::MAP_FAILED {
                return None;
            }
            (self.start, self.len) = (moved as usize, 2 * self.len);
        }
        Some(self)
    }

    /// At least the size of the file.
    pub(super) fn size(&self) -> u64 {
        self.len as u64
    }

    /// `None` if the bytes do not lie within the file.
    pub(super) fn read_into(&self, offset: u64, out: &mut [u8]) -> Option<()> {
        offset.checked_add(out.len() as u64).filter(|&end| end <= self.size())?;
        let first = self.start as u64 + offset;
        let pages = probe::page_of(first)..first + out.len() as u64;
        pages.step_by(probe::PAGE as usize).all(probe::is_readable).then_some(())?;
        // SAFETY: the bytes lie in our mapping, and were readable just now. It holds only the file's
        // pages, so it loses nothing by letting them go.
        unsafe {
            ptr::copy_nonoverlapping(first as *const u8, out.as_mut_ptr(), out.len());
            libc::madvise(self.start as *mut c_void, self.len, libc::MADV_DONTNEED);
        }
        Some(())
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing points into it.
        unsafe { libc::munmap(self.start as *mut c_void, self.len) };
    }
}
