//! An allocator that counts its calls and live bytes, and can abort when a signal handler enters it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use pilotlight::heap;

pub static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
pub static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);
/// The agent's handlers run on the alternate stack, which Rust gives every thread.
pub static ABORTS_ON_ALTERNATE_STACK: AtomicBool = AtomicBool::new(false);
/// Heap profiles are off unless a scenario sets this before it starts the agent.
pub static IS_SAMPLED: AtomicBool = AtomicBool::new(false);
static SAMPLED: heap::Allocator<System> = heap::Allocator::new(System);

struct Watchful;

#[global_allocator]
static ALLOCATOR: Watchful = Watchful;

thread_local!(static IS_ENTERED: Cell<bool> = const { Cell::new(false) });

/// Whether this thread is in the allocator.
pub fn is_entered() -> bool {
    IS_ENTERED.get()
}

struct Entered;

impl Drop for Entered {
    fn drop(&mut self) {
        IS_ENTERED.set(false);
    }
}

fn watch() -> Entered {
    if ABORTS_ON_ALTERNATE_STACK.load(Relaxed) && crate::system::is_on_alternate_stack() {
        std::process::abort();
    }
    IS_ENTERED.set(true);
    // The flag is read by a signal handler, which the compiler does not know.
    black_box(Entered)
}

// SAFETY: the system allocator does all the work, and the wrapper hands out its blocks unchanged.
unsafe impl GlobalAlloc for Watchful {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let _entered = watch();
        ALLOCATIONS.fetch_add(1, Relaxed);
        LIVE_BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe {
            if IS_SAMPLED.load(Relaxed) { SAMPLED.alloc(layout) } else { System.alloc(layout) }
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let _entered = watch();
        LIVE_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe {
            match IS_SAMPLED.load(Relaxed) {
                true => SAMPLED.dealloc(block, layout),
                false => System.dealloc(block, layout),
            }
        }
    }
}
