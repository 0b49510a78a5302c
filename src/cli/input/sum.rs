//! Merging the sources, and refusing to sum what does not belong together.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use anyhow::{Context, Result, bail};

use super::levels::Levels;
use super::loaded::Part;
use super::plan::{Accepted, Plan};
use super::repeats::Repeats;
use super::source::ProfileSource;
use super::summary::{Build, Summary};
use super::timeline::TimelineBuilder;
use super::{Apart, LoadRequest};
use crate::cli::terminal::{self, units};
use crate::profile::{Error, ErrorKind, Gauge, Kind, Measures, MergeKey, Merger, limits};

const MOST_WARNINGS: usize = 10;
const ALL_INPUTS: &str = "the inputs together (choose fewer with --since or --label)";

/// What tells parts apart. A field that the request does not keep apart is left at its default.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct PartKey {
    service: Option<String>,
    kind: Option<Kind>,
    /// The names of the sample types and of the period's.
    types: Vec<String>,
    period: BTreeSet<i64>,
    build: Option<Build>,
}

struct Sum {
    merger: Merger,
    summary: Summary,
    unfiltered_totals: Vec<i64>,
    levels: Levels<Accepted>,
    timeline: Option<TimelineBuilder>,
    first_source: String,
    /// The sample types that some files lack.
    dropped_types: BTreeSet<String>,
}

impl Sum {
    fn add_totals(&mut self, totals: &[i64]) {
        for (sum, total) in self.unfiltered_totals.iter_mut().zip(totals) {
            *sum = sum.saturating_add(*total);
        }
    }

    /// The sample types and units that the sum and a file have in common, if they differ.
    fn common_measures(&self, file: &Accepted) -> Option<Measures> {
        let (ours, theirs) = (Measures::of(self.merger.sum()?), Measures::of(&file.profile));
        (ours != theirs).then(|| ours.common(&theirs))?
    }

    /// Brings both to those.
    fn align(&mut self, file: &mut Accepted) -> Result<(), Error> {
        let (Some(common), Some(sum)) = (self.common_measures(file), self.merger.sum()) else {
            return Ok(());
        };
        let (ours, theirs) = (Measures::of(sum), Measures::of(&file.profile));
        file.totals = theirs.convert(&file.totals, &common)?;
        file.profile.convert(&common)?;
        if ours != common {
            let totals = ours.convert(&self.unfiltered_totals, &common)?;
            self.merger.convert(&common)?;
            self.unfiltered_totals = totals;
        }
        let names = ours.sample_types.into_iter().chain(theirs.sample_types).map(|it| it.name);
        let is_dropped = |name: &String| common.sample_types.iter().all(|it| it.name != *name);
        self.dropped_types.extend(names.filter(is_dropped));
        Ok(())
    }

    fn finish(mut self) -> Result<Part> {
        if let Some(types) = units::some_of(self.dropped_types.iter(), MOST_WARNINGS) {
            terminal::warning(format_args!(
                "left out what only some of the files measure: {types}"
            ));
        }
        self.summary.ended_processes = self.levels.ended();
        let growth = self.levels.unexplained_growth();
        self.summary.last_killed = self.levels.last_killed().and_then(|(end, last)| {
            Some((end, last.totals[last.profile.sample_index(Some("inuse_space")).ok()?]))
        });
        for mut levels in std::mem::take(&mut self.levels).counted().cloned() {
            self.align(&mut levels)?;
            self.merger.add(&levels.profile)?;
            self.add_totals(&levels.totals);
        }
        let Self { merger, summary, unfiltered_totals, timeline, .. } = self;
        let timeline = timeline.map(TimelineBuilder::finish).transpose()?.flatten();
        merger.sum().map(limits::check_frames).transpose().context(ALL_INPUTS)?;
        let mut profile = merger.finish();
        if growth.is_some() {
            profile.header_mut().set_gauge(Gauge::UnexplainedGrowth, growth);
        }
        Ok(Part { profile, summary, unfiltered_totals, unnamed: Vec::new(), timeline })
    }
}

pub struct Sums<'a> {
    plan: &'a Plan<'a>,
    apart: Apart,
    builds_apart: bool,
    separate: Vec<MergeKey>,
    has_timeline: bool,
    sums: BTreeMap<PartKey, Sum>,
    summary: Summary,
    repeats: Repeats,
    /// Told at the end, so that they do not run into the progress bar.
    skipped: Vec<String>,
    warnings: Vec<String>,
    /// Files in which `--label` found nothing. Their time counts unless the key turns out to be one
    /// that whole files have, as `version` is, and they are from before it was set.
    unlabelled: Vec<(&'a ProfileSource, Accepted)>,
}

impl<'a> Sums<'a> {
    pub fn new(plan: &'a Plan<'a>, request: &LoadRequest<'_>) -> Self {
        Self {
            plan,
            apart: request.apart,
            builds_apart: request.builds_apart,
            separate: request.separate.clone(),
            has_timeline: request.timeline,
            sums: BTreeMap::new(),
            summary: Summary::default(),
            repeats: Repeats::default(),
            skipped: Vec::new(),
            warnings: Vec::new(),
            unlabelled: Vec::new(),
        }
    }

