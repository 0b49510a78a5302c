//! Keeps the stacks of samples that are taken before there are unwind tables.
//!
//! A short program is over by then, and a service builds its largest structures just as it starts.
//! So a capture copies the registers and the top of the stack to this log, and the sampling thread
//! walks them once it can. All channels share the log. An entry is:
//!
//! ```text
//!   length (written last) | channel | process | a record's header | registers | stack
//! ```
//!
//! The log is open from the start of the process, and again from each start of an agent. Once it is
//! closed and its entries are taken, its pages go back to the system.

use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::record::{HEADER_WORDS, Record};
use crate::os::fork::Incarnation;
use crate::os::process;
use crate::unwind::{Interrupted, LiveStack, SavedStack};

/// 8 MiB: about 1,000 samples on the main thread, whose stack ends in a gap and the environment.
const LOG_WORDS: usize = 1 << 20;
/// 64 KiB. Callers beyond it show as a failure to unwind.
const MOST_STACK_WORDS: usize = 1 << 13;
const LEAD_WORDS: usize = 3;
/// A bit of `RESERVED`.
const CLOSED: usize = 1 << (usize::BITS - 1);

static LOG: [AtomicU64; LOG_WORDS] = [const { AtomicU64::new(0) }; LOG_WORDS];
static RESERVED: AtomicUsize = AtomicUsize::new(0);
/// Global, so that the agent of a forked child does not take an entry again.
static TAKEN: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ChannelId(pub u64);

/// An entry that lacks only its header.
pub(super) struct Reserved {
    pub words: &'static [AtomicU64; HEADER_WORDS],
    length_word: &'static AtomicU64,
    length: usize,
}

impl Reserved {
    /// Safe in a signal handler.
    pub(super) fn publish(self) {
        self.length_word.store(self.length as u64, Release);
    }
}

/// `None` if the log is full or closed, or the stack cannot be copied. Safe in a signal handler.
pub(super) fn reserve(
    channel: ChannelId,
    registers: &Interrupted,
    stack: &mut LiveStack,
) -> Option<Reserved> {
    let copied = SavedStack::length_of(registers, stack)?.min(MOST_STACK_WORDS);
    let length = LEAD_WORDS + HEADER_WORDS + copied;
    let reserve = |start: usize| start.checked_add(length).filter(|&end| end <= LOG_WORDS);
    let start = RESERVED.fetch_update(Acquire, Relaxed, reserve).ok()?;
    let ([length_word, channel_word, process], rest) =
        LOG.get(start..)?.get(..length)?.split_first_chunk::<LEAD_WORDS>()?;
    let (words, copy) = rest.split_first_chunk()?;
    channel_word.store(channel.0, Relaxed);
    process.store(Incarnation::current().to_word(), Relaxed);
    SavedStack::copy(registers, stack, copy);
    Some(Reserved { words, length_word, length })
}

/// Whether it is high time for tables. Safe in a signal handler.
pub(crate) fn is_filling() -> bool {
    RESERVED.load(Relaxed) >= LOG_WORDS / 4
}

/// Opens the log again, unless it still has entries.
pub(crate) fn reopen() {
    let emptied = TAKEN.load(Relaxed) | CLOSED;
    if RESERVED.compare_exchange(emptied, 0, Release, Relaxed).is_ok() {
        TAKEN.store(0, Relaxed);
    }
}

/// From now on no stack is saved.
pub(crate) fn close() {
    RESERVED.fetch_or(CLOSED, AcqRel);
}

/// The entries that are complete and have not been taken. Only the sampling thread may have them, of
/// which a process has one at a time.
pub(crate) struct Entries(Range<usize>);

impl Entries {
    pub(crate) fn so_far() -> Self {
        let (start, reserved) = (TAKEN.load(Relaxed), RESERVED.load(Acquire) & !CLOSED);
        let mut end = start;
        while end < reserved
            && let length @ 1.. = LOG[end].load(Acquire) as usize
        {
            end += length;
        }
        Self(start..end)
    }

    pub(crate) fn words(&self) -> impl Iterator<Item = u64> {
        LOG[self.0.clone()].iter().map(|word| word.load(Relaxed))
    }

    /// Gives them to `each`, and zeroes them. A record has no frames yet.
    pub(super) fn take(self, mut each: impl FnMut(ChannelId, Record, SavedStack<'_>)) {
        while let start = TAKEN.load(Relaxed)
            && start < self.0.end
        {
            let entry = &LOG[start..][..LOG[start].load(Relaxed) as usize];
            let end = TAKEN.fetch_add(entry.len(), Relaxed) + entry.len();
            let words: Vec<_> = entry.iter().map(|word| word.swap(0, Relaxed)).collect();
            if let Some((&[_, channel, process], rest)) = words.split_first_chunk::<LEAD_WORDS>()
                && let Some((&header, copy)) = rest.split_first_chunk()
                && let Some(stack) = SavedStack::from_words(copy)
            {
                // SAFETY: the header was written before the length, and has been zeroed since.
                let record = unsafe { Record::read(header, &[]) };
                let is_inherited = process != Incarnation::current().to_word();
                each(ChannelId(channel), Record { is_inherited, ..record }, stack);
            }
            if RESERVED.load(Relaxed) == end | CLOSED {
                process::release_pages(&LOG);
            }
        }
    }
}
