//! Sorting samples into classes, the columns of a report, by OProfile's rules.

mod identity;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::Event;
use super::keys::{Key, SampleKeys};
use crate::profile::{Error, ErrorKind, Label, Sample, ValueType};
use identity::{Axis, Identity};

/// Each class is a column, and every row has a value in each.
const MAX_CLASSES: usize = 256;

/// One column of a report.
#[derive(Clone, Debug, Default)]
pub struct Class {
    /// What sets it apart, for the head of a column: `cpu 3`.
    pub short_name: String,
    /// All that defines it.
    pub long_name: String,
    pub value_type: ValueType,
    pub period: i64,
    /// Summed over its profiles.
    pub duration_nanos: i64,
    pub total: i64,
    /// What percentages are of: the sum of its absolute values, or in a saved diff, of the base's.
    pub magnitude: i64,
    base_magnitude: i64,
    /// The position of an event, and of a sample in its profile.
    members: Vec<(u32, u32)>,
}

/// The columns of a report.
#[derive(Clone, Debug)]
pub struct Classes<'a> {
    pub(super) events: Vec<Event<'a>>,
    pub(crate) classes: Vec<Class>,
    /// The one way in which they differ.
    pub(crate) axis: Axis,
    /// What they all have in common, for a report's header.
    pub(crate) shared: String,
}

/// A sample of a class.
pub(super) struct Member<'a> {
    /// A position in [`Classes::events`].
    pub event: usize,
    pub sample: Sample<'a>,
    pub value: i64,
}

impl<'a> Classes<'a> {
    /// Sorts the samples of `events` into classes. Events never merge, and `split` names what else
    /// to keep apart: any of process, thread, CPU and one label. Only one [`Axis`] may then vary.
    pub(crate) fn arrange(events: &[Event<'a>], split: &[Key]) -> Result<Self, Error> {
        let groups = group(events, split);
        let axis = identity::axis(&groups.keys().collect::<Vec<_>>())?;
        if groups.len() > MAX_CLASSES {
            let count = groups.len();
            let message =
                format!("{count} columns are more than the limit of {MAX_CLASSES}; use --sort");
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        Ok(Self::named(events, groups, axis))
    }

    /// The one class of one event.
    pub fn single(event: Event<'a>) -> Self {
        Self::named(&[event], group(&[event], &[]), Axis::Event)
    }

    fn named(events: &[Event<'a>], groups: BTreeMap<Identity, Class>, axis: Axis) -> Self {
        let (identities, mut classes): (Vec<_>, Vec<_>) = groups.into_iter().unzip();
        let (names, shared) = identity::names(&identities);
        for (class, names) in classes.iter_mut().zip(names) {
            [class.short_name, class.long_name] = names;
        }
        Self { events: events.to_vec(), classes, axis, shared }
    }

    /// Checks that these classes can be compared with `other`'s, pair by pair.
    pub(super) fn check_match(&self, other: &Classes<'_>) -> Result<(), Error> {
        let is_task = |axis| matches!(axis, Axis::Process | Axis::Thread);
        let differ = |(ours, theirs): &(&Class, &Class)| {
            ours.value_type != theirs.value_type
                || (self.axis == Axis::Event && ours.period != theirs.period)
        };
        let (ours, theirs) = (self.classes.len(), other.classes.len());
        let reason = if ours != theirs {
            format!("one side has {ours} and the other {theirs}")
        } else if self.axis != other.axis && !(is_task(self.axis) && is_task(other.axis)) {
            format!("one side is split by {} and the other by {}", self.axis, other.axis)
        } else if let Some((ours, theirs)) = self.classes.iter().zip(&other.classes).find(differ) {
            format!("one side has {} and the other {}", ours.long_name, theirs.long_name)
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Incompatible, format!("the classes do not match: {reason}")))
    }

    pub(super) fn members(&self, class: usize) -> impl Iterator<Item = Member<'a>> {
        self.classes[class].members.iter().map(|&(event, sample)| {
            let Event { profile, sample_index } = self.events[event as usize];
            let sample = profile.sample(sample as usize);
            Member { event: event as usize, sample, value: sample.values[sample_index] }
        })
    }

    pub(super) fn member_count(&self) -> usize {
        self.classes.iter().map(|class| class.members.len()).sum()
    }
}

/// What to multiply the base by, so that it covers as long as the new.
pub fn duration_ratio(base_nanos: i64, new_nanos: i64) -> Result<f64, Error> {
    if base_nanos <= 0 || new_nanos <= 0 {
        let side = if base_nanos <= 0 { "base" } else { "new" };
        let message = format!("cannot normalize: the {side} profile does not record its duration");
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    Ok(new_nanos as f64 / base_nanos as f64)
}

fn group(events: &[Event<'_>], split: &[Key]) -> BTreeMap<Identity, Class> {
    let mut classes = BTreeMap::<Identity, Class>::new();
    for (position, event) in (0..).zip(events) {
        let mut by_labels = HashMap::<&[Label], Vec<(u32, i64)>>::default();
        if split.is_empty() {
            // An idle service still has its one column, which a busy one can be compared with.
            by_labels.insert(&[], Vec::new());
        }
        for (index, sample) in (0..).zip(event.profile.samples()) {
            let value = sample.values[event.sample_index];
            if value != 0 {
                by_labels.entry(sample.labels).or_default().push((index, value));
            }
        }
        let (keys, header) = (SampleKeys::new(event.profile), event.profile.header());
        let mut timed = BTreeSet::new();
        for (labels, samples) in by_labels {
            let identity = Identity::of(event, &keys, labels, split);
            let class = classes.entry(identity.clone()).or_default();
            if timed.insert(identity) {
                (class.value_type, class.period) = (event.value_type().clone(), header.period);
                class.duration_nanos = class.duration_nanos.saturating_add(header.duration_nanos);
            }
            let is_base = event.is_of_diff_base(labels);
            for (index, value) in samples {
                let base = if is_base { value.unsigned_abs() } else { 0 };
                class.base_magnitude = class.base_magnitude.saturating_add_unsigned(base);
                class.total = class.total.saturating_add(value);
                class.magnitude = class.magnitude.saturating_add_unsigned(value.unsigned_abs());
                class.members.push((position, index));
            }
        }
    }
    for class in classes.values_mut().filter(|class| class.base_magnitude > 0) {
        class.magnitude = class.base_magnitude;
    }
    classes
}
