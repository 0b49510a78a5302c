//! Merging the sources, and refusing to sum what does not belong together.

use std::collections::BTreeMap;
use std::io;

use anyhow::{Context, Result, bail};

use super::levels::LastLevels;
use super::loaded::{Part, Summary};
use super::plan::{Accepted, Plan};
use super::repeats::Repeats;
use super::source::ProfileSource;
use super::{Apart, LoadRequest, timeline};
use crate::cli::terminal::{self, units};
use crate::profile::{ErrorKind, Kind, MergeKey, Merger, ValueType};

const MOST_WARNINGS: usize = 10;

/// What tells parts apart. A field that the request does not keep apart is left at its default.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct PartKey {
    service: Option<String>,
    kind: Option<Kind>,
    types: Vec<ValueType>,
    period: i64,
}

struct Sum {
    merger: Merger,
    summary: Summary,
    unfiltered_totals: Vec<i64>,
    levels: LastLevels,
    first_source: String,
}

impl Sum {
    fn add_totals(&mut self, totals: &[i64]) {
        for (sum, total) in self.unfiltered_totals.iter_mut().zip(totals) {
            *sum = sum.saturating_add(*total);
        }
    }

    fn finish(mut self) -> Result<Part> {
        for levels in std::mem::take(&mut self.levels).finish() {
            self.merger.add(&levels.profile)?;
            self.add_totals(&levels.totals);
        }
        let Self { merger, summary, unfiltered_totals, .. } = self;
        Ok(Part { profile: merger.finish(), summary, unfiltered_totals, unnamed: Vec::new() })
    }
}

pub struct Sums<'a> {
    plan: &'a Plan<'a>,
    apart: Apart,
    separate: Vec<MergeKey>,
    sums: BTreeMap<PartKey, Sum>,
    summary: Summary,
    repeats: Repeats,
    /// Told at the end, so that they do not run into the progress bar.
    skipped: Vec<String>,
}

impl<'a> Sums<'a> {
    pub fn new(plan: &'a Plan<'a>, request: &LoadRequest<'_>) -> Self {
        let timeline = request.timeline.then(|| MergeKey::Time(timeline::step(&plan.sources)));
        Self {
            plan,
            apart: request.apart,
            separate: request.separate.iter().cloned().chain(timeline).collect(),
            sums: BTreeMap::new(),
            summary: Summary::default(),
            repeats: Repeats::default(),
            skipped: Vec::new(),
        }
    }

    pub fn add(&mut self, source: &ProfileSource, read: Result<Option<Accepted>>) -> Result<()> {
        let io_kind = |error: &anyhow::Error| error.downcast_ref().map(io::Error::kind);
        match read {
            Ok(None) => {}
            Ok(Some(accepted)) if self.repeats.is_repeat(source, &accepted) => {
                self.skipped.push(format!("{source}: it repeats samples that were already read"));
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
        let levels = LastLevels::take_from(&mut accepted);
        let sum = self.sums.entry(self.key(&accepted)).or_insert_with(|| Sum {
            merger: Merger::separating(self.separate.clone()),
            summary: Summary::default(),
            unfiltered_totals: vec![0; accepted.totals.len()],
            levels: LastLevels::default(),
            first_source: source.to_string(),
        });
        if let Err(error) = sum.merger.add(&accepted.profile) {
            let is_stray = accepted.origin.kind.is_none() && !sum.summary.kinds.is_empty();
            if source.is_found && (is_stray || sum.summary.files == 0) {
                self.skipped.push(format!("{source}: {error}"));
                return Ok(());
            }
            return Err(error.clone()).with_context(|| match error.kind() {
                ErrorKind::Incompatible => format!("cannot sum {source} and {}", sum.first_source),
                _ => source.to_string(),
            });
        }
        sum.summary.add(&accepted);
        self.summary.add(&accepted);
        sum.add_totals(&accepted.totals);
        levels.into_iter().for_each(|levels| sum.levels.add(levels));
        Ok(())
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

    fn key(&self, accepted: &Accepted) -> PartKey {
        let Accepted { profile, origin, .. } = accepted;
        let mut key = PartKey::default();
        if self.apart >= Apart::Periods {
            key.period = profile.header().period;
        }
        if self.apart >= Apart::Events {
            key.kind = origin.kind;
            key.types = [profile.sample_types(), &[profile.header().period_type.clone()]].concat();
        }
        if self.apart >= Apart::Everything {
            key.service.clone_from(&origin.service);
        }
        key
    }

    pub fn finish(self) -> Result<(Vec<Part>, Summary)> {
        for skipped in self.skipped.iter().take(MOST_WARNINGS) {
            terminal::warning(format_args!("skipped {skipped}"));
        }
        if let Some(more @ 1..) = self.skipped.len().checked_sub(MOST_WARNINGS) {
            terminal::warning(format_args!("skipped {}", units::count(more, "more file")));
        }
        let sums = self.sums.into_values().filter(|sum| sum.summary.files > 0);
        let parts = sums.map(Sum::finish).collect::<Result<Vec<_>>>()?;
        if parts.is_empty() {
            return Err(self.plan.nothing_selected());
        }
        Ok((parts, self.summary))
    }
}
