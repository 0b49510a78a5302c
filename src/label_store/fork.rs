//! Keeps labels working in a forked child, those that were prepared before the fork included.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::registry::{self, AllLocks};
use super::{current, slots};

thread_local! {
    /// The forking thread holds all the registry's locks, so that the child finds none of them held.
    static LOCKS: Cell<ManuallyDrop<Option<AllLocks>>> =
        const { Cell::new(ManuallyDrop::new(None)) };
}

/// Starts to watch for forks. Later calls do nothing.
#[inline]
pub(super) fn watch() {
    extern "C" fn before() {
        LOCKS.set(ManuallyDrop::new(Some(registry::lock_all())));
    }
    extern "C" fn unlock() {
        drop(ManuallyDrop::into_inner(LOCKS.take()));
    }
    extern "C" fn in_child() {
        unlock();
        registry::READERS.0.store(0, Relaxed);
        slots::release_all();
        current::own::after_fork();
    }

    static WATCHING: AtomicBool = AtomicBool::new(false);
    if !WATCHING.load(Relaxed) && !WATCHING.swap(true, Relaxed) {
        // SAFETY: the hooks run on the forking thread, and touch only what that thread has locked.
        unsafe { libc::pthread_atfork(Some(before), Some(unlock), Some(in_child)) };
    }
}
