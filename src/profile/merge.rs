//! Summing and subtracting profiles.

use foldhash::HashSet;

use super::gauges::{Gauge, GaugeSums};
use super::merge_cache::MergeCache;
use super::requests::{RequestSums, Requests};
use super::separate::Separator;
use super::units::Measures;
use super::{Builder, Error, ErrorKind, Header, Importer, MergeKey, Profile, Sample, ValueType};

/// Sums profiles one at a time, in memory that follows the distinct stacks and not the inputs.
#[derive(Default)]
pub struct Merger {
    builder: Option<Builder>,
    cache: MergeCache,
    separator: Separator,
    comments: HashSet<String>,
    gauges: GaugeSums,
    requests: RequestSums,
    /// The sum of the absolute values of each type. While it fits, no sum of samples can wrap.
    magnitudes: Vec<i64>,
}

impl Merger {
    /// A merger that keeps apart the samples of profiles that differ in these ways, by giving them
    /// labels. A sample that already has such a label keeps its own.
    pub fn separating(separate: Vec<MergeKey>) -> Self {
        Self { separator: Separator::new(separate), ..Self::default() }
    }

    /// The first profile sets the types. After an error, the merger is as it was.
    pub fn add(&mut self, profile: &Profile) -> Result<(), Error> {
        self.add_labelled(profile, None)
    }

    /// As [`add`](Self::add), and keeps the profile's samples apart by one more numeric label.
    pub fn add_labelled(
        &mut self,
        profile: &Profile,
        label: Option<(&str, i64)>,
    ) -> Result<(), Error> {
        match self.builder.as_mut().map(|builder| &mut builder.profile) {
            Some(sum) if sum.lacks_peak_of(profile) => sum.add_peak(),
            Some(sum) if profile.lacks_peak_of(sum) => {
                let mut widened = profile.clone();
                widened.add_peak();
                return self.add_labelled(&widened, label);
            }
            _ => {}
        }
        if let Some(builder) = &self.builder {
            check_compatible(builder.profile(), profile)?;
        }
        self.magnitudes = self.magnitudes_with(profile)?;
        let builder = self.builder.get_or_insert_with(|| {
            let mut builder = Builder::like(profile);
            let header = builder.header_mut();
            header.duration_nanos = 0;
            header.comments.clear();
            builder
        });
        merge_header(builder.header_mut(), profile.header(), &mut self.comments);
        let mut added = self.separator.labels(profile, builder);
        added.extend(label.map(|(key, value)| builder.id_label(key, value)));
        self.gauges.add(profile);
        self.requests.add(profile);
        let digests = self.cache.digest_locations(profile);
        let mut importer = Importer::new(profile, builder);
        for sample in profile.samples().filter(has_value) {
            let stack = self.cache.stack(sample.stack, &digests, &mut importer);
            let labels = importer.labels(&sample, |_, labels| {
                for label in &added {
                    if labels.iter().all(|own| own.key != label.key) {
                        labels.push(*label);
                    }
                }
            });
            importer.target.add_values(stack, labels, sample.values);
        }
        Ok(())
    }

    /// The sum so far, if anything was added.
    pub(crate) fn sum(&self) -> Option<&Profile> {
        self.builder.as_ref().map(Builder::profile)
    }

    /// Gives the sum so far other types and units. After an error, the merger is as it was.
    pub(crate) fn convert(&mut self, to: &Measures) -> Result<(), Error> {
        let Some(Builder { profile, .. }) = &mut self.builder else { return Ok(()) };
        self.magnitudes = Measures::of(profile).convert(&self.magnitudes, to)?;
        profile.convert(to)
    }

    fn magnitudes_with(&self, profile: &Profile) -> Result<Vec<i64>, Error> {
        let mut sums = self.magnitudes.clone();
        sums.resize(profile.sample_types().len(), 0);
        for sample in profile.samples() {
            for (index, (sum, value)) in sums.iter_mut().zip(sample.values).enumerate() {
                *sum = sum.checked_add_unsigned(value.unsigned_abs()).ok_or_else(|| {
                    let what = format!("in the sum of {}", profile.sample_types()[index]);
                    Error::past_limit(&what, i64::MAX)
                })?;
            }
        }
        Ok(sums)
    }

    /// The sum. If nothing was added, it has no samples and no types.
    pub fn finish(self) -> Profile {
        let mut sum = self.builder.unwrap_or_else(|| Builder::new([])).finish();
        self.gauges.write(&mut sum.header);
        self.requests.write(&mut sum.header);
        if sum.samples().all(|it| has_value(&it)) { sum } else { sum.filter_samples(has_value) }
    }
}

