//! What the files behind a merged profile were: their time, services, builds and processes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;

use super::plan::{Accepted, hull};
use crate::cli::terminal::units;
use crate::profile::{Kind, Origin, Profile, WindowState, measure};

/// Enough of a build id to tell builds apart.
const SHOWN_DIGITS: usize = 12;

/// One build of a program.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Build {
    Id(String),
    /// A program that was linked without a build id goes by the size of its code.
    CodeBytes(u64),
}

impl Build {
    pub fn of(profile: &Profile) -> Option<Self> {
        let (_, program) = profile.mappings().next()?;
        let bytes = program.memory_limit.saturating_sub(program.memory_start);
        match profile.string(program.build_id) {
            "" => (bytes > 0).then_some(Self::CodeBytes(bytes)),
            id => Some(Self::Id(id.to_owned())),
        }
    }
}

impl fmt::Display for Build {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => write!(f, "{id:.SHOWN_DIGITS$}"),
            Self::CodeBytes(bytes) => write!(f, "(no id, {bytes} bytes of code)"),
        }
    }
}

/// Tells processes apart. In files with no process id, only the labels tell apart containers that
/// all have pid 1.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProcessKey {
    pub service: Option<String>,
    pub pid: u32,
    process: Option<u64>,
    pub labels: BTreeMap<String, String>,
}

impl ProcessKey {
    /// `None` for a file that names no process, or several.
    pub fn of(origin: &Origin) -> Option<Self> {
        let Origin { service, process, labels, .. } = origin.clone();
        Some(Self { service, pid: origin.pid?, process, labels })
    }
}

/// What the files of one process say of it.
#[derive(Clone, Default)]
pub struct Process {
    pub build: Option<Build>,
    pub time: Option<Range<i64>>,
    /// What became of its latest window.
    pub window: Option<WindowState>,
}

impl Process {
    fn absorb(&mut self, other: &Self) {
        self.build = self.build.take().or_else(|| other.build.clone());
        let latest = |it: &Self| (it.time.as_ref().map(|time| time.end), it.window);
        if latest(other) > latest(self) {
            self.window = other.window;
        }
        widen(&mut self.time, other.time.as_ref());
    }
}

fn widen(time: &mut Option<Range<i64>>, other: Option<&Range<i64>>) {
    if let Some(other) = other {
        *time = Some(hull(time.take(), other));
    }
}

#[derive(Default)]
pub struct Summary {
    /// The kinds that were passed over for the default one.
    pub other_kinds: Vec<Kind>,
    pub files: usize,
    dumps: usize,
    pub dump_reasons: BTreeSet<String>,
    pub time: Option<Range<i64>>,
    pub services: BTreeSet<String>,
    pub kinds: BTreeSet<Kind>,
    /// In nanoseconds or bytes, whatever each file's unit.
    pub periods: BTreeSet<i64>,
    pub builds: BTreeSet<Build>,
    pub processes: BTreeMap<ProcessKey, Process>,
    /// Of one part: the processes whose levels are left out, since they had ended.
    pub ended_processes: usize,
    /// The latest of them that was killed: its end, and the bytes that it had in use.
    pub last_killed: Option<(i64, i64)>,
    pub labels: BTreeMap<String, BTreeSet<String>>,
}

impl Summary {
    pub(super) fn of(Accepted { profile, origin, .. }: &Accepted) -> Self {
        let header = profile.header();
        let period_unit = measure(&header.period_type.unit).map_or(1, |(_, size)| size);
        let process =
            Process { build: Build::of(profile), time: header.time_range(), window: origin.window };
        let labels = origin.labels.iter().map(|(key, value)| (key.clone(), [value.clone()].into()));
        Self {
            other_kinds: Vec::new(),
            files: 1,
            dumps: usize::from(origin.dump.is_some()),
            dump_reasons: origin.dump.iter().cloned().collect(),
            time: header.time_range(),
            services: origin.service.iter().cloned().collect(),
            kinds: origin.kind.into_iter().collect(),
            periods: [header.period.saturating_mul(period_unit)].into(),
            builds: process.build.iter().cloned().collect(),
            processes: ProcessKey::of(origin).map(|key| (key, process)).into_iter().collect(),
            labels: labels.collect(),
            ended_processes: 0,
            last_killed: None,
        }
    }

    pub(super) fn absorb(&mut self, other: &Self) {
        self.files += other.files;
        self.dumps += other.dumps;
        self.dump_reasons.extend(other.dump_reasons.iter().cloned());
        widen(&mut self.time, other.time.as_ref());
        self.services.extend(other.services.iter().cloned());
        self.kinds.extend(&other.kinds);
        self.periods.extend(&other.periods);
        self.builds.extend(other.builds.iter().cloned());
        for (key, process) in &other.processes {
            self.processes.entry(key.clone()).or_default().absorb(process);
        }
        for (key, values) in &other.labels {
            self.labels.entry(key.clone()).or_default().extend(values.iter().cloned());
        }
    }

    /// `None` unless some processes' levels are left out.
    pub fn describe_ended(&self) -> Option<String> {
        let (ended, all) = (self.ended_processes, self.processes.len());
        (ended > 0).then(|| format!("leaves out {ended} of the {all} processes, which had ended"))
    }

    pub fn pids(&self) -> BTreeSet<u32> {
        self.processes.keys().map(|key| key.pid).collect()
    }

    /// `shop · cpu · 2025-03-01 14:05:00 to 14:10:00 UTC · 30 files`
    pub fn describe(&self) -> String {
        let files =
            units::count(self.files, if self.dumps == self.files { "dump" } else { "file" });
        let parts = [
            Vec::from_iter(self.services.iter().map(String::as_str)).join(", "),
            Vec::from_iter(self.kinds.iter().map(|kind| kind.name())).join(", "),
            self.time.as_ref().map(units::time_range).unwrap_or_default(),
            if self.processes.len() > 1 {
                format!("{files} of {} processes", self.processes.len())
            } else {
                files
            },
        ];
        Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(" · ")
    }
}
