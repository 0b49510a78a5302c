//! The heap at its highest point. Of several windows, the highest counts.

use super::kind::PEAK;
use super::{Kind, Profile, ValueType};

impl Profile {
    /// The bytes at the peak, if it has one.
    pub(crate) fn peak_bytes(&self) -> Option<i64> {
        self.sample_types.iter().rposition(ValueType::is_peak).map(|index| self.total(index))
    }

    /// For scrapers, which would add peaks up.
    #[cfg(feature = "pull")]
    pub(crate) fn without_peak(&self) -> Option<Self> {
        let first = self.sample_types.iter().position(ValueType::is_peak)?;
        Some(self.select(self.samples(), &Vec::from_iter(0..first)))
    }

    /// Whether it is a heap profile with no peak, as version 0.1.0 and Go write them.
    pub(crate) fn lacks_peak(&self) -> bool {
        self.sample_types.len() == 4 && Kind::Heap.sample_types().starts_with(&self.sample_types)
    }

    pub(super) fn lacks_peak_of(&self, other: &Self) -> bool {
        self.lacks_peak() && other.sample_types == Kind::Heap.sample_types()
    }

    /// Takes the memory in use for the peak, which was at least that.
    pub(crate) fn add_peak(&mut self) {
        let rows = self.values.chunks(self.sample_types.len());
        self.values = rows
            .flat_map(|row| row.iter().chain(&row[row.len() - PEAK.len()..]))
            .copied()
            .collect();
        if self.header.default_sample_type.is_empty() {
            self.header.default_sample_type = "inuse_space".into();
        }
        self.sample_types = Kind::Heap.sample_types();
    }
}

/// Keeps the peak of the highest of one process's windows out of their merge, to be added once.
#[derive(Default)]
pub(crate) struct HighestPeak(Option<(i64, Profile)>);

impl HighestPeak {
    pub(crate) fn take_from(&mut self, window: &mut Profile) {
        let Some(bytes) = window.peak_bytes() else { return };
        if self.0.as_ref().is_none_or(|&(highest, _)| bytes >= highest) {
            let mut peak = window.clone();
            peak.clear_values(|each| !each.is_peak());
            peak.header.duration_nanos = 0;
            self.0 =
                Some((bytes, peak.filter_samples(|it| it.values.iter().any(|&value| value != 0))));
        }
        window.clear_values(ValueType::is_peak);
    }

    pub(crate) fn finish(self) -> Option<Profile> {
        self.0.map(|(_, peak)| peak)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{Builder, Gauge};

    fn window(start: i64, values: &[i64]) -> Profile {
        let mut builder = Builder::new(Kind::Heap.sample_types().into_iter().take(values.len()));
        let header = builder.header_mut();
        (header.time_nanos, header.duration_nanos) = (start, 10);
        header.set_gauge(Gauge::PeakTime, Some(start + 5));
        header.set_gauge(Gauge::Resident, Some(start));
        let stack = [builder.frame("hoard")];
        builder.sample(&stack, &[], values);
        builder.finish()
    }

    fn totals(profile: &Profile) -> Vec<i64> {
        (0..profile.sample_types().len()).map(|index| profile.total(index)).collect()
    }

    #[test]
    fn of_two_windows_the_higher_peak_counts_and_the_later_levels() {
        let [high, low] = [[1, 10, 1, 10, 9, 90], [2, 20, 2, 20, 3, 30]];
        for (earlier, later, time) in [(high, low, 15), (low, high, 25)] {
            let both = window(10, &earlier).followed_by(window(20, &later)).unwrap();
            assert_eq!(totals(&both), [3, 30, later[2], later[3], 9, 90]);
            let gauges = [Gauge::PeakTime, Gauge::Resident].map(|it| both.header().gauge(it));
            assert_eq!((gauges, both.header().duration_nanos), ([Some(time), Some(20)], 20));
        }
    }

    #[test]
    fn a_profile_with_no_peak_merges_with_one_that_has_it() {
        let (old, new) = (window(10, &[1, 10, 2, 20]), window(20, &[1, 10, 1, 10, 5, 50]));
        for pair in [[&old, &new], [&new, &old]] {
            assert_eq!(totals(&Profile::merge(pair).unwrap()), [2, 20, 3, 30, 7, 70]);
        }
    }
}
