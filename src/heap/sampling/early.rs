//! Keeps the stacks of samples that are taken before there are unwind tables.
//!
//! A service builds its largest structures just as it starts. So until the first tables are
//! published, a sample's registers and the top of its stack are copied to a log, for the worker to
//! unwind later. An entry is a word that is written last, with its process and its length, and then
//! a record. The log is used once in a process, and its pages then go back to the system.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::record::{HEADER_WORDS, Header};
use crate::os::process;
use crate::unwind::{Interrupted, LiveStack, SavedStack};

/// 4 MiB: about 500 samples on the main thread, whose stack ends in a gap and the environment.
const LOG_WORDS: usize = 1 << 19;
/// 64 KiB. Callers beyond it show as a failure to unwind.
const MOST_STACK_WORDS: usize = 1 << 13;
/// A bit of `RESERVED`.
const CLOSED: usize = 1 << (usize::BITS - 1);

static LOG: [AtomicU64; LOG_WORDS] = [const { AtomicU64::new(0) }; LOG_WORDS];
static RESERVED: AtomicUsize = AtomicUsize::new(0);
/// Global, so that neither a later agent nor that of a forked child takes a record again.
static TAKEN: AtomicUsize = AtomicUsize::new(0);

/// False if the log is full or closed, or the stack cannot be copied. Safe in the allocator.
pub(super) fn save(header: impl FnOnce() -> Header, here: &Interrupted, stack: LiveStack) -> bool {
    let Some(saved) = SavedStack::words_of(here, stack, MOST_STACK_WORDS) else { return false };
    let length = HEADER_WORDS + saved.size_hint().0;
    let reserve = |start: usize| Some(start + 1 + length).filter(|&end| end <= LOG_WORDS);
    let entry = RESERVED.fetch_update(Relaxed, Relaxed, reserve).ok();
    let Some((first, rest)) = entry.and_then(|start| LOG.get(start..)?.split_first()) else {
        return false;
    };
    for (word, value) in rest.iter().zip(header().encode().into_iter().chain(saved)) {
        word.store(value, Relaxed);
    }
    first.store(u64::from(std::process::id()) << 32 | length as u64, Release);
    true
}

/// Closes the log, and gives `take` each entry that is complete and has not been taken yet.
/// The last argument is false for what was allocated before a fork.
pub(super) fn drain(mut take: impl FnMut(Header, SavedStack<'_>, bool)) {
    let end = RESERVED.fetch_or(CLOSED, AcqRel) & !CLOSED;
    while let start = TAKEN.load(Relaxed)
        && start < end
    {
        let first = LOG[start].load(Acquire);
        let (process, length) = ((first >> 32) as u32, first as u32 as usize);
        if length == 0 {
            return;
        }
        TAKEN.store(start + 1 + length, Relaxed);
        let words = &LOG[start + 1..][..length];
        let record: Vec<_> = words.iter().map(|word| word.load(Relaxed)).collect();
        // SAFETY: `save` wrote the record, and `TAKEN` has moved past it. A process has one worker.
        if let Some((header, rest)) = unsafe { Header::decode(&record) }
            && let Some(stack) = SavedStack::from_words(rest)
        {
            take(header, stack, process == std::process::id());
        }
        if start + 1 + length == end {
            process::release_pages(&LOG);
        }
    }
}
