//! A direct-mapped cache of plain rules, shared by all threads. It runs in the signal handler.
//!
//! An entry is one word, so it cannot tear, and a hit costs one load:
//!
//! | bits | 63 to 28 | 27 to 21 | 20 to 14 | 13 to 3 | 1 to 0 |
//! |---|---|---|---|---|---|
//! | | address / 4096 | frame pointer | return address | reach / 8 | kind, or 0 if empty |
//!
//! The entry's place supplies the address's low 12 bits. What does not fit is not cached.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::rule::{PlainKind, PlainRule};
use crate::image::RuntimeAddress;

const PLACE_BITS: u32 = 12;
const RULE_BITS: u32 = 28;
const REACH_MASK: u32 = 0x3ff8;
const ENTRIES: usize = 1 << PLACE_BITS;

pub(super) struct RuleCache(Box<[AtomicU64; ENTRIES]>);

impl RuleCache {
    /// Allocates, so this one is not for the handler.
    pub(super) fn new() -> Self {
        Self(Box::new([const { AtomicU64::new(0) }; ENTRIES]))
    }

    #[inline]
    fn entry(&self, address: RuntimeAddress) -> &AtomicU64 {
        &self.0[address.0 as usize % ENTRIES]
    }

    #[inline]
    pub(super) fn get(&self, address: RuntimeAddress) -> Option<PlainRule> {
        let entry = self.entry(address).load(Relaxed);
        if entry >> RULE_BITS != address.0 >> PLACE_BITS {
            return None;
        }
        let bits = entry as u32;
        let kind = match bits & 3 {
            0 => return None,
            1 => PlainKind::FromStackPointer,
            2 => PlainKind::FromFramePointer,
            _ => PlainKind::Root,
        };
        let (reach, return_address, frame_pointer) =
            (bits & REACH_MASK, bits >> 14 & 0x7f, bits >> 21 & 0x7f);
        Some(PlainRule { kind, reach, return_address, frame_pointer })
    }

    #[inline]
    pub(super) fn put(&self, address: RuntimeAddress, rule: PlainRule) {
        let page = address.0 >> PLACE_BITS;
        let PlainRule { kind, reach, return_address, frame_pointer } = rule;
        if page >> (64 - RULE_BITS) == 0
            && reach & !REACH_MASK == 0
            && return_address <= 0x7f
            && frame_pointer <= 0x7f
        {
            let bits = frame_pointer << 21 | return_address << 14 | reach | kind as u32;
            self.entry(address).store(page << RULE_BITS | u64::from(bits), Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn gives_back_what_was_put_at_that_address_or_nothing() {
        let (cache, mut truth, mut hits) = (RuleCache::new(), HashMap::new(), 0);
        let mut random = fastrand::Rng::with_seed(1);
        let kinds = [PlainKind::FromStackPointer, PlainKind::FromFramePointer, PlainKind::Root];
        for _ in 0..200_000 {
            // Few distinct bits, at both ends of the word, so that addresses collide and recur.
            let address = RuntimeAddress(random.u64(..) & 0x0001_8000_0000_103f);
            let rule = *truth.entry(address).or_insert_with(|| PlainRule {
                kind: random.choice(kinds).unwrap(),
                reach: random.u32(..0x900) * 8,
                return_address: random.u32(..0x90),
                frame_pointer: random.u32(..0x90),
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
