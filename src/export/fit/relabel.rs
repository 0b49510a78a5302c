//! Giving a profile's samples labels that are valid, few, and make a bounded number of series.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use super::labels;
use super::series::{LabelSet, Series, Value};
use crate::export::settings::Protocol;
use crate::profile::{Builder, Label, LabelValue, Profile};

pub(in crate::export) struct Relabeller {
    protocol: Protocol,
    series: Series,
}

impl Relabeller {
    pub(in crate::export) fn new(most_series: usize, protocol: Protocol) -> Self {
        Self { protocol, series: Series::new(most_series) }
    }

    /// The profile with at most `room` labels on a sample, or `None` if nothing need change.
    pub(in crate::export) fn relabel(&mut self, profile: &Profile, room: usize) -> Option<Profile> {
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
