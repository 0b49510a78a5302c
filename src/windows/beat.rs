//! When windows end: on a fixed beat, so that each step of a collector's graph has one window's worth.
//! A window that closes early for its size leaves the beat as it is. A flush or a long stall starts anew.

use std::time::{Duration, Instant};

use crate::profile::Gauge;

/// A window that begins or ends this near to a beat is on it.
const NEAR: Duration = Duration::from_millis(250);

pub(super) struct Beat {
    length: Duration,
    last: Instant,
}

impl Beat {
    pub(super) fn new(began: Instant, length: Duration) -> Self {
        Self { length, last: began }
    }

    pub(super) fn due(&self) -> Instant {
        self.last + self.length
    }

    /// Moves on, and says how far off the beat the window was.
    pub(super) fn close(
        &mut self,
        began: Instant,
        ended: Instant,
        is_flush: bool,
    ) -> [(Gauge, Option<i64>); 2] {
        let nanos = |time: Duration| i64::try_from(time.as_nanos()).ok().filter(|_| time > NEAR);
        let (late_start, due) = (nanos(began.saturating_duration_since(self.last)), self.due());
        // Closing a large window takes time, which is no stall.
        let stall = if late_start.is_some() { self.length } else { self.length / 4 };
        let early_end = if is_flush && ended < due || ended >= due + stall {
            self.last = ended;
            None
        } else if let Some(early) = nanos(due.saturating_duration_since(ended)) {
            Some(early)
        } else {
            self.last = due;
            nanos(ended.saturating_duration_since(due)).map(|late| -late)
        };
        [(Gauge::LateStart, late_start), (Gauge::EarlyEnd, early_end)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_flush_or_a_stall_moves_the_beat() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let (mut beat, mut began) = (Beat::new(start, Duration::from_secs(15)), start);
        for (ended, is_flush, off_beat, due) in [
            (15, false, [None, None], 30),
            (21, false, [None, Some(9)], 30),
            (31, false, [Some(6), Some(-1)], 45),
            (40, true, [Some(1), None], 55),
            (99, false, [None, None], 114),
        ] {
            let gauges = beat.close(began, at(ended), is_flush);
            let seconds = gauges.map(|(_, nanos)| Some(nanos? / 1_000_000_000));
            assert_eq!((seconds, beat.due()), (off_beat, at(due)));
            began = at(ended);
        }
    }
}
