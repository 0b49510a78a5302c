//! What grew and what shrank between two sets of classes.

use std::cmp::Reverse;

use super::call_sites::{self, CallSite};
use super::classes::{Class, duration_ratio};
use super::entries::{Entries, ROOT};
use super::{Classes, Layout, percent};
use crate::profile::Error;

/// An entry's value before and after.
pub struct Change {
    /// Its value for each of the layout's sort keys. Empty for the total.
    pub names: Vec<String>,
    /// Scaled, if the comparison is normalized.
    pub base: i64,
    pub new: i64,
    pub growth: i64,
    /// The growth as a percentage of the whole base. From a base of nothing it is infinite.
    pub percent: f64,
    /// If the layout asks for them: how each of its calls changed, the largest change first.
    pub call_sites: Vec<(CallSite, Change)>,
}

/// A class of the base, its counterpart, and how they differ.
pub struct Comparison<'a> {
    pub base: &'a Class,
    pub new: &'a Class,
    pub total: Change,
    /// Every entry that changed: the largest change first, whichever its sign. With call sites,
    /// those within the layout's limit go by their growth.
    pub changes: Vec<Change>,
}

impl<'a> Comparison<'a> {
    /// Compares each class of `base` with its counterpart in `new`, by a flat `layout`. With
    /// `normalize`, the base is scaled to the duration of the new, unless its values are levels.
    pub fn between(
        base: &'a Classes<'_>,
        new: &'a Classes<'_>,
        layout: &Layout,
        normalize: bool,
    ) -> Result<Vec<Self>, Error> {
        base.check_match(new)?;
        let (mut entries, pairs) =
            (Entries::count(&[base, new], layout, |_, _| {}), base.classes.len());
        let sides = [(base, 0), (new, base.events.len())];
        let compare = |pair: usize| {
            let (base, new) = (&base.classes[pair], &new.classes[pair]);
            let is_scaled = normalize && !new.value_type.is_level();
            let ratio = is_scaled.then(|| duration_ratio(base.duration_nanos, new.duration_nanos));
            let ratio = ratio.transpose()?;
            let scale = |value| ratio.map_or(value, |ratio| (value as f64 * ratio).round() as i64);
            let change = |names, before, new: i64| {
                let growth = new.saturating_sub(scale(before));
                let percent = match scale(base.magnitude) {
                    0 if growth != 0 => f64::INFINITY.copysign(growth as f64),
                    whole => percent(growth, whole),
                };
                Change { names, base: scale(before), new, growth, percent, call_sites: Vec::new() }
            };
            let changes = (ROOT + 1..entries.all.len()).map(|id| {
                let [before, after] = [pair, pairs + pair]
                    .map(|column| entries.all[id].weights[column].measure(layout.children));
                (id, change(entries.names(id).map(String::from).collect(), before, after))
            });
            let mut changes = Vec::from_iter(changes.filter(|(_, change)| change.growth != 0));
            let size = |change: &Change| Reverse(change.growth.unsigned_abs());
            changes.sort_by(|(_, a), (_, b)| (size(a), &a.names).cmp(&(size(b), &b.names)));
            if layout.call_sites {
                // A service at capacity pays for a regression with less of everything else.
                let shown = layout.limit.min(changes.len());
                changes[..shown].sort_by_key(|(_, change)| Reverse(change.growth));
            }
            let (ids, mut changes): (Vec<_>, Vec<_>) = changes.into_iter().unzip();
            if layout.call_sites {
                let shown = || ids.iter().copied().take(layout.limit);
                let [before, after] =
                    sides.map(|side| entries.call_sites(side, pair, shown(), layout.names));
                for ((row, before), after) in changes.iter_mut().zip(before).zip(after) {
                    let sites = call_sites::changed(before, after).into_iter();
                    let sites =
                        sites.map(|(before, site)| (change(Vec::new(), before, site.value), site));
                    row.call_sites =
                        sites.filter(|it| it.0.growth != 0).map(|(it, site)| (site, it)).collect();
                    row.call_sites.sort_by_key(|(_, change)| size(change));
                }
            }
            Ok(Self { base, new, total: change(Vec::new(), base.total, new.total), changes })
        };
        (0..pairs).map(compare).collect()
    }

    /// The total or the entry that grew the most, or shrank the least.
    pub fn worst(&self) -> &Change {
        let changes = self.changes.iter();
        changes.fold(&self.total, |worst, it| if it.growth > worst.growth { it } else { worst })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::testing::profile_of;
    use crate::report::Event;

    #[test]
    fn growth_from_nothing_is_infinite_and_normalizing_needs_durations() {
        let profiles = [profile_of(&[]), profile_of(&["a 1"])];
        let [base, new] =
            profiles.each_ref().map(|it| Classes::single(Event::new(it, None).unwrap()));
        let compare = |normalize| Comparison::between(&base, &new, &Layout::default(), normalize);
        assert_eq!(compare(false).unwrap()[0].worst().percent, f64::INFINITY);
        assert!(compare(true).err().unwrap().to_string().contains("the base profile"));
    }
}