    pub fn add(&mut self, source: &'a ProfileSource, read: Result<Option<Accepted>>) -> Result<()> {
        let io_kind = |error: &anyhow::Error| error.downcast_ref().map(io::Error::kind);
        match read {
            Ok(None) => {}
            Ok(Some(accepted)) if self.repeats.is_repeat(source, &accepted) => {
                self.skipped.push(format!("{source}: it repeats samples that were already read"));
            }
            Ok(Some(file))
                if file.profile.samples().len() == 0 && !file.keys_not_in_origin.is_empty() =>
            {
                self.unlabelled.push((source, file));
            }
            Ok(Some(accepted)) => return self.merge(source, accepted),
            Err(error) if !source.is_found => return Err(error.context(source.to_string())),
            // The agent deletes its oldest files as it goes.
            Err(error) if io_kind(&error) == Some(io::ErrorKind::NotFound) => {}
            Err(error) => self.skipped.push(format!("{source}: {error:#}")),
        }
        Ok(())
    }

    fn merge(&mut self, source: &ProfileSource, mut accepted: Accepted) -> Result<()> {
        self.check_belongs(&accepted)?;
        self.warnings.extend(accepted.warnings.iter().map(|text| format!("{source}: {text}")));
        let summary = Summary::of(&accepted);
        let sum = self.sums.entry(self.key(&accepted, &summary)).or_insert_with(|| Sum {
            merger: Merger::separating(self.separate.clone()),
            summary: Summary::default(),
            unfiltered_totals: vec![0; accepted.totals.len()],
            levels: Levels::default(),
            timeline: self.has_timeline.then(|| TimelineBuilder::new(&self.plan.sources)),
            first_source: source.to_string(),
            dropped_types: BTreeSet::new(),
        });
        let is_stray = accepted.origin.kind.is_none() && !sum.summary.kinds.is_empty();
        // A stray file in the agent's folder must not take sample types from the agent's own.
        let aligned = if source.is_found && is_stray { Ok(()) } else { sum.align(&mut accepted) };
        let levels = Levels::take_from(&mut accepted, source.agent_name.is_some());
        let slice = sum.timeline.as_ref().and_then(|timeline| timeline.label(&accepted));
        if let Err(error) = aligned.and_then(|()| sum.merger.add_labelled(&accepted.profile, slice))
        {
            if source.is_found && (is_stray || sum.summary.files == 0) {
                self.skipped.push(format!("{source}: {error}"));
                return Ok(());
            }
            return Err(error.clone()).with_context(|| match error.kind() {
                ErrorKind::Incompatible => format!("cannot sum {source} and {}", sum.first_source),
                _ => source.to_string(),
            });
        }
        sum.summary.absorb(&summary);
        self.summary.absorb(&summary);
        sum.add_totals(&accepted.totals);
        if let Some(timeline) = &mut sum.timeline {
            timeline.add(&accepted, levels.as_ref())?;
        }
        levels.into_iter().for_each(|(_, levels)| sum.levels.add(levels));
        let levels = self.sums.values().filter_map(|sum| sum.timeline.as_ref()?.levels.sum());
        let sums = self.sums.values().filter_map(|sum| sum.merger.sum()).chain(levels);
        limits::check_memory_bytes(sums.map(|sum| sum.memory_bytes()).sum()).context(ALL_INPUTS)
    }

    fn check_belongs(&mut self, accepted: &Accepted) -> Result<()> {
        let Summary { services, kinds, .. } = &mut self.summary;
        services.extend(accepted.origin.service.clone());
        kinds.extend(accepted.origin.kind);
        if services.len() > 1 && self.plan.services.is_empty() && self.apart < Apart::Everything {
            return Err(self.plan.several_services(services));
        }
        if kinds.len() > 1 && self.apart < Apart::Events {
            let kinds = Vec::from_iter(kinds.iter().map(|kind| kind.name())).join(", ");
            bail!("there are several kinds of profile: {kinds}; choose with --kind");
        }
        Ok(())
    }

    fn key(&self, accepted: &Accepted, summary: &Summary) -> PartKey {
        let Accepted { profile, origin, .. } = accepted;
        let mut key = PartKey::default();
        if self.apart >= Apart::Periods {
            key.period.clone_from(&summary.periods);
        }
        if self.apart >= Apart::Events {
            key.kind = origin.kind;
            let types = profile.sample_types().iter().chain([&profile.header().period_type]);
            key.types = types.map(|each| each.name.clone()).collect();
        }
        if self.apart >= Apart::Everything {
            key.service.clone_from(&origin.service);
        }
        key.build = summary.builds.first().filter(|_| self.builds_apart).cloned();
        key
    }

    /// There are no parts if no file was selected.
    pub fn finish(mut self) -> Result<(Vec<Part>, Summary)> {
        for (source, file) in std::mem::take(&mut self.unlabelled) {
            if !file.keys_not_in_origin.iter().any(|key| self.summary.labels.contains_key(key)) {
                self.merge(source, file)?;
            }
        }
        self.warnings.iter().take(MOST_WARNINGS).for_each(terminal::warning);
        if let Some(more @ 1..) = self.warnings.len().checked_sub(MOST_WARNINGS) {
            terminal::warning(format_args!("and {more} more of these"));
        }
        for skipped in self.skipped.iter().take(MOST_WARNINGS) {
            terminal::warning(format_args!("skipped {skipped}"));
        }
        if let Some(more @ 1..) = self.skipped.len().checked_sub(MOST_WARNINGS) {
            terminal::warning(format_args!("skipped {}", units::count(more, "more file")));
        }
        let sums = self.sums.into_values().filter(|sum| sum.summary.files > 0);
        let parts = sums.map(Sum::finish).collect::<Result<Vec<_>>>()?;
        Ok((parts, self.summary))
    }
}
