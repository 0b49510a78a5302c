//! Values, shares and times as people read them.

use std::fmt::Display;
use std::ops::Range;

use chrono::{DateTime, Local, Utc};

use crate::profile::{Dimension, exact_number, measure};
pub(crate) use crate::report::percent_text as percent;

const TIME_STEPS: &[(f64, &str)] =
    &[(3600e9, "h"), (60e9, "min"), (1e9, "s"), (1e6, "ms"), (1e3, "µs"), (1.0, "ns")];
const KIB: f64 = 1024.0;
const BYTE_STEPS: &[(f64, &str)] = &[
    (KIB * KIB * KIB * KIB, "TiB"),
    (KIB * KIB * KIB, "GiB"),
    (KIB * KIB, "MiB"),
    (KIB, "KiB"),
    (1.0, "B"),
];

/// Times and sizes get three digits and a unit. Anything else is exact.
pub fn value(value: i64, unit: &str) -> String {
    let (amount, steps) = match measure(unit) {
        _ if value == 0 => return "0".to_owned(),
        Some((Dimension::Time, size)) => (value as f64 * size as f64, TIME_STEPS),
        Some((Dimension::Size, size)) => (value as f64 * size as f64, BYTE_STEPS),
        _ => return exact_number(value, unit),
    };
    // What would round to 1000ms is 1.00s.
    let reaches = |(size, _): &&(f64, &str)| amount.abs() >= *size * 0.9995;
    let (size, name) = steps.iter().find(reaches).unwrap_or(&(1.0, ""));
    let scaled = amount / size;
    let decimals = match scaled.abs() {
        _ if *size == 1.0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{scaled:.decimals$}{name}")
}

pub fn duration(nanos: i64) -> String {
    value(nanos, "nanoseconds")
}

/// `part` as a percentage of `whole`.
pub fn share(part: i64, whole: i64) -> String {
    percent(crate::report::percent(part, whole))
}

/// `1 file`, `2 files`.
pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few values, and how many more there are. `None` for no values.
pub fn some_of(mut values: impl Iterator<Item = impl Display>, most: usize) -> Option<String> {
    let mut listed = Vec::from_iter(values.by_ref().take(most).map(|value| value.to_string()));
    let more = values.count();
    listed.extend((more > 0).then(|| format!("and {more} more")));
    (!listed.is_empty()).then(|| listed.join(", "))
}

pub fn utc(nanos: i64) -> DateTime<Utc> {
    DateTime::from_timestamp_nanos(nanos)
}

/// The date, the clock and the zone. The zone is the local one, which `--since` and `--until` use too.
fn local_time(nanos: i64) -> [String; 3] {
    let time = utc(nanos).with_timezone(&Local);
    let zone = if time.offset().local_minus_utc() == 0 { "UTC" } else { "%:z" };
    ["%F", "%T", zone].map(|format| time.format(format).to_string())
}

/// `2025-03-01 14:05:00 +02:00`
pub fn time(nanos: i64) -> String {
    local_time(nanos).join(" ")
}

/// `2025-03-01 14:05:00 to 14:10:00 UTC`
pub fn time_range(range: &Range<i64>) -> String {
    let [day, clock, zone] = local_time(range.start);
    match local_time(range.end) {
        [.., end_zone] if end_zone != zone => {
            format!("{} to {}", time(range.start), time(range.end))
        }
        [end_day, end, _] if end_day != day => format!("{day} {clock} to {end_day} {end} {zone}"),
        [_, end, _] if end != clock => format!("{day} {clock} to {end} {zone}"),
        _ => time(range.start),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_get_three_digits_and_a_unit() {
        for (amount, unit, text) in [
            (10_101_010, "nanoseconds", "10.1ms"),
            (-1_500, "milliseconds", "-1.50s"),
            (9_999, "microseconds", "10.0ms"),
            (999_999_990, "nanoseconds", "1.00s"),
            (90, "seconds", "1.50min"),
            (512, "bytes", "512B"),
            (3 << 20, "bytes", "3.00MiB"),
            (0, "bytes", "0"),
            (1_234_567, "count", "1234567"),
        ] {
            assert_eq!(value(amount, unit), text);
        }
    }
}
