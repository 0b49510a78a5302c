//! Direct-mapped caches of plain rules, shared by all threads. They run in the signal handler.
//!
//! A program has far fewer hot call sites than hot instructions. So callers have a cache of their own
//! in front of the general one, small enough to be prefetched whole.
//!
//! An entry is one word, so it cannot tear, and a hit costs one load:
//!
//! | bits | 63 to 26 | 25 to 20 | 19 to 14 | 13 to 3 | 1 | 0 |
//! |---|---|---|---|---|---|---|
//! | | address / 1024 + 1 | frame pointer | return address | reach / 8 | base | root |
//!
//! The entry's place supplies the address's low bits. What does not fit is not cached.

use std::mem::offset_of;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::rule::PlainRule;
use crate::image::RuntimeAddress;
use crate::os::prefetch::Hint;

/// The bits of an address that its place in the smaller cache supplies.
const PLACE_BITS: u32 = 10;
const RULE_BITS: u32 = 26;
const REACH_MASK: u32 = 0x3ff8;
const WORDS_MASK: u32 = 0x3f;
const CALLERS: usize = 1 << PLACE_BITS;
const ALL: usize = 4 * CALLERS;

#[repr(align(64))]
pub(crate) struct RuleCache {
    pub(super) callers: Entries<CALLERS>,
    pub(super) all: Entries<ALL>,
}

impl RuleCache {
    /// Allocates, so this one is not for the handler.
    pub(super) fn new() -> Box<Self> {
        Box::new(Self { callers: Entries::new(), all: Entries::new() })
    }

    /// Prefetches what a walk from `leaf` will want of the cache at `cache`.
    #[inline(always)]
    pub(crate) fn fetch(cache: Hint, leaf: RuntimeAddress) {
        let part = |offset| Hint(cache.0.wrapping_add(offset));
        part(offset_of!(Self, all) + leaf.0 as usize % ALL * size_of::<u64>()).fetch();
        part(offset_of!(Self, callers)).fetch_all(size_of::<Entries<CALLERS>>());
    }
}

pub(super) struct Entries<const COUNT: usize>([AtomicU64; COUNT]);

impl<const COUNT: usize> Entries<COUNT> {
    const fn new() -> Self {
        Self([const { AtomicU64::new(0) }; COUNT])
    }

    #[inline]
    fn entry(&self, address: RuntimeAddress) -> &AtomicU64 {
        &self.0[address.0 as usize % COUNT]
    }

    #[inline]
    pub(super) fn get(&self, address: RuntimeAddress) -> Option<PlainRule> {
        let entry = self.entry(address).load(Relaxed);
        if entry >> RULE_BITS != tag(address) {
            return None;
        }
        let bits = entry as u32;
        Some(PlainRule {
            is_root: bits & 1 != 0,
            is_from_frame_pointer: bits & 2 != 0,
            reach: bits & REACH_MASK,
            return_address: bits >> 14 & WORDS_MASK,
            frame_pointer: bits >> 20 & WORDS_MASK,
        })
    }

    #[inline]
    pub(super) fn put(&self, address: RuntimeAddress, rule: PlainRule) {
        let tag = tag(address);
        let PlainRule { is_root, is_from_frame_pointer, reach, return_address, frame_pointer } =
            rule;
        if tag >> (64 - RULE_BITS) == 0
            && reach & !REACH_MASK == 0
            && (return_address | frame_pointer) & !WORDS_MASK == 0
        {
            let flags = u32::from(is_from_frame_pointer) << 1 | u32::from(is_root);
            let bits = frame_pointer << 20 | return_address << 14 | reach | flags;
            self.entry(address).store(tag << RULE_BITS | u64::from(bits), Relaxed);
        }
    }
}

/// Never 0, which is that of an empty entry.
#[inline]
fn tag(address: RuntimeAddress) -> u64 {
    (address.0 >> PLACE_BITS).wrapping_add(1)
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn gives_back_what_was_put_at_that_address_or_nothing() {
        let (cache, mut truth, mut hits) = (Entries::<CALLERS>::new(), HashMap::new(), 0);
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200_000 {
            // Few distinct bits, at both ends of the word, so that addresses collide and recur.
            let address = RuntimeAddress(random.u64(..) & 0x0001_8000_0000_143f);
            let rule = *truth.entry(address).or_insert_with(|| PlainRule {
                is_root: random.bool(),
                is_from_frame_pointer: random.bool(),
                reach: random.u32(..0x900) * 8,
                return_address: random.u32(..0x48),
                frame_pointer: random.u32(..0x48),
            });
            if let Some(cached) = cache.get(address) {
                assert_eq!(cached, rule, "{address:x?}");
                hits += 1;
            }
            cache.put(address, rule);
        }
        assert!(hits > 1000, "{hits}");
    }
}
