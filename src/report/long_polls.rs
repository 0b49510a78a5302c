//! Sums the long polls of a CPU profile by the program's function that they were mostly in.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::blocking::{BlockingSite, programs_labels, site};
use super::own_code::Boundary;
use super::{Event, OwnCode};
use crate::profile::blocking::{Role, Roles};
use crate::profile::{Label, LabelValue};

const MILLISECOND: i64 = 1_000_000;

/// Times are nanoseconds of CPU time.
#[derive(Clone, Copy, Default)]
pub struct Polls {
    /// Those that were first seen in the profile's time.
    begun: i64,
    pub time: i64,
    pub longest: i64,
}

impl Polls {
    pub fn and(self, other: Self) -> Self {
        Self {
            begun: self.begun.saturating_add(other.begun),
            time: self.time.saturating_add(other.time),
            longest: self.longest.max(other.longest),
        }
    }

    /// A poll may have begun before the profile did.
    pub fn count(self) -> i64 {
        self.begun.max((self.time > 0).into())
    }
}

#[derive(Default)]
pub struct LongPolls {
    /// That of the longest.
    pub site: BlockingSite,
    pub all: Polls,
    /// By the program's labels, the most time first.
    pub by_labels: Vec<(BTreeMap<String, String>, Polls)>,
}

/// `event` is CPU time. The function that held its workers for longest comes first.
pub fn long_polls(event: Event<'_>, own: &OwnCode) -> Vec<LongPolls> {
    let (profile, roles) = (event.profile, Roles::of(event.profile));
    let boundary = Boundary::new(profile, own);
    let mut functions = BTreeMap::<_, (LongPolls, BTreeMap<_, Polls>)>::new();
    // Each poll has given one nanosecond to a sample with its length.
    for (sample, count) in event.samples().filter(|&(_, count)| count > 0) {
        let nanos = |key| match profile.label(sample.labels, key)? {
            LabelValue::Number { value, .. } => Some(value.saturating_mul(MILLISECOND)),
            LabelValue::Text(_) => None,
        };
        let Some(longest) = nanos(Label::LONG_POLL) else { continue };
        if roles.frames(sample).any(|(_, role)| role == Role::BlockInPlace) {
            continue;
        }
        let before = nanos(Label::LONG_POLL_BEFORE);
        let time = longest.saturating_sub(before.unwrap_or(0)).saturating_mul(count);
        let polls = Polls { begun: if before.is_none() { count } else { 0 }, time, longest };
        let site = site(profile, sample, &roles, &boundary);
        let (sum, by_labels) = functions.entry(site.function.clone()).or_default();
        if longest >= sum.all.longest {
            sum.site = site;
        }
        sum.all = sum.all.and(polls);
        let labelled = by_labels.entry(programs_labels(profile, sample)).or_default();
        *labelled = labelled.and(polls);
    }
    let finish = |(sum, by_labels): (_, BTreeMap<_, Polls>)| {
        let mut by_labels = Vec::from_iter(by_labels);
        by_labels.sort_by_key(|(_, polls)| Reverse(polls.time));
        LongPolls { by_labels, ..sum }
    };
    let mut functions = Vec::from_iter(functions.into_values().map(finish));
    functions.sort_by_key(|function| Reverse(function.all.time));
    functions
}
