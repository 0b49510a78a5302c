//! The lock-free ring that carries records out of the signal handler and the allocator.

mod slots;

pub(crate) use slots::{Consumer, Producer, ring};

/// What `slots` is built from. The model check compiles the same file with loom's types.
mod sync {
    pub(super) use std::sync::Arc;
    pub(super) use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
}

#[cfg(test)]
mod model;
