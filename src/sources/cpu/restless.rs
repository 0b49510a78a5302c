//! Finds the threads that sleep so often that a task clock would slow them.
//!
//! The kernel stops and starts a task clock's timer at each switch, which takes up to 3 µs in a virtual
//! machine. Such threads lose little on their timers: most of their work comes at random.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::states::{self, Ticket};
use crate::os::pace;

/// Sleeps a second, from which a thread is restless. It stays so until they have halved.
const TOO_OFTEN: f64 = 5000.0;
/// Asking about a thread takes some tens of microseconds. Only those that have been busy are asked.
const BETWEEN_COUNTS: Duration = Duration::from_millis(1500);
const BUSY_SHARE: f64 = 0.01;

pub(super) struct Restless {
    threads: HashMap<Ticket, Count>,
    counted_at: Instant,
}

#[derive(Clone, Copy, Default)]
struct Count {
    booked_to: u64,
    /// `None` if it was not busy.
    sleeps: Option<u64>,
    is_restless: bool,
}

impl Restless {
    pub(super) fn new() -> Self {
        Self { threads: HashMap::default(), counted_at: Instant::now() }
    }

    pub(super) fn has(&self, ticket: Ticket) -> bool {
        self.threads.get(&ticket).is_some_and(|count| count.is_restless)
    }

    /// Counts again if that is due. Returns whether any thread has changed its ways.
    pub(super) fn update(&mut self) -> bool {
        let elapsed = self.counted_at.elapsed();
        if elapsed < BETWEEN_COUNTS {
            return false;
        }
        self.counted_at += elapsed;
        self.threads.retain(|ticket, _| ticket.state().is_some());
        let (busy, mut has_changed) = (elapsed.mul_f64(BUSY_SHARE).as_nanos() as u64, false);
        for (ticket, state) in states::all() {
            let booked_to = state.booked_to.load(Relaxed);
            if booked_to < busy {
                continue;
            }
            pace::step();
            let count = self.threads.entry(ticket).or_default();
            let sleeps =
                (booked_to > count.booked_to + busy).then(|| state.thread().sleeps()).flatten();
            let slept = sleeps.zip(count.sleeps).map_or(0, |(now, then)| now.saturating_sub(then));
            let most =
                TOO_OFTEN * elapsed.as_secs_f64() / if count.is_restless { 2.0 } else { 1.0 };
            let is_restless = slept as f64 > most;
            has_changed |= is_restless != count.is_restless;
            *count = Count { booked_to, sleeps, is_restless };
        }
        has_changed
    }
}
