//! The samples of a stretch of time: a window, or what a caller has asked for.

use std::time::{Duration, Instant, SystemTime};

use crate::sampler::Tally;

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

pub(super) struct Stretch {
    pub began: Moment,
    /// How far the tally reaches.
    pub reached: Moment,
    /// When it is to end, if ever.
    pub due: Option<Instant>,
    pub tally: Tally,
}

impl Stretch {
    pub(super) fn new(began: Moment, length: Duration) -> Self {
        Self {
            began,
            reached: began,
            due: began.instant.checked_add(length),
            tally: Tally::default(),
        }
    }

    pub(super) fn extend(&mut self, tally: Tally, reached: Moment) {
        self.tally.extend(tally);
        self.reached = reached;
    }

    pub(super) fn is_over(&self, now: Instant) -> bool {
        self.due.is_some_and(|due| now >= due) || self.tally.is_full()
    }

    pub(super) fn length(&self) -> Duration {
        self.reached.instant - self.began.instant
    }
}
