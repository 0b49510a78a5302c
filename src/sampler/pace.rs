//! How often the sampler looks for new threads, which bounds how long one goes unseen.
//!
//! Waking an idle CPU can cost more than a dozen samples, so a process whose threads have settled is
//! looked at less often. One that then starts a busy thread is likely to do so again.

use std::mem;
use std::time::{Duration, Instant};

/// Threads tend to start just after the agent, so pauses begin this short and double.
const FIRST: Duration = Duration::from_millis(4);
const ALERT: Duration = Duration::from_millis(200);
const RELAXED: Duration = Duration::from_secs(1);

/// Less CPU time than this, used unseen, is not worth looking more often for.
const MATERIAL: Duration = Duration::from_millis(20);
/// How long nothing must be missed for the pace to relax.
const PATIENCE: Duration = Duration::from_secs(30);
/// The same, after it has relaxed in vain.
const LONG_PATIENCE: Duration = Duration::from_secs(600);

/// The least pause. A look reads the process's clock, which costs the kernel time for each thread.
pub(super) fn per_threads(threads: usize) -> Duration {
    Duration::from_millis(threads as u64)
}

pub(super) struct Pace {
    pause: Duration,
    patience: Duration,
    missed_at: Instant,
}

impl Pace {
    pub(super) fn new(now: Instant) -> Self {
        Self { pause: FIRST, patience: PATIENCE, missed_at: now }
    }

    /// Threads that had no timer have used `cpu` since the look before.
    pub(super) fn note_missed(&mut self, cpu: Duration, now: Instant) {
        if cpu >= MATERIAL {
            if self.is_relaxed(now) {
                self.patience = LONG_PATIENCE;
            }
            (self.missed_at, self.pause) = (now, self.pause.min(ALERT));
        }
    }

    /// The time until the next look.
    pub(super) fn next(&mut self, threads: usize, now: Instant) -> Duration {
        let steady = if self.is_relaxed(now) { RELAXED } else { ALERT };
        let next = (self.pause * 2).min(steady.max(per_threads(threads)));
        mem::replace(&mut self.pause, next)
    }

    fn is_relaxed(&self, now: Instant) -> bool {
        now.saturating_duration_since(self.missed_at) >= self.patience
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Follows the pace for `length`, and returns the last pause.
    fn follow(pace: &mut Pace, now: &mut Instant, length: Duration) -> Duration {
        let end = *now + length;
        loop {
            let pause = pace.next(4, *now);
            *now += pause;
            if *now >= end {
                return pause;
            }
        }
    }

    #[test]
    fn relaxes_while_nothing_is_missed_and_is_slow_to_do_so_again() {
        let (mut now, seconds) = (Instant::now(), Duration::from_secs);
        let pace = &mut Pace::new(now);
        assert_eq!(follow(pace, &mut now, seconds(20)), ALERT);
        pace.note_missed(MATERIAL, now);
        assert_eq!(follow(pace, &mut now, seconds(20)), ALERT);
        pace.note_missed(MATERIAL / 2, now);
        assert_eq!(follow(pace, &mut now, seconds(20)), RELAXED);
        pace.note_missed(MATERIAL, now);
        assert_eq!(follow(pace, &mut now, Duration::ZERO), ALERT);
        assert_eq!(follow(pace, &mut now, seconds(590)), ALERT);
        assert_eq!(follow(pace, &mut now, seconds(20)), RELAXED);
    }
}
