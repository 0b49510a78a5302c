//! The table's layout and protocol.
//!
//! An address hashes to a *home* bucket and a one-byte tag. A bucket is one word:
//!
//! ```text
//!   byte 7: entries that found this bucket full and went on     bytes 6..0: a tag a slot, or 0
//! ```
//!
//! Setting a tag claims the slot, and clearing it gives the slot up. In between the slot belongs to
//! the block's owner, who is ordered after the last one by whatever passed the pointer on. The sampling thread
//! only reads, and tells a slot's successive blocks apart by a serial number. Nearly every free gets no
//! further than the [`Filter`].

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::parts::{AtomicU32, AtomicU64, AtomicUsize, Filter, SLOTS_PER_BUCKET, Weight};

/// The buckets that an entry may be in. So few that the count of those that went on fits its byte.
const REACH: usize = 32;
const WENT_ON: u64 = 1 << 56;

/// A slot's state is its serial number, above these bits for its phase.
const PHASE_BITS: u32 = 3;
const PHASE: u32 = (1 << PHASE_BITS) - 1;
const EMPTY: u32 = 0;
/// The stack is still being taken.
const PENDING: u32 = 1;

/// What became of a sample's stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    /// It is on its way to the sampling thread, or there.
    Sent = 2,
    /// The ring was full.
    Lost,
    /// No agent was there to take it.
    Unsampled,
    /// None was taken, because the thread is one of the agent's own.
    Agent,
}

impl Fate {
    pub(crate) const ALL: [Self; 4] = [Self::Sent, Self::Lost, Self::Unsampled, Self::Agent];
}

/// Names one sampled block: its slot, and which of that slot's blocks it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct BlockId {
    pub slot: u32,
    pub serial: u32,
}

impl BlockId {
    pub(crate) fn to_word(self) -> u64 {
        u64::from(self.serial) << 32 | u64::from(self.slot)
    }

    pub(crate) fn from_word(word: u64) -> Self {
        Self { slot: word as u32, serial: (word >> 32) as u32 }
    }
}

/// All zero until its first use.
pub(super) struct Slot {
    pub address: AtomicUsize,
    pub state: AtomicU32,
    pub objects: AtomicU32,
    pub bytes: AtomicU64,
}

pub(crate) struct Table<const BUCKETS: usize> {
    pub(super) filter: Filter,
    pub(super) buckets: [AtomicU64; BUCKETS],
    /// By position first. Low positions are preferred, so a small heap touches few pages.
    pub(super) slots: [[Slot; BUCKETS]; SLOTS_PER_BUCKET],
}

impl<const BUCKETS: usize> Table<BUCKETS> {
    /// The home bucket and the tag, which is never 0.
    pub(super) fn hash(address: usize) -> (usize, u64) {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        // With one multiplication, addresses at some strides, such as 48, crowd into few buckets.
        let hash = (address as u64).wrapping_mul(ODD).rotate_left(32).wrapping_mul(ODD);
        ((hash >> (64 - BUCKETS.ilog2())) as usize, hash >> 40 & 0xff | 1)
    }

    #[inline(always)]
    pub(crate) fn may_hold(&self, address: usize) -> bool {
        self.filter.may_hold(address)
    }

    /// Enters a new block, unless there is no room. [`set_fate`](Self::set_fate) must follow.
    pub(crate) fn insert(&self, address: usize, weight: Weight) -> Option<BlockId> {
        let (home, tag) = Self::hash(address);
        let (distance, position) =
            (0..REACH).find_map(|step| Some((step, self.claim((home + step) % BUCKETS, tag)?)))?;
        for step in 0..distance {
            self.buckets[(home + step) % BUCKETS].fetch_add(WENT_ON, Relaxed);
        }
        self.filter.add(address);
        let number = (position * BUCKETS + (home + distance) % BUCKETS) as u32;
        let slot = self.slot(number);
        let state = (slot.state.load(Relaxed) | PHASE).wrapping_add(1);
        slot.address.store(address, Relaxed);
        slot.objects.store(weight.objects.try_into().unwrap_or(u32::MAX), Relaxed);
        slot.bytes.store(weight.amount, Relaxed);
        slot.state.store(state | PENDING, Relaxed);
        Some(BlockId { slot: number, serial: state >> PHASE_BITS })
    }

