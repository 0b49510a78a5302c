//! Marks moments in the heap's life, so that the sampling thread can tell later what was in use then.
//!
//! Time is counted in frees of sampled blocks, and each block's record has the count at its allocation.
//! A block was in use at a mark if it was allocated by then, and has not been freed or is in the log of
//! frees since. So a peak is known exactly, however short it was, and nothing is woken for it.
//!
//! The allocator calls this only for sampled blocks, and the rules of [`sample`](super::sample) hold.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use foldhash::HashSet;

use super::table::BlockId;

/// At the default interval, the frees of 4 GiB.
const LOG_LENGTH: u64 = 8192;
const COUNT_BITS: u32 = 28;

static FREES: AtomicU64 = AtomicU64::new(0);
static LOG: [AtomicU64; LOG_LENGTH as usize] = [const { AtomicU64::new(0) }; LOG_LENGTH as usize];
static BYTES_IN_USE: AtomicU64 = AtomicU64::new(0);
/// The highest point since it was last taken.
static PEAK: Marker = Marker::new();
/// The host's latest sampled allocation.
static LATEST: Marker = Marker::new();

/// A number of frees of sampled blocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FreeCount(u64);

impl FreeCount {
    pub(super) fn now() -> Self {
        Self(FREES.load(SeqCst))
    }

    pub(super) fn low_bits(self) -> u64 {
        self.0 % (1 << COUNT_BITS)
    }

    /// The latest count that had these low bits.
    pub(super) fn from_low_bits(bits: u64) -> Self {
        let now = Self::now().0;
        Self(now.saturating_sub(now.wrapping_sub(bits) % (1 << COUNT_BITS)))
    }

    /// The blocks that have been freed since, as far back as the log reaches.
    pub(super) fn freed_since(self) -> HashSet<BlockId> {
        let now = Self::now().0;
        let entries = (self.0.max(now.saturating_sub(LOG_LENGTH))..now).map(entry);
        entries.map(|entry| BlockId::from_word(entry.load(SeqCst))).collect()
    }
}

fn entry(count: u64) -> &'static AtomicU64 {
    &LOG[(count % LOG_LENGTH) as usize]
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Mark {
    /// In use then, to a KiB.
    pub bytes: u64,
    pub frees: FreeCount,
    pub time: SystemTime,
}

/// The KiB above the count's low bits, in one word, so that the greatest is the highest.
struct Marker {
    word: AtomicU64,
    nanos: AtomicU64,
}

impl Marker {
    const fn new() -> Self {
        Self { word: AtomicU64::new(0), nanos: AtomicU64::new(0) }
    }

    fn read(&self, word: u64) -> Mark {
        let time = UNIX_EPOCH + Duration::from_nanos(self.nanos.load(Relaxed));
        Mark { bytes: word >> COUNT_BITS << 10, frees: FreeCount::from_low_bits(word), time }
    }
}

/// Follows a sampled allocation whose record has been sent.
pub(super) fn note_allocation(bytes: u64, is_hosts: bool) {
    let in_use = BYTES_IN_USE.fetch_add(bytes, Relaxed).wrapping_add(bytes);
    let word = in_use >> 10 << COUNT_BITS | FreeCount::now().low_bits();
    let nanos = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |it| it.as_nanos() as u64);
    if PEAK.word.fetch_max(word, SeqCst) < word {
        PEAK.nanos.store(nanos, Relaxed);
    }
    if is_hosts {
        LATEST.word.store(word, SeqCst);
        LATEST.nanos.store(nanos, Relaxed);
    }
}

/// Comes before the block leaves the table, so that it is always in one of the two.
pub(super) fn note_free(block: BlockId, bytes: u64) {
    entry(FREES.fetch_add(1, SeqCst)).store(block.to_word(), SeqCst);
    BYTES_IN_USE.fetch_sub(bytes, Relaxed);
}

/// The highest point since the last call, if there has been an allocation.
pub(super) fn take_peak() -> Option<Mark> {
    Some(PEAK.word.swap(0, SeqCst)).filter(|&word| word != 0).map(|word| PEAK.read(word))
}

pub(super) fn latest_allocation() -> Mark {
    LATEST.read(LATEST.word.load(SeqCst))
}
