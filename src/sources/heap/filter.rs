//! Tells nearly every free, in one load, that its block was not sampled.
//!
//! It counts the sampled blocks by some bits of their address. They are not hashed, so neighbouring
//! blocks share a cache line here, and the pages that were never written take no memory.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

/// With a gigabyte in use at the default interval, one free in 250 is looked into in vain.
const COUNTERS: usize = 1 << 19;
/// Allocators align most blocks to 16 bytes.
const IGNORED_BITS: u32 = 4;
/// Huge blocks can all share a counter. One that has got here stays, since its count is not known.
const STUCK: u8 = u8::MAX;

/// A block's owner adds and removes it, and is ordered after the last by whatever passed it on.
pub(super) struct Filter([AtomicU8; COUNTERS]);

impl Filter {
    pub(super) const fn new() -> Self {
        Self([const { AtomicU8::new(0) }; COUNTERS])
    }

    #[inline(always)]
    fn counter(&self, address: usize) -> &AtomicU8 {
        &self.0[(address >> IGNORED_BITS) % COUNTERS]
    }

    #[inline(always)]
    pub(super) fn may_hold(&self, address: usize) -> bool {
        self.counter(address).load(Relaxed) != 0
    }

    pub(super) fn add(&self, address: usize) {
        let _ = self.counter(address).fetch_update(Relaxed, Relaxed, |count| count.checked_add(1));
    }

    pub(super) fn remove(&self, address: usize) {
        let less = |count: u8| count.checked_sub(1).filter(|_| count != STUCK);
        let _ = self.counter(address).fetch_update(Relaxed, Relaxed, less);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holds_a_block_however_many_share_its_counter() {
        static FILTER: Filter = Filter::new();
        for (first, blocks) in [(16, 254), (32, 255), (48, 1000)] {
            let address = |n: usize| first + ((n * COUNTERS) << IGNORED_BITS);
            (0..blocks).for_each(|n| FILTER.add(address(n)));
            for n in 0..blocks {
                assert!(FILTER.may_hold(address(n)));
                FILTER.remove(address(n));
            }
            assert_eq!(FILTER.may_hold(first), blocks >= usize::from(STUCK));
        }
        assert!(!FILTER.may_hold(64));
    }
}
