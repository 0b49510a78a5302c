//! How often the CPU source wakes to look for threads that did not give themselves a timer.
//!
//! Waking an idle CPU can cost more than a dozen samples, so it is once a second. Only after such a
//! thread has run unseen is it more often, since a process that starts one is likely to start another.

use std::mem;
use std::time::{Duration, Instant};

/// Threads tend to start along with the agent, so pauses begin this short and double.
const FIRST: Duration = Duration::from_millis(4);
const QUICK: Duration = Duration::from_millis(200);
const USUAL: Duration = Duration::from_secs(1);

/// Less CPU time than this, used unseen, is not worth looking more often for.
const MATERIAL: Duration = Duration::from_millis(20);
/// How long the quick pace lasts.
const QUICK_FOR: Duration = Duration::from_secs(600);

pub(super) struct Pace {
    pause: Duration,
    quick_until: Instant,
}

impl Pace {
    pub(super) fn new(now: Instant) -> Self {
        Self { pause: FIRST, quick_until: now }
    }

    /// Threads that had no timer have used `cpu` since the look before.
    pub(super) fn note_missed(&mut self, cpu: Duration, now: Instant) {
        if cpu >= MATERIAL {
            self.hurry(now);
        }
    }

    pub(super) fn hurry(&mut self, now: Instant) {
        (self.quick_until, self.pause) = (now + QUICK_FOR, self.pause.min(QUICK));
    }

    /// The time until the next look.
    pub(super) fn next(&mut self, now: Instant) -> Duration {
        let next = (self.pause * 2).min(if now < self.quick_until { QUICK } else { USUAL });
        mem::replace(&mut self.pause, next)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Follows the pace for `seconds`, and returns the last pause.
    fn follow(pace: &mut Pace, now: &mut Instant, seconds: u64) -> Duration {
        let end = *now + Duration::from_secs(seconds);
        loop {
            let pause = pace.next(*now);
            *now += pause;
            if *now >= end {
                return pause;
            }
        }
    }

    #[test]
    fn is_quick_at_the_start_and_for_a_while_after_a_thread_has_run_unseen() {
        let mut now = Instant::now();
        let pace = &mut Pace::new(now);
        assert_eq!([0, 20].map(|seconds| follow(pace, &mut now, seconds)), [FIRST, USUAL]);
        pace.note_missed(MATERIAL / 2, now);
        assert_eq!(follow(pace, &mut now, 0), USUAL);
        pace.note_missed(MATERIAL, now);
        assert_eq!(
            [0, 590, 20].map(|seconds| follow(pace, &mut now, seconds)),
            [QUICK, QUICK, USUAL]
        );
    }
}
