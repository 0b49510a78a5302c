//! How a thread shows its set to readers that can take no lock, and when a set may be freed.
//!
//! 1. A [`Shown`] has one writer at a time, who holds an `Arc` of the set for as long as it is shown.
//! 2. A reader counts itself in [`Readers`] before it loads the pointer, and out after its last use.
//! 3. The registry holds an `Arc` of every set. Once that [`is_unused`], nothing shows the set, so only
//!    a reader that is already counted can have it. It is freed when [`Readers::are_none`] after that.

use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::sync::{Arc, AtomicPtr, AtomicU64, AtomicUsize, fence};

/// A set, and the ids of a span and its trace.
pub(super) struct Shown<T> {
    pub set: AtomicPtr<T>,
    /// The span's id, which is zero while the two halves of the trace's are being written.
    pub link: [AtomicU64; 3],
}

impl<T> Shown<T> {
    /// # Safety
    /// Rules 1 and 3 must hold for `set`.
    #[inline(always)]
    pub(super) unsafe fn write_set(&self, set: Option<&Arc<T>>) {
        self.set.store(set.map_or(ptr::null(), Arc::as_ptr).cast_mut(), Release);
    }

    #[inline(always)]
    pub(super) fn write_link(&self, [span, high, low]: [u64; 3]) {
        self.link[0].store(0, Relaxed);
        if span != 0 {
            self.link[1].store(high, Release);
            self.link[2].store(low, Release);
            self.link[0].store(span, Release);
        }
    }

    /// Lends the set, if there is one, to `read`. Safe in a signal handler.
    #[inline(always)]
    pub(super) fn read_set<R>(&self, readers: &Readers, read: impl FnOnce(&T) -> R) -> Option<R> {
        if self.set.load(Relaxed).is_null() {
            return None;
        }
        readers.0.fetch_add(1, Acquire);
        // SAFETY: by rule 3 the set is not freed while we are counted.
        let result = unsafe { self.set.load(Acquire).as_ref() }.map(read);
        readers.0.fetch_sub(1, Release);
        result
    }

    /// All zero if there is no link, or it is being changed. Safe in a signal handler.
    #[inline(always)]
    pub(super) fn read_link(&self) -> [u64; 3] {
        let span = self.link[0].load(Acquire);
        let link = [span, self.link[1].load(Acquire), self.link[2].load(Acquire)];
        if span != 0 && self.link[0].load(Relaxed) == span { link } else { [0; 3] }
    }
}

/// How many are reading any thread's set right now.
pub(super) struct Readers(pub AtomicUsize);

impl Readers {
    pub(super) fn are_none(&self) -> bool {
        // A write, so that a reader who comes later sees all that we have seen.
        self.0.fetch_add(0, AcqRel) == 0
    }
}

/// Whether `set` is the last reference. The caller must keep others from being made meanwhile.
pub(super) fn is_unused<T>(set: &Arc<T>) -> bool {
    let is_last = Arc::strong_count(set) == 1;
    // Pairs with the last user's drop, which came after it had stopped showing the set.
    fence(Acquire);
    is_last
}
