//! Counting each moment of a process once, though several of the agent's files may hold it.
//!
//! A window may be in a snapshot, in a spool for each collector, in its open file and in any number of
//! dumps. They are taken in that order. Of a dump, only what the others lack is read.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use super::source::{ProfileSource, Remainder};
use crate::export::{FileName, Role};
use crate::profile::{Kind, Origin};

/// Windows that follow each other may miss or overlap by this much, as two clocks measure them.
const SLACK_NANOS: i64 = 2_000_000;

struct AgentFile<'a> {
    index: usize,
    source: &'a ProfileSource,
    name: FileName,
    time: Range<i64>,
    process: OnceCell<Option<Origin>>,
}

impl AgentFile<'_> {
    /// Decodes the two only if their names and times leave a doubt.
    fn has_process_of(&self, other: &Self) -> bool {
        let process = |file: &Self| {
            let origin =
                || Some(Origin { dump: None, window: None, ..file.source.decode().ok()?.origin() });
            file.process.get_or_init(origin).clone()
        };
        (self.name.pid, &self.time) == (other.name.pid, &other.time)
            || process(self).is_some_and(|own| Some(own) == process(other))
    }

    fn shared_time(&self, other: &Self) -> i64 {
        self.time.end.min(other.time.end).saturating_sub(self.time.start.max(other.time.start))
    }

    fn length(&self) -> i64 {
        self.shared_time(self)
    }
}

/// Drops the files that add nothing, and says of a dump what it adds. One that the user named stays,
/// for the warning that it is skipped.
pub fn resolve_overlaps(sources: &mut Vec<ProfileSource>) {
    let mut changes = BTreeMap::new();
    Kind::ALL.iter().for_each(|&kind| plan_kind(sources, kind, &mut changes));
    let mut indexes = 0..;
    sources.retain_mut(|source| match indexes.next().and_then(|index| changes.remove(&index)) {
        Some(None) => source.role() == Some(Role::Dump) && !source.is_found,
        change => {
            source.remainder = change.flatten();
            true
        }
    });
}

/// Enters `None` for a source that adds nothing.
fn plan_kind(
    sources: &[ProfileSource],
    kind: Kind,
    changes: &mut BTreeMap<usize, Option<Remainder>>,
) {
    let named =
        sources.iter().enumerate().filter_map(|(index, it)| Some((index, it, it.agent_name?)));
    let named = named.filter(|(.., name)| name.kind == kind);
    if named.clone().all(|(.., name)| name.role == Role::Snapshot) {
        return;
    }
    let mut files = Vec::from_iter(named.filter_map(|(index, source, name)| {
        Some(AgentFile { index, source, name, time: source.peek_time()?, process: OnceCell::new() })
    }));
    files.sort_by_key(|file| (file.name.role, Reverse(file.time.end)));
    let (mut counted, mut longest) = (BTreeMap::<_, &AgentFile<'_>>::new(), 0);
    for file in &files {
        let near = (file.time.start.saturating_sub(longest), 0)..(file.time.end, 0);
        let others = counted.range(near).map(|(_, other)| *other).filter(|other| {
            let least = SLACK_NANOS.min(file.length().min(other.length()) / 2);
            file.shared_time(other) > least && file.has_process_of(other)
        });
        let change = match file.name.role {
            // The clock may have stepped back.
            Role::Snapshot => None,
            Role::Dump => Some(Vec::from_iter(others))
                .filter(|all| !all.is_empty())
                .map(|all| remainder(file, &all)),
            _ => { others }.next().map(|_| None),
        };
        if !matches!(change, Some(None)) {
            counted.insert((file.time.start, file.index), file);
            longest = longest.max(file.length());
        }
        changes.extend(change.map(|change| (file.index, change)));
    }
}

/// What a dump adds to `others`, which are in the order of their starts.
fn remainder(dump: &AgentFile<'_>, others: &[&AgentFile<'_>]) -> Option<Remainder> {
    let (mut reached, mut length, mut end) = (dump.time.start, 0, 0);
    for covered in others
        .iter()
        .map(|other| other.time.clone())
        .chain(std::iter::once(dump.time.end..i64::MAX))
    {
        if covered.start.saturating_sub(reached) > SLACK_NANOS {
            (length, end) = (length + (covered.start - reached), covered.start);
        }
        reached = reached.max(covered.end);
    }
    let is_inside = |other: &&&AgentFile<'_>| {
        other.name.role != Role::Dump && other.length() - dump.shared_time(other) <= SLACK_NANOS
    };
    let inside = others.iter().filter(is_inside);
    let goes_on = |other: &&AgentFile<'_>| {
        other.name.role != Role::Dump && other.time.end - dump.time.end > SLACK_NANOS
    };
    (length > 0).then(|| Remainder {
        has_open_part: !others.iter().any(goes_on),
        time: end - length..end,
        inside: inside.filter_map(|other| Some(other.source.path()?.to_owned())).collect(),
    })
}
