//! A value that signal handlers and the allocator read while one thread replaces it.

mod cell;
mod sync;

use std::time::{Duration, Instant};

pub(crate) use cell::{Published, Publisher};

use crossbeam::utils::CachePadded;
use sync::{AtomicPtr, AtomicUsize, SHARDS};

impl<T> Published<T> {
    pub(crate) const fn empty() -> Self {
        Self {
            current: AtomicPtr::new(std::ptr::null_mut()),
            readers: [const { CachePadded::new(AtomicUsize::new(0)) }; SHARDS],
            owns: std::marker::PhantomData,
        }
    }
}

impl<T: Send + Sync> Publisher<'_, T> {
    /// Publishes nothing, and waits for the readers to finish.
    pub(crate) fn withdraw(&mut self) {
        /// A reader takes microseconds, unless its thread is stopped. Then its value is leaked.
        const PATIENCE: Duration = Duration::from_secs(1);
        self.publish(None);
        let began = Instant::now();
        while !self.collect() && began.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_micros(100));
        }
    }
}

#[cfg(test)]
mod model;
