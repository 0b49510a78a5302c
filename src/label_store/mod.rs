//! Interned label sets, and the one that each thread has in force.
//!
//! `labels` puts sets in force. The sources read them, with [`stamp`] on the sampled thread and
//! [`SampleLabels::of_thread`] from another.
//!
//! The registry owns every set, and frees one when nothing else refers to it and no thread's slot is
//! being read. A sample shares only the set's text, and keeps that alive by itself.

pub(crate) mod current;
#[cfg(sampling)]
mod fork;
mod pairs;
mod raw;
mod registry;
#[cfg(sampling)]
mod sampled;
mod shown;
#[cfg(sampling)]
mod slots;
#[cfg(all(test, sampling))]
mod tests;

pub(crate) use raw::{Link, RawLabels};
#[cfg(sampling)]
pub(crate) use sampled::{STAMP_WORDS, SampleLabels, Stamp, hints, stamp};
#[cfg(sampling)]
pub(crate) use slots::hint_for;

/// What `shown` is built from. The model check compiles the same file with loom's types.
mod sync {
    pub(super) use std::sync::Arc;
    pub(super) use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, fence};
}

/// Makes the store usable in forked children. Call it before making a set or putting one in force.
#[inline]
pub(crate) fn watch_forks() {
    #[cfg(sampling)]
    fork::watch();
}
