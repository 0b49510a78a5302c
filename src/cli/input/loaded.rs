//! The merged profiles that a command gets, and what the files behind them were.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::Result;
use chrono::SecondsFormat;
use serde_json::{Value, json};

use super::plan::{Accepted, hull};
use crate::cli::terminal::{self, units};
use crate::profile::{Kind, Label, Profile};
use crate::report::{Coverage, Event, HeaderLine, Key};

/// One part at least, and exactly one unless the request kept something apart.
pub struct Loaded {
    pub parts: Vec<Part>,
    /// Of all parts together.
    pub summary: Summary,
    /// The user's `--sample-index`.
    pub selector: Option<String>,
    /// The lines of the header that hold for every sample type, such as the filters.
    pub notes: Vec<HeaderLine>,
}

pub struct Part {
    pub profile: Profile,
    pub summary: Summary,
    /// The total of each sample type before any filter.
    pub unfiltered_totals: Vec<i64>,
    /// For each sample type, how much had an unnamed leaf before any frame was removed.
    pub(super) unnamed: Vec<i64>,
}

impl Part {
    /// What is missing from one of its events. A frame that an option removed is not missing.
    pub fn coverage(&self, event: Event<'_>) -> Coverage {
        Coverage { unnamed: self.unnamed[event.sample_index], ..Coverage::of(event) }
    }
}

/// What the files behind a profile were.
#[derive(Default)]
pub struct Summary {
    pub files: usize,
    dumps: usize,
    pub dump_reasons: BTreeSet<String>,
    time: Option<Range<i64>>,
    pub(super) services: BTreeSet<String>,
    pub(super) kinds: BTreeSet<Kind>,
    pub periods: BTreeSet<i64>,
    pub pids: BTreeSet<u32>,
    processes: BTreeSet<(u32, Option<u64>)>,
    pub labels: BTreeMap<String, BTreeSet<String>>,
}

impl Summary {
    pub(super) fn add(&mut self, Accepted { profile, origin, .. }: &Accepted) {
        self.files += 1;
        self.dumps += usize::from(origin.dump.is_some());
        self.dump_reasons.extend(origin.dump.clone());
        if let Some(window) = profile.header().time_range() {
            self.time = Some(hull(self.time.take(), &window));
        }
        self.services.extend(origin.service.clone());
        self.kinds.extend(origin.kind);
        self.periods.insert(profile.header().period);
        self.pids.extend(origin.pid);
        self.processes.extend(origin.pid.map(|pid| (pid, origin.process)));
        for (key, value) in &origin.labels {
            self.labels.entry(key.clone()).or_default().insert(value.clone());
        }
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

impl Loaded {
    /// The one profile of a request that keeps nothing apart.
    pub fn into_profile(mut self) -> Profile {
        self.parts.swap_remove(0).profile
    }

    /// The chosen sample type of each part that has it.
    pub fn events(&self) -> Result<Vec<(&Part, Event<'_>)>> {
        let selector = self.selector.as_deref();
        let found = self.parts.iter().map(|part| (part, Event::new(&part.profile, selector)));
        let events = Vec::from_iter(found.filter_map(|(part, event)| Some((part, event.ok()?))));
        if events.is_empty() {
            self.parts[0].profile.sample_index(selector)?;
        }
        Ok(events)
    }

    pub fn to_json(&self) -> Value {
        let Summary { files, time, services, kinds, pids, .. } = &self.summary;
        let rfc_3339 = |nanos| units::utc(nanos).to_rfc3339_opts(SecondsFormat::AutoSi, true);
        json!({
            "services": services,
            "kinds": Vec::from_iter(kinds.iter().map(|kind| kind.name())),
            "pids": pids,
            "files": files,
            "start": time.as_ref().map(|time| rfc_3339(time.start)),
            "end": time.as_ref().map(|time| rfc_3339(time.end)),
        })
    }

    pub(super) fn warn_of_unrecorded(&self, keys: &[Key]) {
        let has_label = |name: &str| {
            let has = |profile: &Profile| {
                profile.samples().any(|each| profile.label(each.labels, name).is_some())
            };
            self.parts.iter().any(|part| has(&part.profile) || part.profile.samples().len() == 0)
        };
        for key in keys {
            let (names, hint): (&[&str], _) = match key {
                Key::Process => (&[Label::PID], ""),
                Key::Thread => (&[Label::THREAD_NAME, Label::TID], ""),
                Key::Cpu => (&[Label::CPU], "; the agent does with PILOTLIGHT_SEPARATE=cpu"),
                Key::Label(name) => (&[name], "; `pilotlight info` lists the labels"),
                _ => continue,
            };
            if !names.iter().copied().any(has_label) {
                terminal::warning(format_args!("no sample records its {key}{hint}"));
            }
        }
    }
}
