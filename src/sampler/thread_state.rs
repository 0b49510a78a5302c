//! What the handler knows about each thread, found through the timer's payload.
//!
//! A thread-local would be simpler, but in a shared library its first use can allocate.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::os::prefetch::Hint;
use crate::os::task::ThreadId;
use crate::unwind::StackBounds;

const CHUNK: usize = 128;

/// The place of one thread's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Slot(pub u16);

/// A timer's payload: a mark of 16 bits that says it is ours, a serial number of 32, and a slot.
/// The serial number tells a late signal of a deleted timer from those of the slot's next owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Ticket(pub u64);

impl Ticket {
    const MARK: u64 = 0x706c << 48;
    pub(super) const PROCESS_TIMER: Self = Self(Self::MARK);

    /// Safe in the signal handler.
    #[inline(always)]
    pub(super) fn is_ours(self) -> bool {
        self.0 >> 48 == Self::MARK >> 48
    }

    /// Safe in the signal handler.
    #[inline(always)]
    pub(super) fn slot(self) -> Slot {
        Slot(self.0 as u16)
    }
}

/// The worker writes the first two fields when it assigns the slot. After that only the thread's
/// own handler writes, except that the worker empties `lost_periods`.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct ThreadState {
    ticket: AtomicU64,
    pub thread: AtomicU32,
    pub samples: AtomicU32,
    pub lost_periods: AtomicU32,
    pub name: [AtomicU64; 2],
    pub bounds: StackBounds,
}

/// Grows by chunks that never move.
pub(super) struct ThreadStates([OnceLock<Box<[ThreadState]>>; (1 << u16::BITS) / CHUNK]);

impl Default for ThreadStates {
    fn default() -> Self {
        Self([const { OnceLock::new() }; (1 << u16::BITS) / CHUNK])
    }
}

fn new_chunk() -> Box<[ThreadState]> {
    (0..CHUNK).map(|_| Default::default()).collect()
}

impl ThreadStates {
    /// Gives `slot` to `thread`. Its last owner must have ended.
    pub(super) fn assign(&self, slot: Slot, thread: ThreadId) -> Ticket {
        static SERIAL: AtomicU32 = AtomicU32::new(1);
        let ticket =
            Ticket::MARK | u64::from(SERIAL.fetch_add(1, Relaxed)) << 16 | u64::from(slot.0);
        let index = usize::from(slot.0);
        let chunk = self.0[index / CHUNK].get_or_init(new_chunk);
        let state = &chunk[index % CHUNK];
        state.thread.store(thread.0, Relaxed);
        state.samples.store(0, Relaxed);
        state.lost_periods.store(0, Relaxed);
        state.ticket.store(ticket, Release);
        Ticket(ticket)
    }

    /// The places that lead to the first threads' states.
    pub(super) fn hints(&self) -> [Hint; 2] {
        let first = self.0[0].get_or_init(new_chunk);
        [Hint::of(&self.0), Hint::of(&**first)]
    }

    /// `None` if the ticket is out of date. Safe in the signal handler.
    #[inline(always)]
    pub(super) fn get(&self, ticket: Ticket) -> Option<&ThreadState> {
        let index = usize::from(ticket.slot().0);
        let state = self.0.get(index / CHUNK)?.get()?.get(index % CHUNK)?;
        (state.ticket.load(Acquire) == ticket.0).then_some(state)
    }
}
