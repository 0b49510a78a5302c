//! What defines a class: its order, its names, and the rule that only one axis may vary.

use std::collections::BTreeSet;
use std::fmt;

use crate::profile::{Error, ErrorKind, Label, ValueType};
use crate::report::keys::{SampleKeys, UNKNOWN};
use crate::report::{Event, Key};

const MOST_VALUES_LISTED: usize = 5;

/// A way in which classes may differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    /// The sample type, the period or the chosen label. A single class has this axis too.
    Event,
    Process,
    Thread,
    Cpu,
}

impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// The value of a key that is split by. Numbers sort by value, and before text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum SplitValue {
    Number(i64),
    Text(String),
    Unknown,
}

impl SplitValue {
    fn new(text: Option<String>) -> Self {
        text.map_or(Self::Unknown, |text| match text.parse::<i64>() {
            Ok(number) if number.to_string() == text => Self::Number(number),
            _ => Self::Text(text),
        })
    }

    fn after(&self, prefix: &str) -> String {
        match self {
            Self::Number(number) => format!("{prefix}{number}"),
            Self::Text(text) => format!("{prefix}{text}"),
            Self::Unknown => format!("{prefix}{UNKNOWN}"),
        }
    }
}

/// The fields are in the order by which classes sort. What is not split by is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    cpu: Option<SplitValue>,
    process: Option<SplitValue>,
    thread: Option<SplitValue>,
    label: Option<(String, SplitValue)>,
    value_type: ValueType,
    period: i64,
}

impl Identity {
    pub fn of(event: &Event<'_>, keys: &SampleKeys<'_>, labels: &[Label], split: &[Key]) -> Self {
        let (value_type, period) = (event.value_type().clone(), event.profile.header().period);
        let mut identity = Self { value_type, period, ..Self::default() };
        for key in split {
            let tid = keys.label(labels, Label::TID).filter(|_| *key == Key::Thread);
            let value = SplitValue::new(tid.or_else(|| keys.value(labels, key)));
            match key {
                Key::Process => identity.process = Some(value),
                Key::Thread => identity.thread = Some(value),
                Key::Label(name) => identity.label = Some((name.clone(), value)),
                _ => identity.cpu = Some(value),
            }
        }
        identity
    }

    /// Each part in words, or `None` where it is merged or not recorded.
    fn words(&self) -> [Option<String>; 6] {
        let thread_prefix =
            if matches!(self.thread, Some(SplitValue::Text(_))) { "" } else { "thread " };
        [
            Some(self.value_type.to_string()),
            (self.period != 0).then(|| format!("period {}", self.period)),
            self.label.as_ref().map(|(name, value)| value.after(&format!("{name}="))),
            self.process.as_ref().map(|value| value.after("pid ")),
            self.thread.as_ref().map(|value| value.after(thread_prefix)),
            self.cpu.as_ref().map(|value| value.after("cpu ")),
        ]
    }

    fn along(&self, axis: Axis) -> String {
        let parts = match axis {
            Axis::Event => 0..3,
            Axis::Process => 3..4,
            Axis::Thread => 4..5,
            Axis::Cpu => 5..6,
        };
        join(self.words()[parts].iter(), " ")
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
        let more = values.drain(MOST_VALUES_LISTED.min(values.len())..).len();
        values.extend((more > 0).then(|| format!("and {more} more")));
        format!("{axis} ({})", values.join(", "))
    };
    let [first, second, ..] = varying[..] else { return Ok(varying.pop().unwrap_or(Axis::Event)) };
    let message = format!(
        "columns can differ in only one way, and these differ by {} and by {}; add --merge {second}",
        describe(first),
        describe(second),
    );
    Err(Error::new(ErrorKind::InvalidArgument, message))
}

/// The short and the long name of each identity, and what they all share.
pub fn names(identities: &[Identity]) -> (Vec<[String; 2]>, String) {
    let all: Vec<_> = identities.iter().map(Identity::words).collect();
    let Some(first) = all.first() else { return Default::default() };
    let is_shared: Vec<bool> =
        (0..first.len()).map(|part| all.iter().all(|words| words[part] == first[part])).collect();
    let parts = |words: &[Option<String>], shared: bool, separator| {
        let chosen = words.iter().zip(&is_shared).filter(|(_, is_shared)| **is_shared == shared);
        join(chosen.map(|(word, _)| word), separator)
    };
    let names = identities.iter().zip(&all).map(|(identity, words)| match all.len() {
        1 => [identity.value_type.name.clone(), join(words.iter(), ", ")],
        _ => [parts(words, false, " "), join(words.iter(), ", ")],
    });
    (names.collect(), parts(first, true, ", "))
}
