//! The sampled blocks that are still in use: a hash table of fixed size, without locks.
//!
//! The allocator enters and removes blocks, and the agent scans them.

mod buckets;
#[cfg(test)]
mod model;
mod parts;
#[cfg(test)]
mod tests;

pub(super) use buckets::{BlockId, Detached, Fate, Table};

use buckets::Slot;
use parts::{AtomicU32, AtomicU64, AtomicUsize, Filter, SLOTS_PER_BUCKET};

impl<const BUCKETS: usize> Table<BUCKETS> {
    /// Here, since loom's types cannot be made in a constant.
    pub(super) const fn new() -> Self {
        #[allow(clippy::declare_interior_mutable_const, reason = "each use is to be a new slot")]
        const UNUSED: Slot = Slot {
            address: AtomicUsize::new(0),
            state: AtomicU32::new(0),
            objects: AtomicU32::new(0),
            bytes: AtomicU64::new(0),
        };
        Self {
            filter: Filter::new(),
            buckets: [const { AtomicU64::new(0) }; BUCKETS],
            slots: [const { [UNUSED; BUCKETS] }; SLOTS_PER_BUCKET],
        }
    }
}
