//! `pilotlight push`

use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueHint};

use crate::agent;
use crate::cli::input::{ProfileSource, list, parse_label, resolve_overlaps};
use crate::cli::terminal::{self, Page, ProgressLine};
use crate::export::{Collector, Protocol, Role, SPOOL_PREFIX, SinkError, Snapshot};
use crate::profile::{Gauge, Kind, Profile, Sample, ValueType, WindowState};

/// Before each further attempt, unless the collector asks for longer.
const PAUSES_MILLIS: [u64; 3] = [250, 1000, 4000];

#[derive(Args)]
#[command(
    after_help = "Credentials and the other settings are the agent's: PILOTLIGHT_TOKEN and so on."
)]
pub struct Push {
    /// Snapshots, dumps, other pprof files, folders of them, or -
    #[arg(value_name = "INPUT", required = true, value_hint = ValueHint::AnyPath)]
    paths: Vec<PathBuf>,

    /// The collector [default: PILOTLIGHT_URL]
    #[arg(long, value_hint = ValueHint::Url)]
    url: Option<String>,

    /// What it speaks [default: PILOTLIGHT_PROTOCOL, or pyroscope]
    #[arg(long, ignore_case = true, value_parser = ["pyroscope", "parca", "otlp", "post"])]
    protocol: Option<String>,

    /// The service to file them under [default: the one that each file records]
    #[arg(long, value_name = "NAME")]
    service: Option<String>,

    /// Add this label to each profile. Repeat it for more
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label)]
    label: Vec<(String, String)>,

    /// Date each profile as if it ended now, for a collector that refuses old ones
    #[arg(long)]
    now: bool,
}

impl Push {
    pub fn run(self) -> Result<()> {
        let mut collector = self.collector()?;
        let mut sources = list(&self.paths)?;
        resolve_overlaps(&mut sources);
        sources.retain(|source| !source.is_found || !is_the_agents_to_send(source));
        ensure!(!sources.is_empty(), "there are no files to push");
        let (progress, total, mut pushed) = (ProgressLine::new("Pushing"), sources.len(), 0);
        for (done, source) in sources.iter().enumerate() {
            progress.set(done, total);
            let snapshot = self.snapshot(source, collector.protocol(), total == 1);
            match snapshot.map(|it| push_with_retries(&mut collector, &it)) {
                Ok(Ok(())) => pushed += 1,
                Ok(Err(error)) if error.is_temporary() => bail!(
                    "{collector}: {error}; pushed {pushed} of {total}, and stopped at {source}"
                ),
                Ok(Err(error)) => terminal::error(format_args!("{source}: {error}")),
                Err(error) => terminal::error(format_args!("{source}: {error:#}")),
            }
        }
        drop(progress);
        let outcome = format!("pushed {pushed} of {total} to {collector}");
        ensure!(pushed == total, outcome);
        let mut page = Page::new();
        page.paragraph(outcome);
        page.print()
    }

    /// The flags go in as variables, since those win over a builder's methods.
    fn collector(&self) -> Result<Collector> {
        let flags = [("PILOTLIGHT_URL", &self.url), ("PILOTLIGHT_PROTOCOL", &self.protocol)];
        let flags = flags
            .into_iter()
            .filter_map(|(name, value)| Some((name.into(), value.as_ref()?.into())));
        Ok(agent::builder().environment(env::vars_os().chain(flags)).into_collector()?)
    }

    fn snapshot(
        &self,
        source: &ProfileSource,
        protocol: Protocol,
        is_alone: bool,
    ) -> Result<Snapshot> {
        let mut profile = source.decode()?;
        let mut origin = profile.origin();
        let by_types =
            profile.sample_types().iter().find_map(|it| Kind::from_sample_type(&it.name));
        let unknown = || format!("its kind is none of {}", Kind::names(", "));
        origin.kind = Some(origin.kind.or(by_types).with_context(unknown)?);
        let service = self.service.clone().or(origin.service);
        origin.service = Some(service.context("it does not record its service: give --service")?);
        origin.labels.extend(self.label.clone());
        profile.set_origin(&origin);
        if protocol != Protocol::Post
            && origin.kind == Some(Kind::Heap)
            && let Some((part, why)) = part_for_a_graph(&profile)
        {
            terminal::warning(format_args!("{source}: {why}"));
            profile = part;
        }
        let header = profile.header_mut();
        if is_alone {
            // No later window of its beat follows with the levels.
            header.set_gauge(Gauge::EarlyEnd, None);
        }
        if self.now || header.time_nanos == 0 {
            let now = i64::try_from(SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos())?;
            header.time_nanos = now.saturating_sub(header.duration_nanos);
        }
        Ok(Snapshot::new(&profile))
    }
}

/// A collector adds up allocations as those of one window, and draws memory in use as it is. Go's heap
/// profiles, and scrapes of ours, have only one of the two in that form.
fn part_for_a_graph(heap: &Profile) -> Option<(Profile, &'static str)> {
    if heap.header().duration_nanos == 0 {
        let why =
            "its allocations count from the process's start, so only its memory in use is sent";
        return Some((heap.with_types(ValueType::is_level)?, why));
    }
    let types = heap.sample_types();
    let has_fallen = |sample: Sample<'_>| {
        sample.values.iter().zip(types).any(|(&value, of)| value < 0 && of.is_level())
    };
    let why = "its memory in use is a change and not an amount, so only its allocations are sent";
    let flows = || Some((heap.with_types(|each| !each.is_level())?, why));
    heap.samples().any(has_fallen).then(flows)?
}

/// A window that is still open will be closed, and one in a spool is sent by the service's next start.
fn is_the_agents_to_send(source: &ProfileSource) -> bool {
    let folder = source.path().and_then(|path| path.parent()?.file_name()?.to_str());
    let is_open = || source.decode().is_ok_and(|it| it.origin().window == Some(WindowState::Open));
    match source.role() {
        None | Some(Role::GivenUp) => false,
        _ if folder.is_some_and(|name| name.starts_with(SPOOL_PREFIX)) => true,
        role => role == Some(Role::Open) && is_open(),
    }
}

fn push_with_retries(collector: &mut Collector, snapshot: &Snapshot) -> Result<(), SinkError> {
    for pause in PAUSES_MILLIS.map(Duration::from_millis) {
        match collector.push(snapshot) {
            Err(error) if error.is_temporary() => {
                let pause = pause.max(error.retry_after.unwrap_or_default());
                terminal::warning(format_args!("{error}; trying again in {pause:?}"));
                thread::sleep(pause);
            }
            outcome => return outcome,
        }
    }
    collector.push(snapshot)
}
