//! The `pilotlight` command. It lives in the library's `cli` module, to share its private parts.
//!
//! Here is only its bound on memory. Inputs have limits of their own, but what a command builds from
//! them depends on its options too, so the allocator keeps the count that decides.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{Write, stderr};
use std::process::{ExitCode, exit};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// The rest of 1 GiB is for code, stacks and the gaps between blocks.
const MOST_BYTES: usize = 896 << 20;
/// What the system's allocator adds to a block, at most.
const BLOCK_OVERHEAD: usize = 24;
const REFUSAL: &[u8] = b"error: too large: more than the limit of 1 GiB of memory; choose less \
    with --since or --label, or fewer keys for --sort and --split\n";

struct Bounded {
    bytes: AtomicUsize,
    is_exiting: AtomicBool,
}

#[global_allocator]
static ALLOCATOR: Bounded =
    Bounded { bytes: AtomicUsize::new(0), is_exiting: AtomicBool::new(false) };

impl Bounded {
    /// Ends the process past the bound: a failed allocation would abort it without a word of why.
    fn take(&self, bytes: usize) {
        let total = self.bytes.fetch_add(bytes, Relaxed).saturating_add(bytes);
        if total > MOST_BYTES && !self.is_exiting.swap(true, Relaxed) {
            let _ = stderr().write_all(REFUSAL);
            exit(2);
        }
    }
}

// SAFETY: every call is passed on to `System` unchanged, and counting never unwinds.
unsafe impl GlobalAlloc for Bounded {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.take(layout.size() + BLOCK_OVERHEAD);
        // SAFETY: the caller's contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        self.take(layout.size() + BLOCK_OVERHEAD);
        // SAFETY: as above.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        match size.checked_sub(layout.size()) {
            Some(growth) => self.take(growth),
            None => _ = self.bytes.fetch_sub(layout.size() - size, Relaxed),
        }
        // SAFETY: as above.
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        self.bytes.fetch_sub(layout.size() + BLOCK_OVERHEAD, Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

fn main() -> ExitCode {
    pilotlight::cli_main()
}
