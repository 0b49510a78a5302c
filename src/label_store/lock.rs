//! A mutex that cannot hang a forked child, for data of which there is too much to lock at a fork.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::Duration;

/// How many forks lie between this process and the first that used labels.
pub(super) static FORKS: AtomicU32 = AtomicU32::new(0);

pub(super) struct Lock<T> {
    value: Mutex<T>,
    forks: u32,
    is_abandoned: AtomicBool,
}

impl<T> Lock<T> {
    pub(super) fn new(value: T) -> Self {
        let forks = FORKS.load(Relaxed);
        Self { value: Mutex::new(value), forks, is_abandoned: AtomicBool::new(false) }
    }

    /// `None` if its holder seems to have been left behind by a fork, or has panicked.
    pub(super) fn lock(&self) -> Option<MutexGuard<'_, T>> {
        if self.forks == FORKS.load(Relaxed) {
            return self.value.lock().ok();
        }
        for _ in 0..1000 {
            match self.value.try_lock() {
                Err(TryLockError::WouldBlock) if !self.is_abandoned.load(Relaxed) => {}
                locked => return locked.ok(),
            }
            std::thread::sleep(Duration::from_micros(50));
        }
        self.is_abandoned.store(true, Relaxed);
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inherited_lock_is_given_up_only_if_it_stays_held() {
        let inherited = Lock { forks: u32::MAX, ..Lock::new(()) };
        std::mem::forget(inherited.lock().unwrap());
        assert!(inherited.lock().is_none());
    }
}