impl Profile {
    /// Sums profiles.
    ///
    /// Samples with the same stack and labels become one, even if their images were loaded at
    /// different addresses, and samples whose values are all zero vanish. The result has the earliest
    /// time, the summed duration, the largest period, every distinct comment, and the first profile's
    /// `drop_frames` and `keep_frames`.
    ///
    /// # Errors
    ///
    /// If their sample types or period types differ, or a total would pass `i64::MAX`.
    pub fn merge<'a>(profiles: impl IntoIterator<Item = &'a Self>) -> Result<Self, Error> {
        let mut merger = Merger::default();
        profiles.into_iter().try_for_each(|profile| merger.add(profile))?;
        Ok(merger.finish())
    }

    /// This profile less `base`, stack by stack: what shrank is negative, and what did not change
    /// vanishes. The header is this profile's.
    #[cfg_attr(not(feature = "pull"), allow(dead_code))]
    pub(crate) fn diff(&self, base: &Self) -> Result<Self, Error> {
        let mut negated = base.clone();
        negated.values.iter_mut().for_each(|value| *value = value.saturating_neg());
        Ok(Self { header: self.header.clone(), ..Self::merge([self, &negated])? })
    }
}

fn has_value(sample: &Sample<'_>) -> bool {
    sample.values.iter().any(|&value| value != 0)
}

fn check_compatible(first: &Profile, other: &Profile) -> Result<(), Error> {
    let list =
        |types: &[ValueType]| types.iter().map(ValueType::to_string).collect::<Vec<_>>().join(", ");
    let (first_period, other_period) = (&first.header.period_type, &other.header.period_type);
    let message = if first.sample_types != other.sample_types {
        let (first, other) = (list(&first.sample_types), list(&other.sample_types));
        format!("the sample types [{other}] do not match [{first}]")
    } else if first_period != other_period {
        format!("the period type {other_period} does not match {first_period}")
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::Incompatible, message))
}

fn merge_header(sum: &mut Header, other: &Header, comments: &mut HashSet<String>) {
    if sum.time_nanos == 0 || (other.time_nanos != 0 && other.time_nanos < sum.time_nanos) {
        sum.time_nanos = other.time_nanos;
    }
    sum.duration_nanos = sum.duration_nanos.saturating_add(other.duration_nanos);
    sum.period = sum.period.max(other.period);
    for comment in &other.comments {
        let is_summed = Gauge::parse(comment).is_some() || Requests::is_comment(comment);
        if !is_summed && comments.insert(comment.clone()) {
            sum.comments.push(comment.clone());
        }
    }
    if sum.default_sample_type.is_empty() {
        sum.default_sample_type.clone_from(&other.default_sample_type);
    }
    if sum.doc_url.is_empty() {
        sum.doc_url.clone_from(&other.doc_url);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::testing::{contents, profile_of, random_profile, stacks};

    #[test]
    fn equal_stacks_meet_and_zeroes_vanish() {
        let base = profile_of(&["same 5", "a 2", "gone 1", "idle 0"]);
        let change = profile_of(&["same 5", "a 6", "fresh 3"]).diff(&base).unwrap();
        assert_eq!(stacks(&change), ["a 4", "fresh 3", "gone -1"]);
        assert_eq!(change.functions().len(), 3);
    }

    #[test]
    fn headers_combine() {
        let sources = [(0, 5, "x"), (30, 9, "y"), (20, 7, "x")].map(|(time, period, comment)| {
            let mut profile = profile_of(&[]);
            let header = profile.header_mut();
            (header.time_nanos, header.duration_nanos, header.period) = (time, 10, period);
            header.comments = vec![comment.into()];
            profile
        });
        let header = Profile::merge(&sources).unwrap().header;
        assert_eq!((header.time_nanos, header.duration_nanos, header.period), (20, 30, 9));
        assert_eq!(header.comments, ["x", "y"]);
    }

    #[test]
    fn a_refused_profile_changes_nothing() {
        let mut merger = Merger::default();
        merger.add(&profile_of(&["a 1"])).unwrap();
        let huge = profile_of(&["b 1", &format!("a {}", i64::MAX - 1)]);
        assert_eq!(merger.add(&huge).unwrap_err().kind(), ErrorKind::TooLarge);
        let other = Builder::new([ValueType::new("wall", "nanoseconds")]).finish();
        assert_eq!(
            merger.add(&other).unwrap_err().to_string(),
            "the sample types [wall/nanoseconds] do not match [samples/count]"
        );
        assert_eq!(stacks(&merger.finish()), ["a 1"]);
    }

    #[test]
    fn every_stack_keeps_its_total_wherever_its_image_was_loaded() {
        for seed in 0..100 {
            let sources = [seed, seed + 1000, seed].map(random_profile);
            let mut expected = contents(&sources[0]);
            for (stack, values) in sources[1..].iter().flat_map(contents) {
                let sums = expected.entry(stack).or_insert_with(|| vec![0; values.len()]);
                sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
            }
            let sum = Profile::merge(&sources).unwrap();
            assert_eq!(sum.validate(), Ok(()));
            assert_eq!(contents(&sum), expected, "seed {seed}");
            assert_eq!(sum.samples().len(), expected.len(), "seed {seed}");
        }
    }
}
