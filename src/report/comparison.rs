//! What grew and what shrank between two sets of classes.

use super::tally::{ROOT, Tally};
use super::{Classes, Layout, percent};
use crate::profile::{Error, ErrorKind};

/// An entry's value before and after.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// Its value for each of the layout's sort keys. Empty for the total.
    pub names: Vec<String>,
    /// Before, scaled if the comparison is normalized.
    pub base: i64,
    /// After.
    pub new: i64,
    /// The growth as a percentage of the whole base. From a base of nothing it is infinite.
    pub percent: f64,
}

impl Change {
    /// By how much it grew. Negative if it shrank.
    pub fn growth(&self) -> i64 {
        self.new.saturating_sub(self.base)
    }

    fn new(names: Vec<String>, base: i64, new: i64, whole: i64) -> Self {
        let growth = new.saturating_sub(base);
        let percent = match whole {
            0 if growth != 0 => f64::INFINITY.copysign(growth as f64),
            _ => percent(growth, whole),
        };
        Self { names, base, new, percent }
    }
}

/// The differences within one pair of classes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Comparison {
    /// The classes as a whole.
    pub total: Change,
    /// Every entry that changed: the largest change first, whichever its sign.
    pub changes: Vec<Change>,
}

impl Comparison {
    /// Compares each class of `base` with its counterpart in `new`, by the `sort`, `children` and
    /// `names` of `layout`. With `normalize`, the base is scaled to the duration of the new,
    /// unless its values are [levels](crate::profile::ValueType::is_level).
    ///
    /// # Errors
    ///
    /// If the sides differ in their number of classes or their axis (process and thread count as
    /// one), a pair differs in its sample type or, on the event axis, its period, or a side has no
    /// duration to normalize by.
    pub fn between(
        base: &Classes<'_>,
        new: &Classes<'_>,
        layout: &Layout,
        normalize: bool,
    ) -> Result<Vec<Self>, Error> {
        base.check_match(new)?;
        let tally =
            Tally::count(&[base, new], &Layout { hierarchy: false, ..layout.clone() }, |_, _| {});
        let pairs = base.classes().len();
        let compare = |pair: usize| {
            let (base, new) = (&base.classes()[pair], &new.classes()[pair]);
            let is_scaled = normalize && !new.value_type.is_level();
            let ratio = is_scaled.then(|| duration_ratio(base.duration_nanos, new.duration_nanos));
            let ratio = ratio.transpose()?;
            let scale =
                |value: i64| ratio.map_or(value, |ratio| (value as f64 * ratio).round() as i64);
            let whole = scale(base.magnitude);
            let change = |entry| {
                let value = |column: usize| tally.weights(entry)[column].measure(layout.children);
                let (base, new) = (scale(value(pair)), value(pairs + pair));
                let names = || tally.names(entry).map(str::to_owned).collect();
                (base != new).then(|| Change::new(names(), base, new, whole))
            };
            let mut changes: Vec<_> = (ROOT + 1..tally.entries.len()).filter_map(change).collect();
            changes.sort_unstable_by(|left, right| {
                let size = |change: &Change| change.growth().unsigned_abs();
                size(right).cmp(&size(left)).then_with(|| left.names.cmp(&right.names))
            });
            Ok(Self {
                total: Change::new(Vec::new(), scale(base.total), new.total, whole),
                changes,
            })
        };
        (0..pairs).map(compare).collect()
    }

    /// The total or the entry that grew the most, or shrank the least.
    pub fn worst(&self) -> &Change {
        let worse = |worst: &'_ Change, other: &Change| other.growth() > worst.growth();
        (self.changes.iter())
            .fold(&self.total, |worst, other| if worse(worst, other) { other } else { worst })
    }
}

/// What to multiply the base by, so that it covers as long as the new.
pub(super) fn duration_ratio(base_nanos: i64, new_nanos: i64) -> Result<f64, Error> {
    if base_nanos <= 0 || new_nanos <= 0 {
        let side = if base_nanos <= 0 { "base" } else { "new" };
        let message = format!("cannot normalize: the {side} profile does not record its duration");
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    Ok(new_nanos as f64 / base_nanos as f64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::testing::profile_of;
    use crate::report::Event;

    fn compare(sides: [(i64, &[&str]); 2], normalize: bool) -> Result<Comparison, Error> {
        let profiles = sides.map(|(duration, samples)| {
            let mut profile = profile_of(samples);
            profile.header_mut().duration_nanos = duration;
            profile
        });
        let [base, new] =
            profiles.each_ref().map(|p| Classes::single(Event::new(p, None).unwrap()));
        Ok(Comparison::between(&base, &new, &Layout::default(), normalize)?.remove(0))
    }

    fn lines(comparison: &Comparison) -> Vec<String> {
        let line = |c: &Change| format!("{} {}>{} {}%", c.names.concat(), c.base, c.new, c.percent);
        [&comparison.total].into_iter().chain(&comparison.changes).map(line).collect()
    }

    const BASE: &[&str] = &["m same 20", "m gone 60", "m up 20"];
    const NEW: &[&str] = &["m same 20", "m up 50", "m fresh 10"];

    #[test]
    fn lists_the_largest_changes_first() {
        let comparison = compare([(0, BASE), (0, NEW)], false).unwrap();
        assert_eq!(
            lines(&comparison),
            [" 100>80 -20%", "gone 60>0 -60%", "up 20>50 30%", "fresh 0>10 10%"]
        );
        assert_eq!(comparison.worst().names, ["up"]);
    }

    #[test]
    fn normalizing_scales_the_base_and_needs_durations() {
        let comparison = compare([(20, BASE), (10, NEW)], true).unwrap();
        assert_eq!(lines(&comparison)[..2], [" 50>80 60%", "up 10>50 80%"]);
        assert!(compare([(0, BASE), (10, NEW)], true).unwrap_err().to_string().contains("base"));
    }

    #[test]
    fn growth_from_nothing_is_infinite() {
        assert_eq!(compare([(0, &[]), (0, NEW)], false).unwrap().worst().percent, f64::INFINITY);
    }
}
