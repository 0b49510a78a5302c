//! Interned label sets, and the one that each thread has in force, with its request and its poll.
//!
//! `labels` puts sets in force. The sources read them, with [`stamp`] on the sampled thread and
//! [`SampleLabels::of_thread`] from another.
//!
//! The registry owns every set, and frees one when nothing else refers to it and no thread's slot is
//! being read. A sample shares only the set's text, and keeps that alive by itself.

#![cfg_attr(not(all(feature = "tracing", feature = "opentelemetry_0_33")), allow(dead_code))]

pub(crate) mod current;
mod lock;
#[cfg(test)]
mod model;
mod pairs;
mod raw;
mod registry;
mod requests;
mod routes;
#[cfg(sampling)]
mod sampled;
mod shown;
#[cfg_attr(not(sampling), path = "no_slots.rs")]
mod slots;
mod span;
mod stack;
#[cfg(all(test, sampling))]
mod tests;
mod work;

pub(crate) use raw::{Link, Nested, RawLabels};
pub(crate) use requests::{OpenRequest, RequestId};
#[cfg(sampling)]
pub(crate) use sampled::{STAMP_WORDS, SampleLabels, Stamp, hints, poll_of, poll_of_thread, stamp};
#[cfg(sampling)]
pub(crate) use slots::hint_for;
#[cfg(feature = "tracing")]
pub(crate) use span::Span;
pub(crate) use span::Visit;
#[cfg(sampling)]
pub(crate) use {
    requests::{MOST_REQUESTS, Overseer, Speed},
    routes::{CLASSES, FIRST_CLASS, RouteId, class_of},
    work::PollNumber,
};

/// What `shown` is built from. The model check compiles the same file with loom's types.
mod sync {
    pub(super) use std::sync::Arc;
    pub(super) use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, fence};
}
