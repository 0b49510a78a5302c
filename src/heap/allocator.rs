//! The wrapper. An unsampled call costs one check, and then jumps to the inner allocator.

use std::alloc::{GlobalAlloc, Layout};

#[cfg(not(sampling))]
pub(super) use super::unsupported as platform;
#[cfg(sampling)]
pub(super) use crate::sources::heap as platform;
use platform::{detach, is_due, may_be_sampled, release, sample};

/// A global allocator that hands every call to `A`, and samples them for heap profiles.
///
/// Blocks are exactly those of `A`: nothing is added to them, and their layout does not change.
/// Sampling takes no lock and allocates nothing.
#[derive(Debug, Default)]
pub struct Allocator<A>(A);

impl<A> Allocator<A> {
    /// Wraps `inner`.
    pub const fn new(inner: A) -> Self {
        Self(inner)
    }

    /// The wrapped allocator.
    pub const fn inner(&self) -> &A {
        &self.0
    }
}

// SAFETY: each method passes its arguments to the same method of `A`, once, and returns the result.
// The sampling never touches a block and never unwinds.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Allocator<A> {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { if is_due(layout.size()) { self.alloc_due(layout) } else { self.0.alloc(layout) } }
    }

    #[inline(always)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe {
            match is_due(layout.size()) {
                true => self.alloc_zeroed_due(layout),
                false => self.0.alloc_zeroed(layout),
            }
        }
    }

    #[inline(always)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe {
            match may_be_sampled(block) {
                true => self.dealloc_watched(block, layout),
                false => self.0.dealloc(block, layout),
            }
        }
    }

    /// Counts as a free of the old block and an allocation of the whole new one.
    #[inline(always)]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        let is_due = is_due(new_size);
        // SAFETY: the caller's promise.
        unsafe {
            match is_due || may_be_sampled(block) {
                true => self.realloc_watched(block, layout, new_size, is_due),
                false => self.0.realloc(block, layout, new_size),
            }
        }
    }
}

/// The slow paths, with the contracts of the methods above. Each is exactly one frame, which
/// `sample` leaves out of the stack together with its own.
///
/// A block leaves the table before `A` gets it back, since another thread may be given the same
/// address at once.
impl<A: GlobalAlloc> Allocator<A> {
    #[cold]
    #[inline(never)]
    unsafe fn alloc_due(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        let block = unsafe { self.0.alloc(layout) };
        sample(block, layout.size());
        block
    }

    #[cold]
    #[inline(never)]
    unsafe fn alloc_zeroed_due(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        let block = unsafe { self.0.alloc_zeroed(layout) };
        sample(block, layout.size());
        block
    }

    #[cold]
    #[inline(never)]
    unsafe fn dealloc_watched(&self, block: *mut u8, layout: Layout) {
        if let Some(entry) = detach(block) {
            release(entry);
        }
        // SAFETY: the caller's promise.
        unsafe { self.0.dealloc(block, layout) }
    }

    #[cold]
    #[inline(never)]
    unsafe fn realloc_watched(
        &self,
        block: *mut u8,
        layout: Layout,
        new_size: usize,
        is_due: bool,
    ) -> *mut u8 {
        let entry = detach(block);
        // SAFETY: the caller's promise.
        let new_block = unsafe { self.0.realloc(block, layout, new_size) };
        match entry {
            // A failure leaves the old block in use.
            Some(entry) if new_block.is_null() => entry.restore(),
            Some(entry) => release(entry),
            None => {}
        }
        if is_due {
            sample(new_block, new_size);
        }
        new_block
    }
}
