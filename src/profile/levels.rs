//! Operations on levels: values such as memory in use, which tell how things stood at a window's
//! end. Unlike time spent or bytes allocated, the levels of successive windows do not add up.

use super::peak::HighestPeak;
use super::{Error, Gauge, Profile, Requests, ValueType};

impl Profile {
    /// Sets the values of each [level](ValueType::is_level) to zero. Do so before merging a window
    /// with a later one of the same process.
    pub(crate) fn clear_levels(&mut self) {
        self.clear_values(ValueType::is_level);
    }

    /// The gauges that go with those types go too.
    pub(crate) fn clear_values(&mut self, is_cleared: impl Fn(&ValueType) -> bool) {
        for cleared in self.sample_types.iter().filter(|each| is_cleared(each)) {
            let gauges: &[Gauge] = match cleared {
                _ if cleared.is_peak() => &[Gauge::PeakTime],
                _ if cleared.is_level() => &[Gauge::Resident, Gauge::LevelsTime],
                _ => &Gauge::FLOWS,
            };
            gauges.iter().for_each(|&gauge| self.header.set_gauge(gauge, None));
            if !cleared.is_level() {
                self.header.set_requests(&Requests::default());
            }
        }
        let is_cleared: Vec<_> = self.sample_types.iter().map(is_cleared).collect();
        let values = self.values.iter_mut().zip(is_cleared.iter().cycle());
        values.filter(|(_, is_cleared)| **is_cleared).for_each(|(value, _)| *value = 0);
    }

    /// Merges with a later window of the same process, whose levels replace this one's.
    pub(crate) fn followed_by(mut self, mut later: Self) -> Result<Self, Error> {
        let mut peak = HighestPeak::default();
        [&mut self, &mut later].into_iter().for_each(|window| peak.take_from(window));
        self.clear_levels();
        Self::merge([&self, &later].into_iter().chain(&peak.finish()))
    }

    /// What happened in these samples during the window, without their labels. `None` if nothing did.
    #[cfg(feature = "push")]
    pub(crate) fn flows_of(&self, samples: &[super::Sample<'_>]) -> Option<Self> {
        self.unlabelled(samples.iter().copied(), false)
    }

    /// The levels without their labels, as a moment with no duration. `None` if there are none.
    #[cfg(feature = "push")]
    pub(crate) fn levels_at_end(&self) -> Option<Self> {
        let mut levels = self.unlabelled(self.samples(), true)?;
        levels.header = levels.header.at_end();
        Some(levels)
    }

    #[cfg(feature = "push")]
    fn unlabelled<'a>(
        &self,
        samples: impl Iterator<Item = super::Sample<'a>>,
        levels: bool,
    ) -> Option<Self> {
        let types = self.positions_of(|each| each.is_level() == levels);
        let bare = samples.map(|sample| super::Sample { labels: &[], ..sample });
        (!types.is_empty()).then(|| self.select(bare, &types)).filter(|it| !it.samples.is_empty())
    }

    /// The profile with only the sample types that are wanted. `None` if that is all of them, or none.
    #[cfg(feature = "push")]
    pub(crate) fn with_types(&self, is_wanted: impl Fn(&ValueType) -> bool) -> Option<Self> {
        let types = self.positions_of(is_wanted);
        (1..self.sample_types.len())
            .contains(&types.len())
            .then(|| self.select(self.samples(), &types))
    }

    #[cfg(feature = "push")]
    fn positions_of(&self, is_wanted: impl Fn(&ValueType) -> bool) -> Vec<usize> {
        (0..self.sample_types.len()).filter(|&at| is_wanted(&self.sample_types[at])).collect()
    }
}

impl super::Header {
    /// The header of the moment at which this one's time ends.
    #[cfg(any(feature = "push", feature = "pull"))]
    pub(crate) fn at_end(&self) -> Self {
        let time_nanos = self.time_nanos.saturating_add(self.duration_nanos);
        Self { time_nanos, duration_nanos: 0, ..self.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Builder;

    fn window(start: i64, samples: &[(&str, [i64; 2])]) -> Profile {
        let types = ["alloc_space", "inuse_space"].map(|name| ValueType::new(name, "bytes"));
        let mut builder = Builder::new(types);
        (builder.header_mut().time_nanos, builder.header_mut().duration_nanos) = (start, 10);
        for (name, values) in samples {
            let stack = [builder.frame(name)];
            builder.sample(&stack, &[], values);
        }
        builder.finish()
    }

    #[test]
    fn a_later_window_adds_its_allocations_and_replaces_the_levels() {
        let earlier = window(10, &[("kept", [5, 5]), ("freed", [0, 7])]);
        let both = earlier.followed_by(window(20, &[("kept", [1, 6])])).unwrap();
        assert_eq!((both.total(0), both.total(1), both.samples().len()), (6, 6, 1));
    }

    #[cfg(feature = "push")]
    #[test]
    fn levels_split_off_as_a_moment() {
        let shape = |part: Profile| {
            let (header, name) = (part.header(), part.sample_types()[0].name.clone());
            (name, part.samples().len(), part.total(0), header.time_nanos, header.duration_nanos)
        };
        let whole = window(10, &[("kept", [5, 4]), ("freed", [2, 0])]);
        assert_eq!(
            [whole.flows_of(&Vec::from_iter(whole.samples())), whole.levels_at_end()]
                .map(|part| shape(part.unwrap())),
            [("alloc_space".into(), 2, 7, 10, 10), ("inuse_space".into(), 1, 4, 20, 0)]
        );
    }
}
