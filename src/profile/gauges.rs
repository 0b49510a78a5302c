//! What a window says of its process as a whole, in comments such as `resident=104857600`.

use super::{Header, Profile};

/// Each is absent where the system does not tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Gauge {
    /// Bytes in memory, at the window's end.
    Resident,
    /// By how many bytes the resident size grew beyond what the heap's profile explains.
    UnexplainedGrowth,
    /// The nanoseconds for which the host's threads were ready and waited for a CPU.
    RunQueueWait,
    /// The nanoseconds for which the cgroup was stopped at its CPU limit.
    Throttled,
    /// When the heap was at its peak, in nanoseconds since 1970.
    PeakTime,
    /// When memory in use was read, if that was before the window's end.
    LevelsTime,
    /// How many nanoseconds after its beat the window began.
    LateStart,
    /// How many nanoseconds before the next beat it ended. Negative if it ended after it.
    EarlyEnd,
}

impl Gauge {
    const NAMES: [(Self, &str); 8] = [
        (Self::Resident, "resident="),
        (Self::UnexplainedGrowth, "unexplained_growth="),
        (Self::RunQueueWait, "run_queue_wait="),
        (Self::Throttled, "throttled="),
        (Self::PeakTime, "peak_time="),
        (Self::LevelsTime, "levels_time="),
        (Self::LateStart, "late_start="),
        (Self::EarlyEnd, "early_end="),
    ];
    /// Those that add up over time.
    pub(super) const FLOWS: [Self; 3] =
        [Self::UnexplainedGrowth, Self::RunQueueWait, Self::Throttled];

    pub(super) fn parse(comment: &str) -> Option<(Self, i64)> {
        let with = |(gauge, name)| Some((gauge, comment.strip_prefix(name)?.parse().ok()?));
        Self::NAMES.into_iter().find_map(with)
    }
}

impl Header {
    /// An open window repeats a gauge as it changes, so the last counts.
    pub(crate) fn gauge(&self, gauge: Gauge) -> Option<i64> {
        let mut all = self.comments.iter().rev().filter_map(|comment| Gauge::parse(comment));
        all.find(|&(own, _)| own == gauge).map(|(_, value)| value)
    }

    pub(crate) fn set_gauge(&mut self, gauge: Gauge, value: Option<i64>) {
        self.comments.retain(|comment| Gauge::parse(comment).is_none_or(|(own, _)| own != gauge));
        let (_, name) = Gauge::NAMES[gauge as usize];
        self.comments.extend(value.map(|value| format!("{name}{value}")));
    }
}

/// The gauges of a merge. Beside levels, the resident size is summed as they are. Else the latest counts.
#[derive(Default)]
pub(super) struct GaugeSums {
    values: [Option<i64>; Gauge::NAMES.len()],
    latest_end: i64,
}

impl GaugeSums {
    pub(super) fn add(&mut self, profile: &Profile) {
        let header = profile.header();
        let end = header.time_nanos.saturating_add(header.duration_nanos);
        let has_levels = profile.sample_types().iter().any(|each| each.name == "inuse_space");
        for ((gauge, _), sum) in Gauge::NAMES.into_iter().zip(&mut self.values) {
            let Some(value) = header.gauge(gauge) else { continue };
            *sum = Some(match (gauge, *sum) {
                // A merge has no beat.
                (Gauge::LateStart | Gauge::EarlyEnd, _) => continue,
                (_, None) => value,
                (Gauge::PeakTime | Gauge::LevelsTime, Some(other)) => value.max(other),
                (Gauge::Resident, Some(other)) if !has_levels => {
                    if end >= self.latest_end {
                        value
                    } else {
                        other
                    }
                }
                (_, Some(other)) => value.saturating_add(other),
            });
        }
        self.latest_end = self.latest_end.max(end);
    }

    pub(super) fn write(&self, header: &mut Header) {
        let values = Gauge::NAMES.into_iter().zip(self.values).filter(|(_, value)| value.is_some());
        values.for_each(|((gauge, _), value)| header.set_gauge(gauge, value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::testing::profile_of;

    #[test]
    fn a_merge_sums_the_waits_even_if_equal_and_keeps_the_latest_size() {
        let window = |start, comments: &[&str]| {
            let mut profile = profile_of(&[]);
            profile.header.time_nanos = start;
            profile.header.comments = comments.iter().map(|&it| it.into()).collect();
            profile
        };
        let windows = [
            window(20, &["resident=1", "throttled=5", "resident=7", "resident=many"]),
            window(10, &["resident=9", "throttled=5"]),
        ];
        let merged = Profile::merge(&windows).unwrap();
        assert_eq!(merged.header.comments, ["resident=many", "resident=7", "throttled=10"]);
    }
}
