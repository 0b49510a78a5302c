//! Where the things are that a capture uses, so that a handler can ask the CPU for them all at once.
//!
//! Reached through each other they would be a dozen cache misses in a row. The addresses are only ever
//! prefetched, so one that is out of date costs time and nothing else.

use std::iter;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::image::RuntimeAddress;
use crate::os::prefetch::Hint;
use crate::unwind::RuleCache;

/// The rule cache, and then single lines. Unused places repeat the first, as null would cost a page walk.
const COUNT: usize = 9;

pub(super) struct Hints([AtomicUsize; COUNT]);

impl Hints {
    pub(super) const fn new() -> Self {
        Self([const { AtomicUsize::new(0) }; COUNT])
    }

    pub(super) fn set(&self, rules: Hint, lines: impl IntoIterator<Item = Hint>) {
        let hints = [rules].into_iter().chain(lines).chain(iter::repeat(rules));
        self.0.iter().zip(hints).for_each(|(place, hint)| place.store(hint.0, Relaxed));
    }

    /// For a sample at `leaf`. Safe in the signal handler.
    #[inline(always)]
    pub(super) fn fetch(&self, leaf: RuntimeAddress) {
        let mut index = 1;
        while index < COUNT {
            Hint(self.0[index].load(Relaxed)).fetch();
            index += 1;
        }
        RuleCache::fetch(Hint(self.0[0].load(Relaxed)), leaf);
    }
}
