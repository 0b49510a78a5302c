//! The labels that the inputs have, to tell someone whose `--label` matches nothing.

use std::collections::{BTreeMap, BTreeSet};

use crate::cli::terminal::units;
use crate::profile::{Label, Origin, Profile};

/// Span ids have a value for nearly every sample.
const MOST_KEPT: usize = 1000;
const MOST_LISTED: usize = 20;

#[derive(Default)]
pub struct LabelsSeen {
    files: usize,
    /// Every key, with its values if it is one that was asked for.
    values: BTreeMap<String, BTreeSet<String>>,
}

impl LabelsSeen {
    pub fn add(&mut self, profile: &Profile, origin: &Origin, wanted: &[(String, String)]) {
        self.files += 1;
        let mut add = |key: &str, value: &str| {
            let is_asked = wanted.iter().any(|it| it.0 == key);
            if !self.values.contains_key(key) && (is_asked || self.values.len() < MOST_KEPT) {
                self.values.insert(key.to_owned(), BTreeSet::new());
            }
            if let Some(values) = self.values.get_mut(key).filter(|_| is_asked)
                && !values.contains(value)
                && (values.len() < MOST_KEPT || wanted.iter().any(|it| it.1 == value))
            {
                values.insert(value.to_owned());
            }
        };
        origin.labels.iter().for_each(|(key, value)| add(key, value));
        origin.pid.iter().for_each(|pid| add(Label::PID, &pid.to_string()));
        for label in profile.labels() {
            add(profile.string(label.key), &profile.label_text(label.value));
        }
    }

    /// `None` if the label occurs, or no file was looked at.
    pub fn explain_absence(&self, (key, value): &(String, String)) -> Option<String> {
        let listed = |all: &mut dyn Iterator<Item = &String>| units::some_of(all, MOST_LISTED);
        Some(match self.values.get(key) {
            _ if self.files == 0 => return None,
            Some(values) if values.contains(value) => return None,
            Some(values) => {
                format!("no sample has {key}={value}; {key} is {}", listed(&mut values.iter())?)
            }
            None => match listed(&mut self.values.keys()) {
                Some(keys) => format!("no sample has the label {key}; the labels are {keys}"),
                None => format!("no sample has the label {key}, nor any other"),
            },
        })
    }
}
