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

    /// Makes two profiles of these samples, without their labels: one of what happened during the
    /// window, and one of the levels at its end, with no duration. One with no types is left out.
    #[cfg(feature = "push")]
    pub(crate) fn split_levels(&self, samples: &[super::Sample<'_>]) -> impl Iterator<Item = Self> {
        [false, true].into_iter().filter_map(move |levels| {
            let mut types = Vec::from_iter(0..self.sample_types.len());
            types.retain(|&at| self.sample_types[at].is_level() == levels);
            let bare = samples.iter().map(|&sample| super::Sample { labels: &[], ..sample });
            let mut part = (!types.is_empty()).then(|| self.select(bare, &types))?;
            if levels {
                part.header = part.header.at_end();
            }
            Some(part)
        })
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
            Vec::from_iter(whole.split_levels(&Vec::from_iter(whole.samples())).map(shape)),
            [("alloc_space".into(), 2, 7, 10, 10), ("inuse_space".into(), 1, 4, 20, 0)]
        );
    }
}
