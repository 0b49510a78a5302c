//! Times as people type them, and the ranges that they make.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::str::FromStr;
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, ensure};
use chrono::{
    DateTime, Days, Local, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, TimeZone, Utc,
};

use crate::cli::terminal::units;

/// One instant for the whole run, so that `20m..10m` ends exactly where `10m..` begins.
static NOW: LazyLock<DateTime<Local>> = LazyLock::new(Local::now);

/// An `--until` clock time that is earlier than `--since` means the next day, unless that is yet to
/// come and further on than this: then the two were more likely swapped.
const LONGEST_OVERNIGHT_RANGE: TimeDelta = TimeDelta::hours(12);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TimeSpec {
    Ago(TimeDelta),
    /// The last time that the local clock showed this.
    Clock(NaiveTime),
    Local(NaiveDateTime),
    Exact(DateTime<Utc>),
}

impl FromStr for TimeSpec {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let clock = |text: &str| {
            ["%H:%M", "%H:%M:%S%.f"]
                .iter()
                .find_map(|format| NaiveTime::parse_from_str(text, format).ok())
        };
        let local = || {
            let (date, time) = NaiveDate::parse_and_remainder(text, "%Y-%m-%d").ok()?;
            let time = time.trim_start_matches([' ', 'T', 't']);
            Some(date.and_time(if time.is_empty() { NaiveTime::MIN } else { clock(time)? }))
        };
        let ago = || {
            // In lower case, since humantime would take `10M` for ten months.
            let text = text.to_lowercase().replace("now", "0s");
            let ago = humantime::parse_duration(text.trim_end_matches("ago").trim()).ok()?;
            TimeDelta::from_std(ago).ok()
        };
        // As a header shows it, and as the name of a file has it.
        let zoned = |format| {
            DateTime::parse_from_str(&text.to_uppercase().replace("UTC", "Z"), format).ok()
        };
        (DateTime::parse_from_rfc3339(text).ok())
            .or_else(|| ["%F %T %#z", "%F %R %#z", "%Y%m%dT%H%M%S%#z"].into_iter().find_map(zoned))
            .map(|time| Self::Exact(time.to_utc()))
            .or_else(|| clock(text).map(Self::Clock))
            .or_else(|| local().map(Self::Local))
            .or_else(|| ago().map(Self::Ago))
            .ok_or("expected a time such as 10m, 14:05, '2025-03-01 14:05' or 2025-03-01T14:05:00Z")
    }
}

impl TimeSpec {
    fn resolve<Zone: TimeZone>(self, now: &DateTime<Zone>) -> Result<DateTime<Zone>> {
        match self {
            Self::Ago(delta) => {
                now.clone().checked_sub_signed(delta).context("that is too long ago")
            }
            Self::Clock(clock) => {
                let days_back = Days::new(u64::from(clock > now.time()));
                Self::Local((now.date_naive() - days_back).and_time(clock)).resolve(now)
            }
            Self::Local(time) => (now.timezone().from_local_datetime(&time).earliest())
                .ok_or_else(|| anyhow!("the local clock skipped {time}")),
            Self::Exact(time) => Ok(time.with_timezone(&now.timezone())),
        }
    }

    /// As the end of a range: a clock time is its first occurrence from `start` on.
    fn resolve_after<Zone: TimeZone>(
        self,
        start: &DateTime<Zone>,
        now: &DateTime<Zone>,
    ) -> Result<DateTime<Zone>> {
        let Self::Clock(clock) = self else { return self.resolve(now) };
        let on = |date: NaiveDate| Self::Local(date.and_time(clock)).resolve(now);
        if clock < start.time() {
            let next_day = on(start.date_naive() + Days::new(1))?;
            if next_day <= *now || next_day.clone() - start <= LONGEST_OVERNIGHT_RANGE {
                return Ok(next_day);
            }
        }
        on(start.date_naive())
    }
}

/// Nanoseconds since the Unix epoch. The default is all time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TimeRange {
    since: Option<i64>,
    until: Option<i64>,
    /// Take a window by its middle, so that two ranges that meet never share one.
    is_exclusive: bool,
}

impl TimeRange {
    pub fn between(since: Option<TimeSpec>, until: Option<TimeSpec>) -> Result<Self> {
        Self::as_of(since, until, &*NOW)
    }

    fn as_of<Zone: TimeZone>(
        since: Option<TimeSpec>,
        until: Option<TimeSpec>,
        now: &DateTime<Zone>,
    ) -> Result<Self> {
        let start = since.map(|since| since.resolve(now)).transpose()?;
        let end = until.map(|until| match &start {
            Some(start) if !matches!(since, Some(TimeSpec::Ago(_))) => {
                until.resolve_after(start, now)
            }
            _ => until.resolve(now),
        });
        let nanos = |time: DateTime<Zone>| {
            time.timestamp_nanos_opt().unwrap_or(time.timestamp().saturating_mul(i64::MAX))
        };
        let (since, until) = (start.clone().map(nanos), end.transpose()?.map(nanos));
        let range = Self { since, until, is_exclusive: false };
        let is_in_order = since.zip(until).is_none_or(|(since, until)| since <= until);
        ensure!(is_in_order, "the time range ends before it begins: {range}");
        Ok(range)
    }

