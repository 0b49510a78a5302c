//! A value that signal handlers read while one thread replaces it.

mod cell;

pub(crate) use cell::{Published, Publisher};

use crossbeam::utils::CachePadded;
use sync::{AtomicPtr, AtomicUsize, SHARDS};

/// What `cell` is built from. The model check compiles the same file with loom's types.
mod sync {
    pub(super) use std::sync::atomic::{AtomicPtr, AtomicUsize};
    /// Enough that each counter is nearly always zero, even with a few readers preempted.
    pub(super) const SHARDS: usize = 16;
}

impl<T> Published<T> {
    pub(crate) const fn empty() -> Self {
        Self {
            current: AtomicPtr::new(std::ptr::null_mut()),
            readers: [const { CachePadded::new(AtomicUsize::new(0)) }; SHARDS],
            owns: std::marker::PhantomData,
        }
    }
}

#[cfg(test)]
mod model;
