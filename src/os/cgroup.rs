//! The limits of the process's control group and of those above it, in both versions.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Version 1 says "no limit" with a number near 2^63.
const NO_LIMIT: u64 = 1 << 60;

/// What a version calls things.
struct Names {
    limit: &'static str,
    usage: &'static str,
    /// The page cache, in `memory.stat`.
    cache: [&'static str; 2],
}

const V1: Names = Names {
    limit: "memory.limit_in_bytes",
    usage: "memory.usage_in_bytes",
    cache: ["total_active_file", "total_inactive_file"],
};
const V2: Names =
    Names { limit: "memory.max", usage: "memory.current", cache: ["active_file", "inactive_file"] };

/// Its files are read afresh each time, since a limit can change.
pub(crate) struct Cgroup {
    folder: PathBuf,
    names: &'static Names,
}

impl Cgroup {
    /// The process's group and those above it, as far as they can be seen, for a `controller` such as
    /// `memory`. `root` stands for `/`.
    pub(crate) fn lineage(root: &Path, controller: &str) -> Vec<Self> {
        let read = |file| {
            String::from_utf8_lossy(&fs::read(root.join(file)).unwrap_or_default()).into_owned()
        };
        let (groups, mounts) = (read("proc/self/cgroup"), read("proc/self/mountinfo"));
        // Where both versions are mounted, a controller belongs to version 1 if that lists it.
        let v1 = own_group(&groups, |list| has(list, controller)).map(|group| (group, &V1));
        let Some((group, names)) = v1.or(own_group(&groups, str::is_empty).zip(Some(&V2))) else {
            return Vec::new();
        };
        let mounts: Vec<_> =
            mounts.lines().filter_map(|line| mount(line, v1.and(Some(controller)))).collect();
        let below = |(top, point): &(String, String)| {
            let within = Path::new(group).strip_prefix(top).ok()?;
            let point = root.join(point.trim_start_matches('/'));
            Some(within.ancestors().map(|path| Self { folder: point.join(path), names }).collect())
        };
        // A later mount hides an earlier one at the same place.
        mounts.iter().rev().find_map(below).unwrap_or_default()
    }

    pub(crate) fn limit(&self) -> Option<u64> {
        self.number(self.names.limit).filter(|limit| (1..NO_LIMIT).contains(limit))
    }

    /// The use without the page cache, which the kernel drops before it kills, if that is at least
    /// `least`.
    pub(crate) fn use_from(&self, least: u64) -> Option<u64> {
        // The statistics cost the kernel far more than the total does.
        let usage = self.number(self.names.usage).filter(|&usage| usage >= least)?;
        let stat = fs::read_to_string(self.folder.join("memory.stat")).unwrap_or_default();
        let cache = self.names.cache.iter().filter_map(|name| field(&stat, name));
        Some(cache.fold(usage, u64::saturating_sub)).filter(|&used| used >= least)
    }

    /// For how long its CPU limit has stopped it, summed over the CPUs.
    pub(crate) fn throttled(&self) -> Option<Duration> {
        let stat = fs::read_to_string(self.folder.join("cpu.stat")).ok()?;
        let v2 = field(&stat, "throttled_usec").map(Duration::from_micros);
        v2.or(field(&stat, "throttled_time").map(Duration::from_nanos))
    }

    fn number(&self, file: &str) -> Option<u64> {
        fs::read_to_string(self.folder.join(file)).ok()?.trim().parse().ok()
    }
}

/// The number on the line whose first word is `name`.
pub(crate) fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        words.next().filter(|&word| word == name).and(words.next())?.parse().ok()
    })
}

fn has(list: &str, controller: &str) -> bool {
    list.split(',').any(|item| item == controller)
}

/// The path on a line `id:controllers:path`.
fn own_group(groups: &str, is_wanted: impl Fn(&str) -> bool) -> Option<&str> {
    let mut lines = groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    lines.find(|(controllers, _)| is_wanted(controllers)).map(|(_, path)| path)
}

/// The group at the top of a mount of the wanted version, and where it is mounted.
fn mount(line: &str, v1_controller: Option<&str>) -> Option<(String, String)> {
    let (place, system) = line.split_once(" - ")?;
    let is_wanted = match Vec::from_iter(system.split(' '))[..] {
        ["cgroup", _, options, ..] => v1_controller.is_some_and(|it| has(options, it)),
        ["cgroup2", ..] => v1_controller.is_none(),
        _ => false,
    };
    let mut paths =
        place.split(' ').skip(3).map(|path| path.replace(r"\040", " ").replace(r"\134", r"\"));
    paths.next().zip(paths.next()).filter(|_| is_wanted)
}
