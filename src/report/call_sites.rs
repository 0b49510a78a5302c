//! Where in its own function a row's samples were, once they are charged to the program's code:
//! the line, and the library function that was called there.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::entries::{Entries, EntryId};
use super::frames::Names;
use super::own_code::CALLEE_LABEL;
use super::{Classes, Hierarchy};
use crate::profile::{LabelValue, short_name};

/// A line of the program's, and what it called.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallSite {
    /// Empty without debug info.
    pub file: String,
    pub line: i64,
    /// Empty for what the line did itself.
    pub callee: String,
    pub value: i64,
}

impl Hierarchy<'_> {
    /// The sites of each row in the first class. Only rows of the last level have any.
    pub(crate) fn call_sites(&mut self) -> Vec<Vec<CallSite>> {
        if self.rows.is_empty() {
            return Vec::new();
        }
        let rows = self.rows.iter().map(|row| row.entry);
        self.entries.call_sites((self.classes, 0), 0, rows, self.layout.names)
    }
}

impl<'a> Entries<'a> {
    /// The sites that make up the own value of each of the `wanted` entries in one class, the
    /// heaviest first. The events of `side` begin at `first_event` among those that were counted.
    pub fn call_sites(
        &mut self,
        (side, first_event): (&Classes<'a>, usize),
        class: usize,
        wanted: impl Iterator<Item = EntryId>,
        names: Names,
    ) -> Vec<Vec<CallSite>> {
        let rows: HashMap<EntryId, usize> = wanted.zip(0..).collect();
        let mut sums = HashMap::<(usize, &str, i64, &str), i64>::default();
        for mut member in side.members(class) {
            let profile = side.events[member.event].profile;
            member.event += first_event;
            member.sample.stack = &member.sample.stack[..member.sample.stack.len().min(1)];
            let Some(&row) = rows.get(&self.of_frames(&member)[0]) else { continue };
            let leaf =
                member.sample.stack.first().and_then(|&id| profile.location(id).lines.first());
            let (file, line) = leaf.map_or(("", 0), |leaf| {
                (profile.string(profile.function(leaf.function).filename), leaf.line)
            });
            let callee = match profile.label(member.sample.labels, CALLEE_LABEL) {
                Some(LabelValue::Text(name)) => profile.string(name),
                _ => "",
            };
            let sum = sums.entry((row, file, line, callee)).or_default();
            *sum = sum.saturating_add(member.value);
        }
        let mut sites = vec![Vec::new(); rows.len()];
        for ((row, file, line, callee), value) in sums {
            let callee = if names == Names::Short { short_name(callee) } else { callee.into() };
            sites[row].push(CallSite { file: file.into(), line, callee: callee.into(), value });
        }
        sites.into_iter().map(summed).collect()
    }
}

/// Sums the sites that are equal, as the instances of a generic callee are once shortened.
fn summed(mut sites: Vec<CallSite>) -> Vec<CallSite> {
    sites.sort();
    sites.dedup_by(|next, kept| {
        let is_same =
            (&next.file, next.line, &next.callee) == (&kept.file, kept.line, &kept.callee);
        kept.value = kept.value.saturating_add(if is_same { next.value } else { 0 });
        is_same
    });
    sites.retain(|site| site.value != 0);
    sites.sort_by_key(|site| Reverse(site.value.unsigned_abs()));
    sites
}

/// How the calls of one function changed. Lines move between builds, so each callee is one site, at
/// its heaviest line on the new side. Each has its new value, beside that of the base.
pub(super) fn changed(base: Vec<CallSite>, new: Vec<CallSite>) -> Vec<(i64, CallSite)> {
    let mut by_callee = BTreeMap::<String, (i64, CallSite)>::new();
    let new = new.into_iter().map(|site| (true, site.value, site));
    // A line of the base means nothing in the new source.
    let base = base.into_iter().map(|site| (false, site.value, CallSite { line: 0, ..site }));
    for (is_new, value, site) in new.chain(base) {
        let (before, after) =
            by_callee.entry(site.callee.clone()).or_insert((0, CallSite { value: 0, ..site }));
        let sum = if is_new { &mut after.value } else { before };
        *sum = sum.saturating_add(value);
    }
    by_callee.into_values().collect()
}
