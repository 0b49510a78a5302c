//! What `buckets` is built from. The model check compiles the same file with loom's types.

pub(super) use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

pub(super) use crate::sources::heap::filter::Filter;
pub(super) use crate::tally::Weight;

pub(super) const SLOTS_PER_BUCKET: usize = 7;
