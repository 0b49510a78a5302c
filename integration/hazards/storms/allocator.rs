//! An allocator that counts its live bytes, and can abort when a signal handler enters it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

pub static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);
/// The agent's handlers run on the alternate stack, which Rust gives every thread.
pub static ABORTS_ON_ALTERNATE_STACK: AtomicBool = AtomicBool::new(false);

struct Watchful;

#[global_allocator]
static ALLOCATOR: Watchful = Watchful;

fn watch() {
    if ABORTS_ON_ALTERNATE_STACK.load(Relaxed) && crate::system::is_on_alternate_stack() {
        std::process::abort();
    }
}

// SAFETY: the system allocator does all the work.
unsafe impl GlobalAlloc for Watchful {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        watch();
        LIVE_BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        watch();
        LIVE_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}