    /// Puts `tag` in the bucket's first free position, and returns that.
    fn claim(&self, bucket: usize, tag: u64) -> Option<usize> {
        let tagged = |word| Some(word | tag << (8 * positions_with(word, 0).next()?));
        let before = self.buckets[bucket].fetch_update(Acquire, Relaxed, tagged).ok()?;
        positions_with(before, 0).next()
    }

    /// Shows the block to [`scan`](Self::scan). Whoever sees it there can also see its record.
    pub(crate) fn set_fate(&self, block: BlockId, fate: Fate) {
        self.slot(block.slot).state.store(block.serial << PHASE_BITS | fate as u32, Release);
    }

    /// Finds the caller's block, and hides its address, which may now be given to another.
    pub(crate) fn detach(&self, address: usize) -> Option<Detached<'_, BUCKETS>> {
        let (home, tag) = Self::hash(address);
        for distance in 0..REACH {
            let bucket = (home + distance) % BUCKETS;
            let word = self.buckets[bucket].load(Relaxed);
            for position in positions_with(word, tag) {
                let slot = &self.slots[position][bucket];
                if slot.address.load(Relaxed) == address {
                    slot.address.store(0, Relaxed);
                    return Some(Detached { table: self, slot, address, distance, position });
                }
            }
            if word < WENT_ON {
                break;
            }
        }
        None
    }

    /// Whether the block has not been freed.
    pub(crate) fn holds(&self, block: BlockId) -> bool {
        let state = self.slot(block.slot).state.load(Acquire);
        state >> PHASE_BITS == block.serial && state & PHASE != EMPTY
    }

    /// The blocks in use. One that is freed meanwhile may have the weight of its successor.
    pub(crate) fn scan(&self) -> impl Iterator<Item = (BlockId, Fate, Weight)> {
        let tagged = self.buckets.iter().enumerate().flat_map(|(bucket, word)| {
            let tags = word.load(Relaxed) % WENT_ON;
            let positions = (u64::BITS - tags.leading_zeros()).div_ceil(8) as usize;
            (0..positions).map(move |position| (position * BUCKETS + bucket) as u32)
        });
        tagged.filter_map(|number| {
            let slot = self.slot(number);
            let state = slot.state.load(Acquire);
            let fate = Fate::ALL.into_iter().find(|&fate| fate as u32 == state & PHASE)?;
            let (objects, bytes) = (slot.objects.load(Relaxed).into(), slot.bytes.load(Relaxed));
            let block = BlockId { slot: number, serial: state >> PHASE_BITS };
            Some((block, fate, Weight { objects, amount: bytes }))
        })
    }

    fn slot(&self, number: u32) -> &Slot {
        &self.slots[number as usize / BUCKETS % SLOTS_PER_BUCKET][number as usize % BUCKETS]
    }
}

fn positions_with(bucket: u64, tag: u64) -> impl Iterator<Item = usize> {
    (0..SLOTS_PER_BUCKET).filter(move |position| bucket >> (8 * position) & 0xff == tag)
}

/// An entry that still counts as in use, but that no free can find.
#[must_use]
pub(crate) struct Detached<'a, const BUCKETS: usize> {
    table: &'a Table<BUCKETS>,
    slot: &'a Slot,
    address: usize,
    distance: usize,
    position: usize,
}

impl<const BUCKETS: usize> Detached<'_, BUCKETS> {
    /// The block, and the bytes that it stands for.
    pub(crate) fn describe(&self) -> (BlockId, u64) {
        let (home, _) = Table::<BUCKETS>::hash(self.address);
        let slot = (self.position * BUCKETS + (home + self.distance) % BUCKETS) as u32;
        let serial = self.slot.state.load(Relaxed) >> PHASE_BITS;
        (BlockId { slot, serial }, self.slot.bytes.load(Relaxed))
    }

    /// The block was not freed after all.
    pub(crate) fn restore(self) {
        self.slot.address.store(self.address, Relaxed);
    }

    pub(crate) fn release(self) {
        let (home, _) = Table::<BUCKETS>::hash(self.address);
        let bucket = |step: usize| &self.table.buckets[(home + step) % BUCKETS];
        self.table.filter.remove(self.address);
        self.slot.state.fetch_and(!PHASE, Relaxed);
        for step in 0..self.distance {
            bucket(step).fetch_sub(WENT_ON, Relaxed);
        }
        bucket(self.distance).fetch_and(!(0xff << (8 * self.position)), Release);
    }
}
