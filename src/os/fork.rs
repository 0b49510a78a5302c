//! Living with a host that forks.
//!
//! The child has one thread, and every lock that another thread held stays held for good. So a fork
//! waits until the agent is out of the loader, and the child leaves the parent's agent untouched.

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use std::time::{Duration, Instant};

use super::task::ThreadId;

/// A fork from inside the loader would wait for a thread that waits for it.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

static FORKS_UNDER_WAY: AtomicU32 = AtomicU32::new(0);
static POSTPONEMENTS: AtomicU32 = AtomicU32::new(0);
static WATCHING: AtomicBool = AtomicBool::new(false);
static ANCESTORS: AtomicU32 = AtomicU32::new(0);

/// Starts to watch for forks. Later calls do nothing.
pub(crate) fn watch() {
    extern "C" fn before() {
        FORKS_UNDER_WAY.fetch_add(1, SeqCst);
        let began = Instant::now();
        while POSTPONEMENTS.load(SeqCst) != 0 && began.elapsed() < LONGEST_WAIT {
            std::thread::sleep(Duration::from_micros(50));
        }
    }
    extern "C" fn in_parent() {
        // The hooks may have been registered in the middle of this fork.
        let _ = FORKS_UNDER_WAY.fetch_update(SeqCst, SeqCst, |forks| forks.checked_sub(1));
    }
    extern "C" fn in_child() {
        FORKS_UNDER_WAY.store(0, SeqCst);
        POSTPONEMENTS.store(0, SeqCst);
        ANCESTORS.fetch_add(1, SeqCst);
    }

    if !WATCHING.swap(true, SeqCst) {
        // SAFETY: the hooks only use atomics and sleep, which is sound on both sides of a fork.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    }
}

/// A number that changes with each fork, once they are watched. Safe in the allocator.
pub(crate) fn count() -> Option<u32> {
    WATCHING.load(SeqCst).then(|| ANCESTORS.load(SeqCst))
}

/// A function to run in each forked child, before its `fork` returns.
pub(crate) struct ChildHook {
    hook: extern "C" fn(),
    is_registered: AtomicBool,
}

impl ChildHook {
    pub(crate) const fn new(hook: extern "C" fn()) -> Self {
        Self { hook, is_registered: AtomicBool::new(false) }
    }

    /// False if an earlier call has done it.
    pub(crate) fn register(&self) -> bool {
        let is_first = !self.is_registered.swap(true, SeqCst);
        if is_first {
            // SAFETY: the hook is a safe function, and the agent has pinned its library.
            unsafe { libc::pthread_atfork(None, None, Some(self.hook)) };
        }
        is_first
    }
}

/// Runs the brief `work`, which takes a lock that a child would need, while no fork happens.
pub(crate) fn postponed<T>(work: impl FnOnce() -> T) -> T {
    let began = Instant::now();
    loop {
        POSTPONEMENTS.fetch_add(1, SeqCst);
        // Forks that overlap without end must not starve us; the next one waits for `work`.
        if FORKS_UNDER_WAY.load(SeqCst) == 0 || began.elapsed() > 10 * LONGEST_WAIT {
            let result = work();
            POSTPONEMENTS.fetch_sub(1, SeqCst);
            return result;
        }
        POSTPONEMENTS.fetch_sub(1, SeqCst);
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// Tells a process from those that it was forked from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Incarnation {
    /// Catches a raw `clone`, which runs no hooks.
    pid: u32,
    /// Catches a child that has its parent's id, in a new namespace.
    ancestors: u32,
}

impl Incarnation {
    /// Safe in a signal handler.
    pub(crate) fn current() -> Self {
        Self { pid: ThreadId::main().0, ancestors: ANCESTORS.load(SeqCst) }
    }

    /// For an atomic. It is never 0.
    pub(crate) fn to_word(self) -> u64 {
        u64::from(self.ancestors) << 32 | u64::from(self.pid)
    }
}

/// A global that starts afresh in a forked child. The parent's value is leaked there, unread.
pub(crate) struct PerProcess<T>(AtomicPtr<(Incarnation, T)>, PhantomData<T>);

impl<T: Default> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()), PhantomData)
    }

    pub(crate) fn get(&self) -> &T {
        let process = Incarnation::current();
        loop {
            let seen = self.0.load(Acquire);
            // SAFETY: the pointer is null or comes from a box that is never freed.
            match unsafe { seen.as_ref() } {
                Some((owner, value)) if *owner == process => return value,
                _ => {}
            }
            let fresh = Box::into_raw(Box::new((process, T::default())));
            if self.0.compare_exchange(seen, fresh, AcqRel, Acquire).is_err() {
                // SAFETY: the box was never shared.
                drop(unsafe { Box::from_raw(fresh) });
            }
        }
    }
}
