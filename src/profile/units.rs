//! Units of measure, and bringing profiles to the sample types and units that they have in common,
//! as Go's pprof does before it sums or compares them.

use super::{Error, Profile, ValueType};

/// What a unit measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dimension {
    /// In nanoseconds.
    Time,
    /// In bytes.
    Size,
    /// In billionths, since collapsed stacks may have fractions.
    Count,
}

/// The units of counts, from the coarsest, each with its decimal places.
pub(crate) const COUNT_UNITS: [(&str, u32); 4] =
    [("count", 0), ("thousandths", 3), ("millionths", 6), ("billionths", 9)];

/// What `unit` measures, and its size. It may be spelt in any of the ways that Go's pprof knows.
pub(crate) fn measure(unit: &str) -> Option<(Dimension, i64)> {
    if let Some(places) = decimal_places(unit) {
        return Some((Dimension::Count, 10_i64.pow(9 - places)));
    }
    let unit = unit.to_lowercase();
    let singular = unit.strip_suffix('s').filter(|it| it.chars().count() > 1).unwrap_or(&unit);
    Some(match singular {
        "ns" | "nanosecond" => (Dimension::Time, 1),
        "us" | "μs" | "µs" | "microsecond" => (Dimension::Time, 1_000),
        "ms" | "millisecond" => (Dimension::Time, 1_000_000),
        "s" | "sec" | "second" => (Dimension::Time, 1_000_000_000),
        "hr" | "hour" => (Dimension::Time, 3_600_000_000_000),
        "b" | "byte" => (Dimension::Size, 1),
        "kb" | "kbyte" | "kilobyte" => (Dimension::Size, 1 << 10),
        "mb" | "mbyte" | "megabyte" => (Dimension::Size, 1 << 20),
        "gb" | "gbyte" | "gigabyte" => (Dimension::Size, 1 << 30),
        "tb" | "tbyte" | "terabyte" => (Dimension::Size, 1 << 40),
        _ => return None,
    })
}

fn decimal_places(unit: &str) -> Option<u32> {
    COUNT_UNITS.iter().find(|(name, _)| *name == unit).map(|&(_, places)| places)
}

/// A value as an exact number: `2.5` for 2500 thousandths. Any unit but a count's is left out.
pub(crate) fn exact_number(value: i64, unit: &str) -> String {
    let Some(places @ 1..) = decimal_places(unit) else { return value.to_string() };
    let (size, one) = (value.unsigned_abs(), 10_u64.pow(places));
    let sign = if value < 0 { "-" } else { "" };
    let text = format!("{sign}{}.{:02$}", size / one, size % one, places as usize);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// How many of `to` make one of `from`. `None` if they measure different things, or `to` is coarser.
fn factor(from: &ValueType, to: &ValueType) -> Option<i64> {
    if from.name != to.name || from.unit == to.unit {
        return (from == to).then_some(1);
    }
    let ((dimension, from), (other, to)) = (measure(&from.unit)?, measure(&to.unit)?);
    (dimension == other && from >= to).then(|| from / to)
}

fn finer<'a>(first: &'a ValueType, second: &'a ValueType) -> Option<&'a ValueType> {
    factor(second, first).map(|_| first).or_else(|| factor(first, second).map(|_| second))
}

/// What a profile's values and period measure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Measures {
    pub sample_types: Vec<ValueType>,
    period_type: ValueType,
}

impl Measures {
    pub fn of(profile: &Profile) -> Self {
        let period_type = profile.header.period_type.clone();
        Self { sample_types: profile.sample_types.clone(), period_type }
    }

    /// The sample types that both have, in this one's order and in the finer unit. `None` if there
    /// are none, or the periods measure different things.
    pub fn common(&self, other: &Self) -> Option<Self> {
        let shared = |own| other.sample_types.iter().find_map(|it| finer(own, it)).cloned();
        let sample_types = Vec::from_iter(self.sample_types.iter().filter_map(shared));
        let period_type = finer(&self.period_type, &other.period_type)?.clone();
        (!sample_types.is_empty()).then_some(Self { sample_types, period_type })
    }

    /// Converts rows of values, each with one for every sample type, to what [`common`](Self::common) gave.
    pub fn convert(&self, rows: &[i64], to: &Self) -> Result<Vec<i64>, Error> {
        let source = |to| {
            let mut types = self.sample_types.iter().enumerate();
            types.find_map(|(position, from)| Some((position, factor(from, to)?)))
        };
        let sources = Vec::from_iter(to.sample_types.iter().map(source));
        let values = rows.chunks(self.sample_types.len().max(1)).flat_map(|row| {
            sources.iter().map(|source| source.map_or(Some(0), |(at, by)| row[at].checked_mul(by)))
        });
        let too_large = || Error::past_limit("in a value, once its unit is converted", i64::MAX);
        values.collect::<Option<_>>().ok_or_else(too_large)
    }
}

impl Profile {
    /// Gives it these types and units. After an error, it is as it was.
    pub(crate) fn convert(&mut self, to: &Measures) -> Result<(), Error> {
        self.values = Measures::of(self).convert(&self.values, to)?;
        let header = &mut self.header;
        let by = factor(&header.period_type, &to.period_type).unwrap_or(1);
        header.period = header.period.saturating_mul(by);
        header.period_type.clone_from(&to.period_type);
        self.sample_types.clone_from(&to.sample_types);
        if to.sample_types.iter().all(|each| each.name != header.default_sample_type) {
            header.default_sample_type.clear();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn measures(types: &[(&str, &str)]) -> Measures {
        let sample_types = types.iter().map(|&(name, unit)| ValueType::new(name, unit)).collect();
        Measures { sample_types, period_type: ValueType::default() }
    }

    #[test]
    fn what_is_common_is_in_the_finer_unit() {
        let first = measures(&[("cpu", "Seconds"), ("own", "count"), ("space", "B")]);
        let second = measures(&[("space", "kilobytes"), ("cpu", "ms")]);
        let common = first.common(&second).unwrap();
        assert_eq!(common, measures(&[("cpu", "ms"), ("space", "B")]));
        assert_eq!(first.convert(&[1, 2, 3, 4, 5, 6], &common).unwrap(), [1000, 3, 4000, 6]);
        assert_eq!(second.convert(&[1, 2], &common).unwrap(), [2, 1024]);
        assert!(second.convert(&[i64::MAX, 0], &common).is_err());
        assert_eq!(first.common(&measures(&[("cpu", "bytes")])), None);
    }

    #[test]
    fn fractions_are_written_exactly() {
        let texts = [2500, -50, 10_000, 0].map(|value| exact_number(value, "thousandths"));
        assert_eq!(texts, ["2.5", "-0.05", "10", "0"]);
        assert_eq!(exact_number(100, "count"), "100");
    }
}
