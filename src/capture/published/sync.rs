//! What `cell` is built from. The model check compiles the same file with loom's types.

pub(super) use std::sync::atomic::{AtomicPtr, AtomicUsize};

/// Enough that each counter is nearly always zero, even with a few readers preempted.
pub(super) const SHARDS: usize = 16;
