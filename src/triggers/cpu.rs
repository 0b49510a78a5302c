//! Notices that the process's CPU use stays high.

use std::time::{Duration, Instant};

/// Use is averaged over this long, since a CPU quota stops a process for tens of milliseconds.
const STEP: Duration = Duration::from_secs(1);

/// A moment, and the CPU time that the process had used by then.
type Reading = (Instant, Duration);

pub(super) struct CpuWatch {
    /// Of one core.
    percent: u32,
    length: Duration,
    last: Option<Reading>,
    /// Every step since then has been above the threshold.
    high_since: Option<Reading>,
}

impl CpuWatch {
    pub(super) fn new(percent: u32, length: Duration) -> Self {
        Self { percent, length, last: None, high_since: None }
    }

    /// The reason for a dump, if there is one.
    pub(super) fn look(&mut self, now: Instant, cpu: Duration) -> Option<String> {
        let percent_since =
            |(then, used): Reading| 100.0 * cpu.saturating_sub(used).div_duration_f64(now - then);
        let last = *self.last.get_or_insert((now, cpu));
        if now - last.0 < STEP {
            return None;
        }
        self.last = Some((now, cpu));
        let is_high = percent_since(last) > f64::from(self.percent);
        self.high_since = is_high.then(|| self.high_since.unwrap_or(last));
        let since = self.high_since.filter(|since| now - since.0 >= self.length)?;
        let (used, seconds) = (percent_since(since), (now - since.0).as_secs());
        Some(format!("cpu: {used:.0}% of a core for {seconds} s, above {}%", self.percent))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_use_that_stays_high_counts() {
        let (start, mut used) = (Instant::now(), Duration::ZERO);
        let mut watch = CpuWatch::new(150, STEP * 3);
        let mut reasons = Vec::new();
        for (second, percent) in (0..).zip([0, 400, 400, 140, 160, 200, 180, 180, 0, 400]) {
            used += STEP * percent / 100;
            reasons.extend(watch.look(start + STEP * second, used).map(|why| (second, why)));
            assert_eq!(watch.look(start + STEP * second + STEP / 5, used), None);
        }
        let reason = |seconds| format!("cpu: 180% of a core for {seconds} s, above 150%");
        assert_eq!(reasons, [(6, reason(3)), (7, reason(4))]);
    }
}