    pub fn is_all_time(self) -> bool {
        self.since.is_none() && self.until.is_none()
    }

    pub fn takes(self, window: &Range<i64>) -> bool {
        let (since, until) = (self.since.unwrap_or(i64::MIN), self.until.unwrap_or(i64::MAX));
        if self.is_exclusive {
            (since..until).contains(&window.start.midpoint(window.end))
        } else if since == until || window.is_empty() {
            window.start <= until && since <= window.end
        } else {
            window.start < until && since < window.end
        }
    }
}

impl fmt::Display for TimeRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.since, self.until) {
            (Some(since), Some(until)) => write!(f, "from {}", units::time_range(&(since..until))),
            (Some(since), None) => write!(f, "since {}", units::time(since)),
            (None, Some(until)) => write!(f, "until {}", units::time(until)),
            (None, None) => f.write_str("from any time"),
        }
    }
}

/// The range that an argument such as `14:00..14:05` or `10m..` stands for. `None` for a path.
pub fn time_range_in(argument: &Path) -> Option<Result<TimeRange>> {
    let text =
        argument.to_str().filter(|text| !argument.exists() && !text.contains(['/', '\\']))?;
    let (since, until) = text.split_once("..")?;
    let moment = |text: &str| {
        let parsed = (!text.trim().is_empty()).then(|| text.parse::<TimeSpec>());
        parsed.transpose().map_err(|expected| anyhow!("`{text}`: {expected}"))
    };
    let range = moment(since).and_then(|since| TimeRange::between(since, moment(until)?));
    Some(range.map(|range| TimeRange { is_exclusive: true, ..range }))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The bounds in UTC, as of 15:00 on the 2nd in a zone two hours ahead.
    fn bounds(since: &str, until: &str) -> Result<String> {
        let now = DateTime::parse_from_rfc3339("2025-03-02T15:00:00+02:00")?;
        let [since, until] =
            [since, until].map(|text| (!text.is_empty()).then(|| text.parse().unwrap()));
        let range = TimeRange::as_of(since, until, &now)?;
        let show = |nanos: Option<i64>| {
            nanos.map_or(String::new(), |n| units::utc(n).format("%d %T").to_string())
        };
        Ok(format!("{}..{}", show(range.since), show(range.until)))
    }

    #[test]
    fn reads_times_as_people_type_them() {
        for (text, utc) in [
            ("10m", "02 12:50:00"),
            (" 10M ", "02 12:50:00"),
            ("1h 30min ago", "02 11:30:00"),
            ("now", "02 13:00:00"),
            ("14:05", "02 12:05:00"),
            ("9:05:30", "02 07:05:30"),
            ("16:00", "01 14:00:00"),
            ("2025-03-01", "28 22:00:00"),
            ("2025-03-01 14:05", "01 12:05:00"),
            ("2025-03-01T14:05:00Z", "01 14:05:00"),
            ("2025-03-01 14:05:00 UTC", "01 14:05:00"),
            ("2025-03-01 14:05 +01:00", "01 13:05:00"),
            ("20250301T140500Z", "01 14:05:00"),
            ("2025-03-01t14:05:00.5-01:00", "01 15:05:00"),
        ] {
            assert_eq!(bounds(text, "").unwrap(), format!("{utc}.."), "{text}");
        }
        for text in ["", "10", "25:00", "yesterday", "2025-13-01"] {
            assert!(text.parse::<TimeSpec>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_clock_time_ends_a_range_after_its_start() {
        assert_eq!(bounds("14:55", "15:05").unwrap(), "02 12:55:00..02 13:05:00");
        assert_eq!(bounds("23:50", "00:10").unwrap(), "01 21:50:00..01 22:10:00");
        assert_eq!(bounds("2025-02-20 14:00", "14:10").unwrap(), "20 12:00:00..20 12:10:00");
        assert!(bounds("14:10", "14:05").is_err());
        assert!(bounds("10m", "20m").is_err());
    }

    #[test]
    fn adjacent_exclusive_ranges_share_no_window() {
        let range = |since, until, is_exclusive| TimeRange {
            since: Some(since),
            until: Some(until),
            is_exclusive,
        };
        let taken = |is_exclusive| {
            [range(0, 13, is_exclusive), range(13, 30, is_exclusive)].map(|r| r.takes(&(10..20)))
        };
        assert_eq!((taken(false), taken(true)), ([true, true], [false, true]));
        assert!(!range(20, 30, false).takes(&(10..20)));
        assert!(range(10, 10, false).takes(&(10..20)));
    }
}
