//! Which sources to read. Whatever a file's name or first bytes rule out is never decoded.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};

use super::address::Address;
use super::listing::{agents_folder, check_not_an_input, list};
use super::options::{Options, Shaper};
use super::overlap::resolve_overlaps;
use super::source::{Place, ProfileSource};
use super::time::TimeRange;
use super::{Apart, LoadRequest};
use crate::cli::terminal::units;
use crate::export::Role;
use crate::profile::{Kind, Origin, Profile};

pub struct Plan<'a> {
    /// The agent's snapshots, then its dumps from the newest, then the rest.
    pub sources: Vec<ProfileSource>,
    pub services: &'a [String],
    kind: Option<Kind>,
    /// The kinds that were passed over for the default one.
    pub other_kinds: Vec<Kind>,
    needs_requests: bool,
    range: TimeRange,
    /// The inputs, for a message.
    place: String,
    /// What there was, for the message when nothing is selected.
    recorded: Option<Range<i64>>,
    other_services: BTreeSet<String>,
}

/// A source that was read and is wanted.
#[derive(Clone)]
pub struct Accepted {
    pub profile: Profile,
    pub origin: Origin,
    /// The total of each sample type before any filter.
    pub totals: Vec<i64>,
    /// The keys of `--label` that only its samples can have, if any does.
    pub keys_not_in_origin: Vec<String>,
    pub warnings: Vec<String>,
}

impl<'a> Plan<'a> {
    pub fn new(
        paths: &[PathBuf],
        range: TimeRange,
        options: &'a Options,
        request: &LoadRequest<'_>,
    ) -> Result<Self> {
        let paths = if paths.is_empty() { &[agents_folder()?] } else { paths };
        let mut plan = Self {
            sources: list(paths)?,
            services: &options.selection.service,
            kind: options.kind(),
            needs_requests: request.needs_requests,
            other_kinds: Vec::new(),
            range,
            place: match paths {
                [only] if only != Path::new("-") && Address::of(only).is_none() => {
                    only.display().to_string()
                }
                _ => "the inputs".to_owned(),
            },
            recorded: None,
            other_services: BTreeSet::new(),
        };
        if let Some(output) = request.output {
            check_not_an_input(output, &plan.sources)?;
        }
        // Before the time range, or a dump would stand in for the snapshots outside it.
        resolve_overlaps(&mut plan.sources);
        plan.keep_time_range();
        plan.keep_services(request.apart)?;
        plan.keep_kind(request, options.sample_index());
        plan.put_dumps_after_snapshots();
        Ok(plan)
    }

    fn keep_time_range(&mut self) {
        if self.range.is_all_time() {
            return;
        }
        self.sources.retain(|source| {
            let Some(window) = source.peek_time() else { return true };
            self.recorded = Some(hull(self.recorded.take(), &window));
            self.range.takes(&window)
        });
    }

    /// The agent gives each service a folder of its name, so one file there speaks for the others.
    fn keep_services(&mut self, apart: Apart) -> Result<()> {
        let mut by_folder = HashMap::<PathBuf, Option<String>>::new();
        let mut kept = BTreeSet::new();
        self.sources.retain(|source| {
            let is_agents = source.is_found && source.agent_name.is_some();
            let Some(folder) = source.path().filter(|_| is_agents).and_then(Path::parent) else {
                return true;
            };
            let service = by_folder.entry(folder.to_owned()).or_insert_with(|| {
                let service = source.decode().ok()?.origin().service?;
                (folder.file_name()? == service.as_str()).then_some(service)
            });
            let Some(service) = service else { return true };
            let is_wanted = self.services.is_empty() || self.services.contains(service);
            if is_wanted { &mut kept } else { &mut self.other_services }.insert(service.clone());
            is_wanted
        });
        if kept.len() > 1 && self.services.is_empty() && apart < Apart::Everything {
            return Err(self.several_services(&kept));
        }
        Ok(())
    }

    pub fn several_services(&self, services: &BTreeSet<String>) -> anyhow::Error {
        let names = Vec::from_iter(services.iter().map(String::as_str)).join(", ");
        anyhow!("there are several services in {}: {names}; choose with --service", self.place)
    }

