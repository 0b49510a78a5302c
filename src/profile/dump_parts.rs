//! Taking a dump apart, so that a reader counts only what no other file holds.
//!
//! A dump is whole windows, and the start of one that was still open. That part's samples are marked.

#[cfg(feature = "cli")]
use super::{Error, Gauge, LabelValue};
use super::{Label, Profile};

impl Profile {
    #[cfg(sampling)]
    pub(crate) fn marked_as_open_part(&self) -> Self {
        let mut marked = self.map_labels(|_, target, labels| {
            let [key, unit] = [Label::WINDOW_START, "nanoseconds"].map(|text| target.string(text));
            labels.push(Label::number(key, self.header.time_nanos, unit));
        });
        marked.header.mark_requests_as_open_part();
        marked
    }

    /// The dump without the marks, and with the open part only if that `is_kept`.
    #[cfg(feature = "cli")]
    pub(crate) fn unmarked(mut self, is_kept: bool) -> Self {
        let requests = self.header.take_requests_of_open_part();
        if !is_kept {
            self.header.subtract_requests(&requests);
        }
        let mark = |labels: &[Label]| self.label(labels, Label::WINDOW_START);
        let Some(LabelValue::Number { value: start, .. }) =
            self.samples().find_map(|it| mark(it.labels))
        else {
            return self;
        };
        if is_kept {
            return self.map_labels(|_, target, labels| {
                labels.retain(|label| target.profile().string(label.key) != Label::WINDOW_START);
            });
        }
        let mut rest = self.filter_samples(|sample| mark(sample.labels).is_none());
        rest.header.duration_nanos = start.saturating_sub(rest.header.time_nanos);
        rest
    }

    /// The part of a merge of windows that fell in `time`, with the levels as they are.
    ///
    /// It is exact if the `others` are all the rest. Whatever else is not in `time` is taken off every
    /// stack alike, and a warning says so.
    #[cfg(feature = "cli")]
    pub(crate) fn part_during(
        self,
        time: &std::ops::Range<i64>,
        others: impl Iterator<Item = Self>,
    ) -> Result<Self, Error> {
        let mut merger = super::Merger::default();
        for mut other in others {
            other.clear_levels();
            merger.add(&other)?;
        }
        let (others, mut part) = (merger.finish(), self);
        for gauge in Gauge::FLOWS {
            let rest = part
                .header
                .gauge(gauge)
                .map(|all| all.saturating_sub(others.header.gauge(gauge).unwrap_or(0)));
            part.header.set_gauge(gauge, rest);
        }
        part.header.subtract_requests(&others.header.requests());
        // Stacks differ if either side was folded to fit.
        let rest = (!others.sample_types.is_empty()).then(|| part.diff(&others)).transpose()?;
        if let Some(rest) = rest.filter(|rest| rest.values.iter().all(|&value| value >= 0)) {
            part = rest;
            part.header.duration_nanos -= others.header.duration_nanos;
        }
        let length = time.end - time.start;
        let share = length as f64 / part.header.duration_nanos.max(1) as f64;
        if share < 0.99 {
            let is_flow = Vec::from_iter(part.sample_types.iter().map(|each| !each.is_level()));
            let values = part.values.iter_mut().zip(is_flow.iter().cycle());
            values.filter(|it| *it.1).for_each(|(it, _)| *it = (*it as f64 * share).round() as i64);
            let warning =
                "warning: a dump overlaps other files in part, so its share is an estimate";
            part.header.comments.push(warning.into());
        }
        (part.header.time_nanos, part.header.duration_nanos) = (time.start, length);
        Ok(part)
    }
}
