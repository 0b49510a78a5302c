//! Noticing a file whose samples were already counted: a dump, a copy, or an earlier merge.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use crate::export::Role;
use crate::profile::Profile;

use super::plan::Accepted;
use super::source::ProfileSource;

/// Windows that follow each other may miss or overlap by this much, as two clocks measure them.
const SLACK_NANOS: i64 = 50_000_000;

/// Who recorded a file: the comments that hold its origin. A merge has those of all its sources.
#[derive(PartialEq, Eq, Hash)]
struct Recorders(BTreeSet<(String, String)>);

impl Recorders {
    /// `None` if the file names no process.
    fn of(profile: &Profile) -> Option<Self> {
        let remarks: BTreeSet<_> = profile.remarks().collect();
        let comments = profile.header().comments.iter().filter(|text| !remarks.contains(&***text));
        let parts = comments
            .filter_map(|text| text.split_once('='))
            .filter(|it| !["dump", "window"].contains(&it.0));
        let parts: BTreeSet<_> = parts.map(|(key, value)| (key.into(), value.into())).collect();
        Some(Self(parts)).filter(|all| all.0.iter().any(|(key, _)| key == "pid"))
    }

    /// How many there are at least: the most values that any part of the origin has.
    fn processes(&self) -> i64 {
        let mut values = BTreeMap::new();
        self.0.iter().for_each(|(key, _)| *values.entry(key).or_default() += 1);
        values.into_values().max().unwrap_or(1)
    }
}

struct Stretch {
    time: Range<i64>,
    is_dump: bool,
}

#[derive(Default)]
pub struct Repeats {
    single: HashMap<Recorders, Vec<Stretch>>,
    merged: HashMap<Recorders, Vec<Stretch>>,
}

impl Repeats {
    /// Whether to leave this file out. If not, its time counts as covered from now on.
    ///
    /// A window under the agent's own name always counts, and so does a dump's remainder.
    /// So does a file that the user named, unless it or the earlier one is a dump.
    pub fn is_repeat(&mut self, source: &ProfileSource, accepted: &Accepted) -> bool {
        let Accepted { profile, origin, .. } = accepted;
        let (Some(recorders), Some(mut time)) =
            (Recorders::of(profile), profile.header().time_range())
        else {
            return false;
        };
        // A merge sums the durations of processes that may have run side by side.
        let processes = recorders.processes();
        time.end = time.start + time.end.saturating_sub(time.start) / processes;
        let is_dump = origin.dump.is_some();
        let repeats = |earlier: &Stretch| {
            let overlap =
                time.end.min(earlier.time.end).saturating_sub(time.start.max(earlier.time.start));
            overlap > SLACK_NANOS && (is_dump || earlier.is_dump || source.is_found)
        };
        let is_resolved =
            source.role().is_some_and(|role| role != Role::Dump) || source.remainder.is_some();
        if !is_resolved && self.counted_of(&recorders).any(repeats) {
            return true;
        }
        let files = if processes > 1 { &mut self.merged } else { &mut self.single };
        let counted = files.entry(recorders).or_default();
        match counted.last_mut() {
            Some(last)
                if last.is_dump == is_dump
                    && last.time.end.abs_diff(time.start) <= SLACK_NANOS as u64 =>
            {
                last.time.end = time.end;
            }
            _ => counted.push(Stretch { time, is_dump }),
        }
        false
    }

    /// What has been counted of these processes, alone or as part of a merge.
    fn counted_of(&self, recorders: &Recorders) -> impl Iterator<Item = &Stretch> {
        let parts = (recorders.processes() > 1).then_some(&self.single).into_iter().flatten();
        let related = parts.chain(&self.merged).filter(|(other, _)| {
            other.0.is_subset(&recorders.0) || other.0.is_superset(&recorders.0)
        });
        related.map(|(_, counted)| counted).chain(self.single.get(recorders)).flatten()
    }
}
