//! A slot for each thread that uses labels, where samplers find them by the thread's id.
//!
//! Samplers cannot use thread-locals: in a shared library the first use of one can allocate, and
//! another thread's is freed when that thread ends. Slots form a hash table with chains, and are
//! never freed: when its thread ends, a slot waits for another.

use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use super::raw::RawLabels;
use super::registry::Set;
use super::shown::Shown;
use super::work::Work;
use crate::os::prefetch::Hint;
use crate::os::task::ThreadId;

/// Thread ids are mostly consecutive, so up to about this many threads a chain is one slot long.
const CHAINS: usize = 512;
const NOBODY: u32 = 0;

/// The first slot of each chain.
static SLOTS: [Slot; CHAINS] = [const { Slot::new() }; CHAINS];
/// Takes the writes of threads that have released theirs. Nobody reads it.
pub(super) static DISCARD: Slot = Slot::new();

/// Two cache lines, since CPUs fetch them in pairs and neighbours are written at every poll.
#[repr(align(128))]
pub(super) struct Slot {
    owner: AtomicU32,
    pub shown: Shown<Set>,
    pub work: Work,
    /// Null, or a leaked box.
    next: AtomicPtr<Slot>,
}

impl Slot {
    const fn new() -> Self {
        let link = [const { AtomicU64::new(0) }; 3];
        Self {
            owner: AtomicU32::new(NOBODY),
            shown: Shown { set: AtomicPtr::new(ptr::null_mut()), link },
            work: Work::new(),
            next: AtomicPtr::new(ptr::null_mut()),
        }
    }

    #[inline(always)]
    fn first_for(thread: ThreadId) -> &'static Self {
        &SLOTS[thread.0 as usize % CHAINS]
    }

    #[inline(always)]
    fn next(&self) -> Option<&'static Self> {
        // SAFETY: the pointer is null or comes from a box that is never freed.
        unsafe { self.next.load(Acquire).as_ref() }
    }

    /// Safe in a signal handler.
    #[inline(always)]
    pub(super) fn of(thread: ThreadId) -> Option<&'static Self> {
        let mut slot = Self::first_for(thread);
        while slot.owner.load(Acquire) != thread.0 {
            slot = slot.next()?;
        }
        Some(slot)
    }

    pub(super) fn claim_own() -> &'static Self {
        Self::claim(ThreadId::current())
    }

    fn claim(thread: ThreadId) -> &'static Self {
        // A thread that ended without running its destructors may have left one under this id.
        if let Some(left) = Self::of(thread) {
            left.release();
        }
        let mut slot = Self::first_for(thread);
        while slot.owner.compare_exchange(NOBODY, thread.0, AcqRel, Relaxed).is_err() {
            if slot.next().is_none() {
                // If another thread adds one first, ours goes further down the chain.
                let new = Box::into_raw(Box::new(Self::new()));
                let mut last = slot;
                while last.next.compare_exchange(ptr::null_mut(), new, AcqRel, Relaxed).is_err() {
                    last = last.next().unwrap_or(last);
                }
            }
            slot = slot.next().unwrap_or(slot);
        }
        slot
    }

    /// Shows the set of `labels` and, unless it is known to be the same as before, the link.
    ///
    /// # Safety
    /// The caller must be the slot's only writer, and hold the set until the slot shows another.
    #[inline(always)]
    pub(super) unsafe fn show(&self, labels: &RawLabels, with_link: bool) {
        // SAFETY: the caller's promise, and every set is the registry's.
        unsafe { self.shown.write_set(labels.set.as_ref()) };
        if with_link {
            self.shown.write_link(labels.link.0);
        }
    }

    pub(super) fn release(&self) {
        // SAFETY: no set is shown.
        unsafe { self.show(&RawLabels::NONE, true) };
        self.work.clear();
        self.owner.store(NOBODY, Release);
    }
}

/// For a forked child, where the other threads are gone and this one has a new id.
pub(super) fn release_all() {
    let all = SLOTS.iter().flat_map(|first| std::iter::successors(Some(first), |slot| slot.next()));
    all.filter(|slot| slot.owner.load(Relaxed) != NOBODY).for_each(Slot::release);
}

/// The place that a stamp of `thread` reads first. Safe in a signal handler.
#[inline(always)]
pub(crate) fn hint_for(thread: ThreadId) -> Hint {
    Hint::of(Slot::first_for(thread))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_whose_ids_collide_have_a_slot_each_and_pass_them_on() {
        // Beyond the kernel's largest id.
        let [a, b, c] = [1, 2, 3].map(|n| ThreadId((1 << 23) + n * CHAINS as u32));
        let spans = || [a, b, c].map(|id| Slot::of(id).map(|slot| slot.shown.read_link()[0]));
        let slots = [a, b].map(Slot::claim);
        slots[0].shown.write_link([1; 3]);
        slots[1].shown.write_link([2; 3]);
        assert_eq!(spans(), [Some(1), Some(2), None]);
        slots[0].release();
        Slot::claim(c);
        assert_eq!(spans(), [None, Some(2), Some(0)]);
    }
}
