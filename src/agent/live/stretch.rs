//! The samples of a stretch of time: a window, or what a caller has asked for.

use std::time::{Duration, Instant, SystemTime};

use crate::heap::HeapTally;
use crate::stacks::Tally;

/// Lengths come from the monotonic clock, so a step of the system clock moves only the label.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub instant: Instant,
    pub time: SystemTime,
}

impl Moment {
    pub(super) fn now() -> Self {
        Self { instant: Instant::now(), time: SystemTime::now() }
    }
}

/// What the samplers have counted. A kind that is not recorded stays empty.
#[derive(Clone, Default)]
pub(super) struct Tallies {
    pub cpu: Tally,
    pub wall: Tally,
    pub heap: HeapTally,
}

impl Tallies {
    fn extend(&mut self, later: Self) {
        self.cpu.extend(later.cpu);
        self.wall.extend(later.wall);
        self.heap.extend(later.heap);
    }

    fn is_full(&self) -> bool {
        self.cpu.is_full() || self.wall.is_full() || self.heap.allocated.is_full()
    }
}

pub(super) struct Stretch {
    pub began: Moment,
    /// How far the tallies reach.
    pub reached: Moment,
    /// When it is to end, if ever.
    pub due: Option<Instant>,
    pub tallies: Tallies,
}

impl Stretch {
    pub(super) fn new(began: Moment, length: Duration) -> Self {
        Self {
            began,
            reached: began,
            due: began.instant.checked_add(length),
            tallies: Tallies::default(),
        }
    }

    pub(super) fn extend(&mut self, tallies: Tallies, reached: Moment) {
        self.tallies.extend(tallies);
        self.reached = reached;
    }

    pub(super) fn is_over(&self, now: Instant) -> bool {
        self.due.is_some_and(|due| now >= due) || self.tallies.is_full()
    }

    pub(super) fn length(&self) -> Duration {
        self.reached.instant - self.began.instant
    }
}
