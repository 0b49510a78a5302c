//! The names of our files: `[dump-]<kind>-<UTC time>-<pid>-<n>` and an ending.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::profile::Kind;

/// Ends a snapshot or a dump.
pub(super) const PROFILE: &str = ".pb.gz";
/// Ends a window that waits for a collector. Readers of the folder must not count it again.
pub(super) const UNSENT: &str = ".unsent";
/// Ends a file that is still being written. Its name starts with a dot too.
pub(super) const PARTIAL: &str = ".partial";
/// Begins the folder of the windows that wait for one collector.
pub(super) const SPOOL_PREFIX: &str = ".unsent-";

/// The part of a name before its ending. Those of one kind sort by time.
pub(super) fn stem(kind: &str, time: SystemTime, number: u64) -> String {
    const YEAR_9999: Duration = Duration::from_secs(253_370_764_800);
    let time = time.clamp(UNIX_EPOCH, UNIX_EPOCH + YEAR_9999);
    let time = humantime::format_rfc3339_seconds(time).to_string().replace(['-', ':'], "");
    format!("{kind}-{time}-{}-{number}", std::process::id())
}

/// Whether `name` is a stem of ours followed by `ending`. No other file is ever deleted.
pub(super) fn is_ours(name: &str, ending: &str) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit());
    let is_kind = |text: &str| Kind::ALL.iter().any(|kind| kind.name() == text);
    let is_time = |text: &str| {
        let parts = text.strip_suffix('Z').and_then(|text| text.split_once('T'));
        parts.is_some_and(|(day, time)| {
            (day.len(), time.len()) == (8, 6) && is_number(day) && is_number(time)
        })
    };
    let Some(stem) = name.strip_suffix(ending) else { return false };
    let stem = if ending == PARTIAL { stem.trim_start_matches('.') } else { stem };
    let parts: Vec<&str> = stem.strip_prefix("dump-").unwrap_or(stem).split('-').collect();
    matches!(parts[..], [kind, time, pid, number]
        if is_kind(kind) && is_time(time) && is_number(pid) && is_number(number))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_of_our_making_are_ours() {
        let stem = stem("cpu", UNIX_EPOCH + Duration::from_secs(86_461), 7);
        assert_eq!(stem, format!("cpu-19700102T000101Z-{}-7", std::process::id()));
        assert!(is_ours(&format!("{stem}.pb.gz"), PROFILE));
        assert!(is_ours(&format!("dump-{stem}.pb.gz"), PROFILE));
        assert!(is_ours(&format!(".{stem}.partial"), PARTIAL));
        for other in ["cpu.pb.gz", "cpu-before-1-2.pb.gz", &format!("{stem}-keep.pb.gz"), &stem] {
            assert!(!is_ours(other, PROFILE), "{other}");
        }
    }
}
