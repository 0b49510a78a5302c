//! Where the things are that a sample uses, so that the handler can ask for them all at once.
//!
//! Reached through each other they would be a dozen cache misses in a row. The addresses are only ever
//! prefetched, so one that is out of date costs time and nothing else.

use std::iter;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::image::RuntimeAddress;
use crate::os::prefetch::Hint;
use crate::unwind::RuleCache;

/// The rule cache, and then single lines. A spare one would cost a search for an unmapped page.
const COUNT: usize = 14;
static HINTS: [AtomicUsize; COUNT] = [const { AtomicUsize::new(0) }; COUNT];

pub(super) fn set(rules: Hint, lines: impl IntoIterator<Item = Hint>) {
    for (place, hint) in
        HINTS.iter().zip([rules].into_iter().chain(lines).chain(iter::repeat(rules)))
    {
        place.store(hint.0, Relaxed);
    }
}

/// For a sample at `leaf`. Safe in the signal handler.
#[inline(always)]
pub(super) fn fetch(leaf: RuntimeAddress) {
    let mut index = 1;
    while index < HINTS.len() {
        Hint(HINTS[index].load(Relaxed)).fetch();
        index += 1;
    }
    RuleCache::fetch(Hint(HINTS[0].load(Relaxed)), leaf);
}
