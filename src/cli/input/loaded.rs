//! The merged profiles that a command gets.

use anyhow::Result;
use chrono::SecondsFormat;
use serde_json::{Value, json};

use super::summary::Summary;
use crate::cli::terminal::{self, units};
use crate::profile::{Label, Measures, Profile};
use crate::report::{Coverage, Event, HeaderLine, Key, Timeline};

/// One part at least, and exactly one unless the request kept something apart.
pub struct Loaded {
    pub parts: Vec<Part>,
    /// Of all parts together.
    pub summary: Summary,
    /// The user's `--sample-index`.
    pub selector: Option<String>,
    /// The lines of the header that hold for every sample type, such as the filters.
    pub notes: Vec<HeaderLine>,
    /// The patterns of `--focus` that matched nothing.
    pub(super) unmatched: Vec<String>,
}

pub struct Part {
    pub profile: Profile,
    pub summary: Summary,
    /// The total of each sample type before any filter.
    pub unfiltered_totals: Vec<i64>,
    /// For each sample type, how much had an unnamed leaf before any frame was removed.
    pub(super) unnamed: Vec<i64>,
    /// If the request asked for one, and the files make more than one bar.
    pub timeline: Option<Timeline>,
}

impl Part {
    pub(super) fn convert(&mut self, to: &Measures) -> Result<()> {
        let from = Measures::of(&self.profile);
        self.unfiltered_totals = from.convert(&self.unfiltered_totals, to)?;
        self.unnamed = from.convert(&self.unnamed, to)?;
        if let Some(Timeline { slices, levels, .. }) = &mut self.timeline {
            for slice in slices {
                slice.unfiltered_totals = from.convert(&slice.unfiltered_totals, to)?;
            }
            levels.convert(to)?;
        }
        Ok(self.profile.convert(to)?)
    }

    /// Its profile, and that of its timeline's levels, which must be shaped alike.
    pub(super) fn profiles_mut(&mut self) -> impl Iterator<Item = &mut Profile> {
        let levels = self.timeline.as_mut().map(|timeline| &mut timeline.levels);
        [&mut self.profile].into_iter().chain(levels.filter(|it| it.samples().len() > 0))
    }

    /// What is missing from one of its events. A frame that an option removed is not missing.
    pub fn coverage(&self, event: Event<'_>) -> Coverage {
        Coverage { unnamed: self.unnamed[event.sample_index], ..Coverage::of(event) }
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
        let Summary { files, time, services, kinds, .. } = &self.summary;
        let rfc_3339 = |nanos| units::utc(nanos).to_rfc3339_opts(SecondsFormat::AutoSi, true);
        json!({
            "services": services,
            "kinds": Vec::from_iter(kinds.iter().map(|kind| kind.name())),
            "pids": self.summary.pids(),
            "files": files,
            "start": time.as_ref().map(|time| rfc_3339(time.start)),
            "end": time.as_ref().map(|time| rfc_3339(time.end)),
        })
    }

    /// A function that only one side of a comparison has is no mistake.
    pub fn warn_of_unmatched(&self, other_side: &Self) {
        for pattern in self.unmatched.iter().filter(|it| other_side.unmatched.contains(it)) {
            terminal::warning(format_args!("no function matches `{pattern}`"));
        }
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
