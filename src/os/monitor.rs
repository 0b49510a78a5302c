//! State that threads share and wait on: a mutex with its condition variable.
//!
//! Both are the standard library's, which need no thread-local and no global table, so they work in
//! an `atexit` hook. A panic does not poison them: they guard counters and queues, which stay usable.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

/// Locks even after a panic.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Default)]
pub(crate) struct Monitor<T> {
    state: Mutex<T>,
    changed: Condvar,
}

impl<T> Monitor<T> {
    pub(crate) fn new(state: T) -> Self {
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    /// For reading, and for changes that nobody waits for.
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        lock(&self.state)
    }

    /// Changes the state, and wakes all who wait.
    pub(crate) fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(&mut self.lock());
        self.changed.notify_all();
        result
    }

    /// Returns once the state `is_ready`, or at the deadline.
    pub(crate) fn wait(
        &self,
        deadline: Option<Instant>,
        is_ready: impl Fn(&T) -> bool,
    ) -> MutexGuard<'_, T> {
        let (state, waits) = (self.lock(), |state: &mut T| !is_ready(state));
        let Some(deadline) = deadline else {
            return self.changed.wait_while(state, waits).unwrap_or_else(PoisonError::into_inner);
        };
        let left = deadline.saturating_duration_since(Instant::now());
        let woken = self.changed.wait_timeout_while(state, left, waits);
        woken.unwrap_or_else(PoisonError::into_inner).0
    }
}
