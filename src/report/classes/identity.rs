//! What defines a class: its order, its names, and the rule that only one axis may vary.

use std::collections::BTreeSet;

use super::{Axis, Class, Event, Split};
use crate::profile::{Error, ErrorKind, Label, ValueType};
use crate::report::Key;
use crate::report::keys::{Facts, UNKNOWN};

const MOST_VALUES_LISTED: usize = 5;

/// One part of an identity. Numbers sort by value, and before text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Merged,
    Number(i64),
    Text(String),
    Unknown,
}

impl Part {
    fn new(is_split: bool, value: impl FnOnce() -> Option<String>) -> Self {
        match is_split.then(value) {
            None => Self::Merged,
            Some(None) => Self::Unknown,
            Some(Some(text)) => match text.parse::<i64>() {
                Ok(number) if number.to_string() == text => Self::Number(number),
                _ => Self::Text(text),
            },
        }
    }

    fn describe(&self, prefix: &str) -> Option<String> {
        match self {
            Self::Merged => None,
            Self::Number(number) => Some(format!("{prefix}{number}")),
            Self::Text(text) => Some(format!("{prefix}{text}")),
            Self::Unknown => Some(format!("{prefix}{UNKNOWN}")),
        }
    }
}

/// The fields are in the order by which classes sort.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    cpu: Part,
    process: Part,
    thread: Part,
    label: Part,
    value_type: ValueType,
    period: i64,
    label_name: String,
}

impl Identity {
    pub fn of(event: &Event<'_>, facts: &Facts<'_>, labels: &[Label], split: &Split) -> Self {
        let label_name = split.label.clone().unwrap_or_default();
        let thread =
            || facts.label(labels, Label::TID).or_else(|| facts.value(labels, &Key::Thread));
        Self {
            cpu: Part::new(split.cpu, || facts.value(labels, &Key::Cpu)),
            process: Part::new(split.process, || facts.value(labels, &Key::Process)),
            thread: Part::new(split.thread, thread),
            label: Part::new(split.label.is_some(), || facts.label(labels, &label_name)),
            value_type: event.value_type().clone(),
            period: event.profile.header().period,
            label_name,
        }
    }

    /// Each part in words, or `None` where it is merged or not recorded.
    fn words(&self) -> [Option<String>; 6] {
        let thread_prefix = if matches!(self.thread, Part::Text(_)) { "" } else { "thread " };
        [
            Some(self.value_type.to_string()),
            (self.period != 0).then(|| format!("period {}", self.period)),
            self.label.describe(&format!("{}=", self.label_name)),
            self.process.describe("pid "),
            self.thread.describe(thread_prefix),
            self.cpu.describe("cpu "),
        ]
    }

    fn along(&self, axis: Axis) -> String {
        let words = self.words();
        let parts = match axis {
            Axis::Event => &words[..3],
            Axis::Process => &words[3..4],
            Axis::Thread => &words[4..5],
            Axis::Cpu => &words[5..],
        };
        join(parts.iter(), " ")
    }
}

fn join<'a>(words: impl Iterator<Item = &'a Option<String>>, separator: &str) -> String {
    words.flatten().map(String::as_str).collect::<Vec<_>>().join(separator)
}

/// The axis along which the identities differ.
pub fn axis(identities: &[&Identity]) -> Result<Axis, Error> {
    let values = |axis| {
        let mut seen = BTreeSet::new();
        let all = identities.iter().map(|identity| identity.along(axis));
        all.filter(|value| seen.insert(value.clone())).collect::<Vec<_>>()
    };
    let mut varying = vec![Axis::Event, Axis::Process, Axis::Thread, Axis::Cpu];
    varying.retain(|&axis| values(axis).len() > 1);
    if identities.iter().all(|identity| identity.process == identity.thread) {
        varying.retain(|&axis| axis != Axis::Thread);
    }
    let describe = |axis| {
        let mut values = values(axis);
        if values.len() > MOST_VALUES_LISTED {
            let more = values.split_off(MOST_VALUES_LISTED).len();
            values.push(format!("and {more} more"));
        }
        format!("{axis} ({})", values.join(", "))
    };
    match varying[..] {
        [] => Ok(Axis::Event),
        [axis] => Ok(axis),
        [first, second, ..] => Err(Error::new(
            ErrorKind::InvalidArgument,
            format!(
                "columns can differ in only one way, and these differ by {} and by {}; \
                 add --merge {second}",
                describe(first),
                describe(second),
            ),
        )),
    }
}

/// Names each class by its identity, and returns what they all share.
pub fn name(identities: &[Identity], classes: &mut [Class]) -> String {
    let all: Vec<_> = identities.iter().map(Identity::words).collect();
    let Some(first) = all.first() else { return String::new() };
    let is_shared: Vec<bool> =
        (0..first.len()).map(|part| all.iter().all(|words| words[part] == first[part])).collect();
    let parts = |words: &[Option<String>], shared: bool, separator| {
        let chosen = words.iter().zip(&is_shared).filter(|(_, is_shared)| **is_shared == shared);
        join(chosen.map(|(word, _)| word), separator)
    };
    for (class, words) in classes.iter_mut().zip(&all) {
        class.long_name = join(words.iter(), ", ");
        class.short_name =
            if all.len() == 1 { class.value_type.name.clone() } else { parts(words, false, " ") };
    }
    parts(first, true, ", ")
}
