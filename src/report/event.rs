//! The unit that every report works on.

use crate::profile::{Error, Label, Profile, Sample, ValueType};

/// One sample type of one profile: what a report measures.
#[derive(Clone, Copy, Debug)]
pub struct Event<'a> {
    pub(crate) profile: &'a Profile,
    pub(crate) sample_index: usize,
}

impl<'a> Event<'a> {
    /// The sample type that `selector` means.
    ///
    /// # Errors
    ///
    /// As [`Profile::sample_index`].
    pub fn new(profile: &'a Profile, selector: Option<&str>) -> Result<Self, Error> {
        Ok(Self { profile, sample_index: profile.sample_index(selector)? })
    }

    /// Every sample type of a profile.
    pub(crate) fn all(profile: &'a Profile) -> impl Iterator<Item = Self> {
        (0..profile.sample_types().len()).map(move |sample_index| Self { profile, sample_index })
    }

    pub(crate) fn value_type(&self) -> &'a ValueType {
        &self.profile.sample_types()[self.sample_index]
    }

    /// What percentages are of: the sum of its absolute values, or a saved diff's base.
    pub(crate) fn whole(self) -> i64 {
        let sizes = self.samples().map(|(_, value)| value.saturating_abs());
        self.diff_base().unwrap_or_else(|| sizes.fold(0, i64::saturating_add))
    }

    /// In a diff that Go's pprof saved, the total of the base, which percentages are of.
    pub(crate) fn diff_base(self) -> Option<i64> {
        if !self.profile.labels().iter().any(|it| self.profile.string(it.key) == Label::DIFF_BASE) {
            return None;
        }
        let base = self.samples().filter(|(sample, _)| self.is_of_diff_base(sample.labels));
        let sizes = base.map(|(_, value)| value.saturating_abs());
        Some(sizes.fold(0, i64::saturating_add)).filter(|&total| total > 0)
    }

    pub(super) fn is_of_diff_base(self, labels: &[Label]) -> bool {
        let value = self.profile.label(labels, Label::DIFF_BASE);
        value.is_some_and(|value| self.profile.label_text(value) == "true")
    }

    /// The samples that have a value for this event, with that value.
    pub(super) fn samples(self) -> impl Iterator<Item = (Sample<'a>, i64)> {
        let values = self.profile.samples().map(move |each| (each, each.values[self.sample_index]));
        values.filter(|(_, value)| *value != 0)
    }
}
