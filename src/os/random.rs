//! Random numbers that differ between processes, forked ones too. They are not for secrets, and
//! not for a signal handler.

use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

fn bits() -> u64 {
    // A forked child inherits the hasher's keys, and in a new namespace may have its parent's pid.
    RandomState::new().hash_one((std::process::id(), SystemTime::now()))
}

/// A number in `0.0..1.0`.
pub(crate) fn fraction() -> f64 {
    (bits() >> 11) as f64 / (1_u64 << 53) as f64
}

/// Tells this process from every other, which its pid does not: each container has a pid 1.
#[cfg(sampling)]
pub(crate) fn process_id() -> u64 {
    static ID: super::fork::PerProcess<std::sync::OnceLock<u64>> = super::fork::PerProcess::new();
    *ID.get().get_or_init(bits)
}
