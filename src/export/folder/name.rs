//! The names of our files: a stem `<kind>-<UTC time>-<pid>-<n>`, inside what tells the file's role.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::profile::Kind;

/// Begins the folder of the windows that wait for one collector.
pub(crate) const SPOOL_PREFIX: &str = ".unsent-";

/// What a file is for. A window keeps its stem as it goes from one role to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Role {
    Snapshot,
    /// A window that waits for a collector.
    Unsent,
    /// One that the collector may have, since a request with it has gone out.
    Sending,
    /// One that will not be sent again.
    GivenUp,
    /// The pieces of a window that has not been closed. It is void once the closed one is beside it.
    Open,
    Dump,
    /// A file that is still being written.
    Partial,
}

impl Role {
    const AFFIXES: [(Self, &str, &str); 7] = [
        (Self::Snapshot, "", ".pb.gz"),
        (Self::Unsent, "", ".unsent"),
        (Self::Sending, "", ".sending"),
        (Self::GivenUp, "", ".given-up"),
        (Self::Open, "open-", ".pb"),
        (Self::Dump, "dump-", ".pb.gz"),
        (Self::Partial, ".", ".partial"),
    ];
}

/// A name of our making. No other file is ever deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FileName {
    pub(crate) kind: Kind,
    /// The digits of the day, and those of the time of day.
    time: (u32, u32),
    pub(crate) pid: u32,
    number: u64,
    pub(crate) role: Role,
}

impl FileName {
    pub(super) fn new(role: Role, kind: Kind, time: SystemTime, number: u64) -> Self {
        const YEAR_9999: Duration = Duration::from_secs(253_370_764_800);
        let time =
            humantime::format_rfc3339_seconds(time.clamp(UNIX_EPOCH, UNIX_EPOCH + YEAR_9999));
        let time = parse_time(&time.to_string().replace(['-', ':'], "")).unwrap_or_default();
        Self { kind, time, pid: std::process::id(), number, role }
    }

    pub(crate) fn parse(name: &str) -> Option<Self> {
        Role::AFFIXES.into_iter().find_map(|(role, prefix, ending)| {
            let stem = name.strip_prefix(prefix)?.strip_suffix(ending)?;
            let [kind, time, pid, number] = Vec::from_iter(stem.split('-'))[..] else {
                return None;
            };
            let (kind, time) = (Kind::from_name(kind)?, parse_time(time)?);
            let parsed =
                Self { kind, time, pid: pid.parse().ok()?, number: number.parse().ok()?, role };
            (parsed.to_string() == name).then_some(parsed)
        })
    }

    pub(crate) fn with_role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    /// Files that one process wrote come in this order.
    pub(super) fn number(self) -> u64 {
        self.number
    }
}

fn parse_time(text: &str) -> Option<(u32, u32)> {
    let (day, time) = text.strip_suffix('Z')?.split_once('T')?;
    Some((day.parse().ok()?, time.parse().ok()?))
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, time: (day, time), pid, number, role } = *self;
        let (_, prefix, ending) = Role::AFFIXES[role as usize];
        write!(f, "{prefix}{kind}-{day:08}T{time:06}Z-{pid}-{number}{ending}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_of_our_making_are_ours() {
        let name =
            FileName::new(Role::Dump, Kind::Cpu, UNIX_EPOCH + Duration::from_secs(86_461), 7);
        let stem = format!("cpu-19700102T000101Z-{}-7", std::process::id());
        assert_eq!(name.to_string(), format!("dump-{stem}.pb.gz"));
        for (role, prefix, ending) in Role::AFFIXES {
            assert_eq!(
                FileName::parse(&format!("{prefix}{stem}{ending}")),
                Some(name.with_role(role))
            );
        }
        let (kept, shouted) = (format!("{stem}-keep.pb.gz"), stem.to_uppercase() + ".pb.gz");
        for other in
            ["cpu.pb.gz", "cpu-before-1-2.pb.gz", "cpu-1T1Z-1-2.pb.gz", &kept, &shouted, &stem]
        {
            assert_eq!(FileName::parse(other), None, "{other}");
        }
    }
}
