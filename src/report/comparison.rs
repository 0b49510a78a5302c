//! What grew and what shrank between two sets of classes.

use std::cmp::Reverse;

use super::classes::{Class, duration_ratio};
use super::entries::{Entries, ROOT};
use super::{Classes, Layout, percent};
use crate::profile::Error;

/// An entry's value before and after.
#[derive(Debug)]
pub struct Change {
    /// Its value for each of the layout's sort keys. Empty for the total.
    pub names: Vec<String>,
    /// Scaled, if the comparison is normalized.
    pub base: i64,
    pub new: i64,
    pub growth: i64,
    /// The growth as a percentage of the whole base. From a base of nothing it is infinite.
    pub percent: f64,
}

/// A class of the base, its counterpart, and how they differ.
pub struct Comparison<'a> {
    pub base: &'a Class,
    pub new: &'a Class,
    pub total: Change,
    /// Every entry that changed: the largest change first, whichever its sign.
    pub changes: Vec<Change>,
}

impl<'a> Comparison<'a> {
    /// Compares each class of `base` with its counterpart in `new`. With `normalize`, the base is
    /// scaled to the duration of the new, unless its values are levels.
    pub fn between(
        base: &'a Classes<'_>,
        new: &'a Classes<'_>,
        layout: &Layout,
        normalize: bool,
    ) -> Result<Vec<Self>, Error> {
        base.check_match(new)?;
        let flat = Layout { hierarchy: false, ..layout.clone() };
        let (entries, pairs) = (Entries::count(&[base, new], &flat, |_, _| {}), base.classes.len());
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
                Change { names, base: scale(before), new, growth, percent }
            };
            let changes = (ROOT + 1..entries.all.len()).map(|id| {
                let value =
                    |column: usize| entries.all[id].weights[column].measure(layout.children);
                change(
                    entries.names(id).map(String::from).collect(),
                    value(pair),
                    value(pairs + pair),
                )
            });
            let mut changes = Vec::from_iter(changes.filter(|change| change.growth != 0));
            changes.sort_by_cached_key(|it| (Reverse(it.growth.unsigned_abs()), it.names.clone()));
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

    /// A line for the total and for each change, and one for the worst.
    fn compare(
        sides: [(i64, &[&str]); 2],
        normalize: bool,
    ) -> Result<(Vec<String>, String), Error> {
        let profiles = sides.map(|(duration, samples)| {
            let mut profile = profile_of(samples);
            profile.header_mut().duration_nanos = duration;
            profile
        });
        let [base, new] =
            profiles.each_ref().map(|p| Classes::single(Event::new(p, None).unwrap()));
        let found = Comparison::between(&base, &new, &Layout::default(), normalize)?.remove(0);
        let line = |c: &Change| format!("{} {}>{} {}%", c.names.concat(), c.base, c.new, c.percent);
        let lines = [&found.total].into_iter().chain(&found.changes).map(line);
        Ok((lines.collect(), line(found.worst())))
    }

    const BASE: &[&str] = &["m same 20", "m gone 60", "m up 20"];
    const NEW: &[&str] = &["m same 20", "m up 50", "m fresh 10"];

    #[test]
    fn lists_the_largest_changes_first() {
        let (lines, worst) = compare([(0, BASE), (0, NEW)], false).unwrap();
        assert_eq!(lines, [" 100>80 -20%", "gone 60>0 -60%", "up 20>50 30%", "fresh 0>10 10%"]);
        assert_eq!(worst, "up 20>50 30%");
    }

    #[test]
    fn normalizing_scales_the_base_and_needs_durations() {
        let (lines, _) = compare([(20, BASE), (10, NEW)], true).unwrap();
        assert_eq!(lines[..2], [" 50>80 60%", "up 10>50 80%"]);
        assert!(compare([(0, BASE), (10, NEW)], true).unwrap_err().to_string().contains("base"));
    }

    #[test]
    fn growth_from_nothing_is_infinite() {
        assert_eq!(compare([(0, &[]), (0, NEW)], false).unwrap().1, " 0>80 inf%");
    }
}
