//! A ring of fixed slots, for many producers and one consumer.
//!
//! Each slot has a state, which says who owns its words:
//!
//! ```text
//!   FREE --producer claims--> WRITING --producer publishes--> READY + length --consumer--> FREE
//! ```
//!
//! A producer takes a turn, which names a slot. If that slot is not free it takes another, a few
//! times, and then gives up; the caller counts the loss. Samples are only ever added up, so their
//! order does not matter, and the consumer simply takes every slot that is ready. A producer that
//! is preempted half-way therefore holds up its one slot and nobody else.
//!
//! After each drain the turns begin again, so only as many slots take memory as one drain has needed.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crossbeam::utils::CachePadded;

use super::sync::{Arc, AtomicU32, AtomicU64, AtomicUsize};
use crate::os::prefetch::Hint;

const FREE: u32 = 0;
const WRITING: u32 = 1;
const READY: u32 = 2;

/// Enough to step over the slots of preempted producers.
const ATTEMPTS: usize = 3;

struct Ring {
    next_turn: CachePadded<AtomicUsize>,
    /// A power of two of them.
    states: Box<[AtomicU32]>,
    words: Box<[AtomicU64]>,
    slot_words: usize,
}

impl Ring {
    #[inline]
    fn slot(&self, index: usize) -> Option<(&AtomicU32, &[AtomicU64])> {
        let words =
            self.words.get(index.wrapping_mul(self.slot_words)..)?.get(..self.slot_words)?;
        Some((self.states.get(index)?, words))
    }
}

/// Makes a ring of at least `slots` slots, each of `slot_words` words.
pub(crate) fn ring(slots: usize, slot_words: usize) -> (Producer, Consumer) {
    let slots = slots.next_power_of_two();
    let ring = Arc::new(Ring {
        next_turn: CachePadded::new(AtomicUsize::new(0)),
        states: (0..slots).map(|_| AtomicU32::new(FREE)).collect(),
        words: (0..slots * slot_words).map(|_| AtomicU64::new(0)).collect(),
        slot_words,
    });
    (Producer(ring.clone()), Consumer(ring))
}

/// The writing end. Its methods are wait-free, and safe in a signal handler.
#[derive(Clone)]
pub(crate) struct Producer(Arc<Ring>);

impl Producer {
    /// `None` if the ring is full.
    #[inline]
    pub(crate) fn claim(&self) -> Option<Claim<'_>> {
        let ring = &*self.0;
        let mut attempts = 0;
        while attempts < ATTEMPTS {
            let turn = ring.next_turn.fetch_add(1, Relaxed);
            let (state, words) = ring.slot(turn & ring.states.len().wrapping_sub(1))?;
            // Acquire: the consumer has finished reading what we are about to overwrite.
            if state.compare_exchange(FREE, WRITING, Acquire, Relaxed).is_ok() {
                return Some(Claim { state, words });
            }
            attempts += 1;
        }
        None
    }

    /// The places that a claim reads.
    pub(crate) fn hints(&self) -> [Hint; 3] {
        [Hint::of(&self.0.next_turn), Hint::of(&self.0.states), Hint::of(&*self.0.states)]
    }

    /// Whether it is time to wake the consumer.
    #[inline]
    pub(crate) fn is_half_full(&self) -> bool {
        self.0.next_turn.load(Relaxed) >= self.0.states.len() / 2
    }
}

/// A slot that one producer owns until it publishes.
pub(crate) struct Claim<'a> {
    state: &'a AtomicU32,
    pub words: &'a [AtomicU64],
}

impl Claim<'_> {
    /// Hands the first `length` words to the consumer.
    #[inline]
    pub(crate) fn publish(self, length: usize) {
        self.state.store(READY.wrapping_add(length as u32), Release);
    }
}

/// The reading end.
pub(crate) struct Consumer(Arc<Ring>);

impl Consumer {
    /// Gives `each` the words of every published record, and frees its slot.
    pub(crate) fn drain(&mut self, mut each: impl FnMut(&[u64])) {
        let turns = self.0.next_turn.load(Relaxed);
        self.sweep(&mut each);
        // Records that came meanwhile would be in the way of the new turns.
        if self.0.next_turn.swap(0, Relaxed) != turns {
            self.sweep(&mut each);
        }
    }

    /// All the slots' words.
    pub(crate) fn words(&self) -> &[AtomicU64] {
        &self.0.words
    }

    fn sweep(&mut self, each: &mut impl FnMut(&[u64])) {
        let (ring, mut copy) = (&*self.0, Vec::new());
        for (state, words) in (0..).map_while(|index| ring.slot(index)) {
            if let Some(length) = state.load(Acquire).checked_sub(READY) {
                let record = words.get(..length as usize).unwrap_or(words);
                copy.clear();
                copy.extend(record.iter().map(|word| word.load(Relaxed)));
                state.store(FREE, Release);
                each(&copy);
            }
        }
    }
}