    fn keep_kind(&mut self, request: &LoadRequest<'_>, sample_index: Option<&str>) {
        if request.is_other_kind {
            self.sources.retain(|source| source.agent_name.is_some());
        }
        // A page has room for every kind, so there it may be any file that brings another.
        // And one dump is a file of each kind, which a shell's `dump-*` names together.
        let is_offered = |it: &&ProfileSource| it.is_found || it.role() == Some(Role::Dump);
        let found = self.sources.iter().filter(|source| is_offered(source) || request.timeline);
        let kinds: BTreeSet<Kind> =
            found.filter_map(|source| Some(source.agent_name?.kind)).collect();
        if self.kind.is_none() && kinds.len() > 1 && request.apart < Apart::Events {
            self.kind = sample_index.and_then(Kind::from_sample_type).or(kinds.first().copied());
            self.other_kinds = kinds.into_iter().filter(|&kind| Some(kind) != self.kind).collect();
        }
        if let Some(kind) = self.kind {
            self.sources.retain(|source| source.agent_name.is_none_or(|name| name.kind == kind));
            for source in &mut self.sources {
                if let Place::Endpoint(address) = &mut source.place {
                    address.prefer(kind);
                }
            }
        }
    }

    fn put_dumps_after_snapshots(&mut self) {
        let is_dump = |source: &ProfileSource| source.role() == Some(Role::Dump);
        self.sources.sort_by_key(|it| it.role().map_or(2, |role| u8::from(role == Role::Dump)));
        let dumps = self.sources.chunk_by_mut(|left, right| is_dump(left) == is_dump(right));
        dumps.filter(|run| is_dump(&run[0])).for_each(<[ProfileSource]>::reverse);
    }

    /// Decodes a source, and checks what its name could not tell. `None` if it is not selected.
    pub fn read(&self, source: &ProfileSource, shaper: &Shaper<'_>) -> Result<Option<Accepted>> {
        let (mut profile, warnings) = source.decode_with_warnings()?;
        let origin = profile.origin();
        if self.needs_requests && profile.header().requests().count() == 0 {
            profile = profile.filter_samples(|_| false);
        }
        if origin.kind == Some(Kind::Heap) && profile.lacks_peak() {
            profile.add_peak();
        }
        let has_service = |service: &String| origin.service.as_ref() == Some(service);
        if !(self.services.is_empty() || self.services.iter().any(has_service))
            || self.kind.zip(origin.kind).is_some_and(|(wanted, own)| wanted != own)
        {
            return Ok(None);
        }
        match profile.header().time_range() {
            _ if self.range.is_all_time() => {}
            Some(window) if self.range.takes(&window) => {}
            Some(_) => return Ok(None),
            None => bail!("it does not record its time, so a time range cannot apply to it"),
        }
        let totals = (0..profile.sample_types().len()).map(|index| profile.total(index)).collect();
        let profile = shaper.apply_to_file(profile, &origin)?;
        let keys_not_in_origin = shaper.keys_not_in(&origin);
        Ok(profile.map(|profile| Accepted {
            profile,
            origin,
            totals,
            keys_not_in_origin,
            warnings,
        }))
    }

    pub fn nothing_selected(&self) -> anyhow::Error {
        let kind = self.kind.map(|kind| format!("{kind} ")).unwrap_or_default();
        let mut message = format!("no {kind}profiles");
        if !self.services.is_empty() {
            message += &format!(" of {}", self.services.join(" or "));
        }
        if !self.range.is_all_time() {
            message += &format!(" {}", self.range);
        }
        message += &format!(" in {}", self.place);
        if !self.other_services.is_empty() {
            let names = Vec::from_iter(self.other_services.iter().map(String::as_str));
            message += &format!("; it has {}", names.join(", "));
        } else if let Some(recorded) = &self.recorded {
            message += &format!("; it has {}", units::time_range(recorded));
        } else if let Some(kind) = self.kind.filter(|&kind| kind != Kind::DEFAULT) {
            let usual = Kind::DEFAULT;
            message += &format!("; the agent records them with PILOTLIGHT_PROFILES={usual},{kind}");
        }
        NothingSelected(message).into()
    }
}

/// The error of options that rule out every source.
#[derive(Debug)]
pub struct NothingSelected(String);

impl std::fmt::Display for NothingSelected {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for NothingSelected {}

pub fn hull(so_far: Option<Range<i64>>, window: &Range<i64>) -> Range<i64> {
    so_far.map_or(window.clone(), |range| range.start.min(window.start)..range.end.max(window.end))
}
