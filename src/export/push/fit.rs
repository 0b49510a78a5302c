//! Fitting a window to a collector's rules and limits, with its total unchanged.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use super::labels;
use super::series::{LabelSet, Series, Value};
use crate::export::settings::{Limits, Protocol};
use crate::export::snapshot::{Snapshot, plain_len};
use crate::profile::{Builder, Error, Label, LabelValue, Profile};

pub(super) struct Fitter {
    limits: Limits,
    protocol: Protocol,
    series: Series,
}

/// A window that the collector will accept.
pub(super) struct Fitted<'a> {
    pub(super) snapshot: &'a Snapshot,
    /// The labels of the whole window, without the service.
    pub(super) labels: Vec<(String, String)>,
    pub(super) profile: Cow<'a, Profile>,
    is_changed: bool,
}

impl Fitted<'_> {
    /// The gzipped pprof file, which for most windows need not be made again.
    pub(super) fn file(&self) -> Cow<'_, [u8]> {
        if self.is_changed {
            self.profile.encode_gzip().into()
        } else {
            self.snapshot.bytes().into()
        }
    }
}

impl Fitter {
    pub(super) fn new(limits: Limits, protocol: Protocol) -> Self {
        Self { limits, protocol, series: Series::new(limits.series) }
    }

    pub(super) fn fit<'a>(&mut self, snapshot: &'a Snapshot) -> Result<Fitted<'a>, Error> {
        let labels = labels::of_window(snapshot, self.protocol);
        let (mut profile, mut is_changed) = (snapshot.borrow_profile()?, false);
        if let Some(rest) = profile.without_peak() {
            (profile, is_changed) = (Cow::Owned(rest), true);
        }
        if let Some(relabelled) = self.relabel(&profile, labels::room_beside(labels.len())) {
            (profile, is_changed) = (Cow::Owned(relabelled), true);
        }
        if profile.samples().len() > self.limits.samples {
            (profile, is_changed) =
                (Cow::Owned(profile.fold_to_samples(self.limits.samples)), true);
        }
        if (is_changed || plain_len(snapshot.bytes()) > self.limits.bytes)
            && let Some(folded) = profile.folded_by(Profile::encoded_len, self.limits.bytes)
        {
            (profile, is_changed) = (Cow::Owned(folded), true);
        }
        Ok(Fitted { snapshot, labels, profile, is_changed })
    }

    /// The profile with valid and bounded sample labels, or `None` if it has those already.
    fn relabel(&mut self, profile: &Profile, room: usize) -> Option<Profile> {
        let mut weights = BTreeMap::new();
        for sample in profile.samples() {
            let (weight, _) = weights.entry(sample.label_set_id).or_insert((0_i64, sample.labels));
            *weight = weight.saturating_add(sample.values.last().copied().unwrap_or(0));
        }
        let mut sets: Vec<_> = weights.into_iter().collect();
        sets.sort_by_key(|&(_, (weight, _))| Reverse(weight));

        let now = Instant::now();
        self.series.forget_idle(now);
        let mut replacements = HashMap::new();
        for (id, (_, labels)) in sets {
            let given = read(profile, labels);
            let (traces, others): (LabelSet, _) =
                given.iter().cloned().partition(|(name, _)| Label::LINKS.contains(&name.as_str()));
            let mut sent = self.series.admit(self.make_valid(others, room), now);
            // Parca is sent each set as a series, whatever its names.
            sent.extend(traces.into_iter().filter(|_| self.protocol != Protocol::Parca));
            sent.sort();
            if sent != given {
                replacements.insert(id, sent);
            }
        }
        (!replacements.is_empty()).then(|| {
            profile.map_labels(|sample, target, labels| {
                if let Some(sent) = replacements.get(&sample.label_set_id) {
                    *labels = write(target, sent);
                }
            })
        })
    }

    fn make_valid(&self, labels: LabelSet, room: usize) -> LabelSet {
        let mut valid = LabelSet::new();
        for (name, value) in labels {
            let value = match value {
                Value::Text(text) => Value::Text(labels::valid_value(&text).into()),
                // The others drop numbers, but only after counting the samples that they keep apart.
                // A length of time would make a new series in each window.
                number if self.protocol == Protocol::Otlp && !Label::LENGTHS.contains(&&*name) => {
                    number
                }
                Value::Number { .. } => continue,
            };
            if valid.len() < room {
                let is_taken = |name: &str| valid.iter().any(|(taken, _)| taken == name);
                valid.push((labels::valid_name(&name, self.protocol, is_taken), value));
            }
        }
        valid.sort();
        valid
    }
}

fn read(profile: &Profile, labels: &[Label]) -> LabelSet {
    let read = |label: &Label| {
        let value = match label.value {
            LabelValue::Text(text) => Value::Text(profile.string(text).into()),
            LabelValue::Number { value, unit } => {
                Value::Number { value, unit: profile.string(unit).into() }
            }
        };
        (profile.string(label.key).into(), value)
    };
    let mut set: LabelSet = labels.iter().map(read).collect();
    set.sort();
    set
}

fn write(target: &mut Builder, labels: &LabelSet) -> Vec<Label> {
    let write = |(name, value): &(String, Value)| match value {
        Value::Text(text) => target.text_label(name, text),
        Value::Number { value, unit } => {
            Label::number(target.string(name), *value, target.string(unit))
        }
    };
    labels.iter().map(write).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::testing::{profile_of, stacks};

    const LIMITS: Limits = Limits { samples: 100, bytes: 2000, series: 10 };

    #[test]
    fn a_window_that_fits_is_sent_as_it_is() {
        let snapshot = Snapshot::new(&profile_of(&["a b thread_name=main 1", "a span_id=ab 1"]));
        let fitted = Fitter::new(LIMITS, Protocol::Pyroscope).fit(&snapshot).unwrap();
        assert!(matches!(fitted.file(), Cow::Borrowed(_)));
    }

    #[test]
    fn numbers_survive_only_where_the_collector_keeps_them() {
        let snapshot = Snapshot::new(&profile_of(&["a x-y=z tid=1 1", "a x-y=z tid=2 2"]));
        let sent =
            |protocol| stacks(&Fitter::new(LIMITS, protocol).fit(&snapshot).unwrap().profile);
        assert_eq!(sent(Protocol::Pyroscope), ["a x_y=z 3"]);
        assert_eq!(sent(Protocol::Otlp), ["a tid=1 x_y=z 1", "a tid=2 x_y=z 2"]);
    }

    #[test]
    fn long_names_are_folded_until_the_bytes_fit() {
        let lines: Vec<_> = (1..=50).map(|n| format!("main f{n}{} {n}", "x".repeat(200))).collect();
        let profile = profile_of(&lines.iter().map(String::as_str).collect::<Vec<_>>());
        let snapshot = Snapshot::new(&profile);
        let fitted = Fitter::new(LIMITS, Protocol::Pyroscope).fit(&snapshot).unwrap().profile;
        assert!((1000..=LIMITS.bytes).contains(&fitted.encode().len()));
        assert_eq!(fitted.total(0), profile.total(0));
        assert!(stacks(&fitted).contains(&lines[49]));
    }
}
