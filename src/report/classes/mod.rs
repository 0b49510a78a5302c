//! Sorting samples into classes, the columns of a report, by OProfile's rules.

mod identity;

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;

use foldhash::HashMap;

use super::keys::Facts;
use crate::profile::{Error, ErrorKind, Profile, Sample, ValueType};
use identity::Identity;

/// Each class is a column, and every row has a value in each.
const MAX_CLASSES: usize = 256;

/// One sample type of one profile: what a report measures.
#[derive(Clone, Copy, Debug)]
pub struct Event<'a> {
    pub(super) profile: &'a Profile,
    pub(super) sample_index: usize,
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
    pub fn all(profile: &'a Profile) -> impl Iterator<Item = Self> {
        (0..profile.sample_types().len()).map(move |sample_index| Self { profile, sample_index })
    }

    /// What the event's values measure.
    pub fn value_type(&self) -> &'a ValueType {
        &self.profile.sample_types()[self.sample_index]
    }

    /// The samples that have a value for this event, with that value.
    pub(super) fn samples(self) -> impl Iterator<Item = (Sample<'a>, i64)> {
        let values = self.profile.samples().map(move |each| (each, each.values[self.sample_index]));
        values.filter(|(_, value)| *value != 0)
    }
}

/// What to keep apart besides events, which never merge. The default merges all the rest.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Split {
    /// A class for each process.
    pub process: bool,
    /// A class for each thread: by its id if that was recorded, and otherwise by its name.
    pub thread: bool,
    /// A class for each CPU.
    pub cpu: bool,
    /// A class for each value of this label. It belongs to the event axis.
    pub label: Option<String>,
}

/// The one way in which the classes of a report differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Axis {
    /// The sample type, the period or the chosen label. A single class has this axis too.
    Event,
    /// The process.
    Process,
    /// The thread.
    Thread,
    /// The CPU.
    Cpu,
}

impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Event => "event",
            Self::Process => "process",
            Self::Thread => "thread",
            Self::Cpu => "cpu",
        })
    }
}

/// One column of a report.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Class {
    /// What sets it apart, for the head of a column: `cpu 3`.
    pub short_name: String,
    /// All that defines it.
    pub long_name: String,
    /// What its values measure.
    pub value_type: ValueType,
    /// The sampling period of its profiles.
    pub period: i64,
    /// The summed duration of its profiles.
    pub duration_nanos: i64,
    /// The sum of its values.
    pub total: i64,
    /// The sum of their absolute values: the base of percentages, even in a difference.
    pub magnitude: i64,
    /// The position of an event, and positions of samples in its profile.
    members: Vec<(usize, Vec<u32>)>,
}

/// Samples sorted into classes that differ along one [`Axis`].
#[derive(Clone, Debug)]
pub struct Classes<'a> {
    pub(super) events: Vec<Event<'a>>,
    classes: Vec<Class>,
    axis: Axis,
    shared: String,
}

/// A sample of a class.
pub(super) struct Member<'a> {
    /// A position in [`Classes::events`].
    pub event: usize,
    pub sample: Sample<'a>,
    pub value: i64,
}

impl<'a> Classes<'a> {
    /// Sorts the samples of `events` into classes, in order of CPU, process, thread and label,
    /// and then of sample type and period. No events give no classes.
    ///
    /// # Errors
    ///
    /// If the classes would differ along two axes, or there would be more than 256.
    pub fn arrange(events: &[Event<'a>], split: &Split) -> Result<Self, Error> {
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
        Self::named(&[event], group(&[event], &Split::default()), Axis::Event)
    }

    fn named(events: &[Event<'a>], groups: BTreeMap<Identity, Class>, axis: Axis) -> Self {
        let (identities, mut classes): (Vec<_>, Vec<_>) = groups.into_iter().unzip();
        let shared = identity::name(&identities, &mut classes);
        Self { events: events.to_vec(), classes, axis, shared }
    }

    /// The classes, in order.
    pub fn classes(&self) -> &[Class] {
        &self.classes
    }

    /// The way in which they differ.
    pub fn axis(&self) -> Axis {
        self.axis
    }

    /// What they all have in common, for a report's header.
    pub fn shared(&self) -> &str {
        &self.shared
    }

    /// Checks that these classes can be compared with `other`'s, pair by pair.
    ///
    /// # Errors
    ///
    /// If their numbers or axes differ (process and thread count as one), or a pair differs in its
    /// sample type or, on the event axis, its period.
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
        self.classes[class].members.iter().flat_map(|&(event, ref samples)| {
            let Event { profile, sample_index } = self.events[event];
            samples.iter().map(move |&index| {
                let sample = profile.sample(index as usize);
                Member { event, sample, value: sample.values[sample_index] }
            })
        })
    }

    pub(super) fn member_count(&self) -> usize {
        self.classes.iter().flat_map(|class| &class.members).map(|(_, samples)| samples.len()).sum()
    }
}

fn group(events: &[Event<'_>], split: &Split) -> BTreeMap<Identity, Class> {
    let mut classes = BTreeMap::<Identity, Class>::new();
    for (position, event) in events.iter().enumerate() {
        let facts = Facts::new(event.profile);
        let mut by_label_set = HashMap::<_, Vec<u32>>::default();
        for (index, sample) in (0..).zip(event.profile.samples()) {
            if sample.values[event.sample_index] != 0 {
                by_label_set.entry(sample.label_set_id).or_default().push(index);
            }
        }
        let mut by_identity = BTreeMap::<Identity, Vec<u32>>::new();
        for samples in by_label_set.into_values() {
            let labels = event.profile.sample(samples[0] as usize).labels;
            by_identity
                .entry(Identity::of(event, &facts, labels, split))
                .or_default()
                .extend(samples);
        }
        if by_identity.is_empty() && *split == Split::default() {
            // An idle service still has its one column, which a busy one can be compared with.
            by_identity.insert(Identity::of(event, &facts, &[], split), Vec::new());
        }
        for (identity, mut samples) in by_identity {
            let (class, header) = (classes.entry(identity).or_default(), event.profile.header());
            samples.sort_unstable();
            for &index in &samples {
                let value = event.profile.sample(index as usize).values[event.sample_index];
                class.total = class.total.saturating_add(value);
                class.magnitude = class.magnitude.saturating_add_unsigned(value.unsigned_abs());
            }
            (class.value_type, class.period) = (event.value_type().clone(), header.period);
            class.duration_nanos = class.duration_nanos.saturating_add(header.duration_nanos);
            class.members.push((position, samples));
        }
    }
    classes
}
