//! When a queue's next attempt is due: after a random delay for a fresh window, and after growing
//! pauses for one that failed.

use std::time::{Duration, Instant};

use crate::os::random;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_SPREAD: Duration = Duration::from_secs(10);

/// A flush rides out a hiccup, but does not keep an exit waiting for a collector that is down.
const FLUSH_ATTEMPTS: u32 = 3;
const FLUSH_PAUSE: Duration = Duration::from_millis(50);

pub(super) struct Backoff {
    /// How long this process holds back a fresh window, so that a fleet does not arrive in step.
    spread: Duration,
    longest_pause: Duration,
    failures_in_a_row: u32,
    failures_in_flush: u32,
    due: Instant,
    /// What the sink itself asked for, which holds in a flush too.
    not_before: Instant,
}

impl Backoff {
    pub(super) fn new(window: Duration, spreads: bool) -> Self {
        let spread = if spreads { (window / 2).min(LONGEST_SPREAD) } else { Duration::ZERO };
        Self {
            spread: spread.mul_f64(random::fraction()),
            longest_pause: window.saturating_mul(6).min(LONGEST_PAUSE),
            failures_in_a_row: 0,
            failures_in_flush: 0,
            due: Instant::now(),
            not_before: Instant::now(),
        }
    }

    pub(super) fn is_failing(&self) -> bool {
        self.failures_in_a_row > 0
    }

    pub(super) fn due(&self) -> Instant {
        self.due.max(self.not_before)
    }

    /// When to try during a flush that ends at `until`, or `None` if it is not worth waiting.
    pub(super) fn due_in_flush(&self, until: Instant) -> Option<Instant> {
        let may_try = self.not_before <= until.max(Instant::now());
        (may_try && self.failures_in_flush < FLUSH_ATTEMPTS).then_some(self.not_before)
    }

    /// A window has come to an empty queue.
    pub(super) fn first_window_came(&mut self) {
        self.due = self.due.max(Instant::now() + self.spread);
    }

    pub(super) fn flush_began(&mut self) {
        self.failures_in_flush = 0;
    }

    pub(super) fn succeeded(&mut self) {
        (self.failures_in_a_row, self.failures_in_flush) = (0, 0);
        self.due = Instant::now();
    }

    pub(super) fn failed(&mut self, retry_after: Option<Duration>) {
        let doubled = FIRST_PAUSE * (1 << self.failures_in_a_row.min(10));
        let pause = doubled.min(self.longest_pause).mul_f64(0.5 + random::fraction() / 2.0);
        self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        self.failures_in_flush = self.failures_in_flush.saturating_add(1);
        self.not_before = Instant::now() + retry_after.unwrap_or_default().max(FLUSH_PAUSE);
        // The pause comes on top, or all who were told the same time would return together.
        self.due = self.not_before + pause;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOW: Duration = Duration::from_secs(10);

    #[test]
    fn pauses_double_up_to_a_minute() {
        let mut backoff = Backoff::new(WINDOW, false);
        for longest in [0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 60.0, 60.0] {
            backoff.failed(None);
            let pause = (backoff.due() - backoff.not_before).as_secs_f64();
            assert!((longest / 2.0..=longest).contains(&pause), "{pause} of {longest}");
        }
    }

    #[test]
    fn a_fleet_spreads_over_half_a_window() {
        let mut arrivals = [0; 5];
        for _ in 0..1000 {
            arrivals[Backoff::new(WINDOW, true).spread.as_secs() as usize] += 1;
        }
        assert!(arrivals.iter().all(|count| (120..280).contains(count)), "{arrivals:?}");
    }

    #[test]
    fn a_flush_does_not_cut_short_what_the_sink_asked_for() {
        let (mut backoff, start) = (Backoff::new(WINDOW, false), Instant::now());
        backoff.failed(Some(WINDOW));
        assert_eq!(backoff.due_in_flush(start + WINDOW / 2), None);
        assert!(backoff.due_in_flush(start + WINDOW * 9).is_some_and(|due| due >= start + WINDOW));
    }
}
