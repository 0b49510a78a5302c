//! `pilotlight info`

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Result;
use clap::Args;
use console::Style;

use crate::cli::input::{Apart, Inputs, LoadRequest, Part, Process, ProcessKey, Summary};
use crate::cli::terminal::{Cell, Page, Table, units};
use crate::profile::{Label, Marker, WindowState};
use crate::report::{Coverage, Event, Weight, images};

const MOST_VALUES_LISTED: usize = 6;

#[derive(Args)]
pub struct Info {
    #[command(flatten)]
    inputs: Inputs,
}

impl Info {
    pub fn run(self) -> Result<()> {
        let loaded = self
            .inputs
            .load(&LoadRequest { apart: Apart::Everything, ..LoadRequest::default() })?;
        let mut page = Page::new();
        for (index, (part, event)) in loaded.events()?.into_iter().enumerate() {
            if index > 0 {
                page.blank();
            }
            page.heading(part.summary.describe());
            let coverage = part.coverage(event);
            page.table(facts(part, event, &coverage));
            let images = Vec::from_iter(images(event));
            if !images.is_empty() {
                page.table(image_table(images, coverage.whole));
            }
        }
        if !loaded.summary.processes.is_empty() {
            page.blank();
            page.heading("Processes");
            page.table(process_table(&loaded.summary));
        }
        page.print()
    }
}

/// The earliest first, each with a line of details under it.
fn process_table(summary: &Summary) -> Table {
    let mut processes = Vec::from_iter(&summary.processes);
    processes.sort_by_key(|(_, process)| process.time.as_ref().map(|time| time.start));
    let mut table = Table::new(&["Pid"], &["Build", "Recorded"]);
    for (key, process) in processes {
        let build = process.build.as_ref().map_or("unknown".to_owned(), ToString::to_string);
        let time = process.time.as_ref().map_or("unknown".to_owned(), units::time_range);
        table.row([key.pid.to_string(), build, time].map(Cell::new));
        table
            .free_row(Cell::styled(details(summary, key, process), Style::new().dim()).after("  "));
    }
    table
}

/// How a process ended, and what sets it apart from the others.
fn details(summary: &Summary, key: &ProcessKey, process: &Process) -> String {
    let ending = match process.window {
        Some(WindowState::Open) => "still running",
        Some(WindowState::Abandoned) => "killed or crashed",
        Some(WindowState::Last) => "stopped in order",
        None => "no end in these files",
    };
    let service = key.service.clone().filter(|_| summary.services.len() > 1);
    let varies = |name: &str| summary.labels.get(name).is_some_and(|values| values.len() > 1);
    let labels = key.labels.iter().filter(|(name, _)| *name == "version" || varies(name));
    // The default instance only repeats the host and the pid.
    let labels =
        labels.filter(|(name, it)| *name != "instance" || !it.ends_with(&format!(":{}", key.pid)));
    let labels = labels.map(|(name, value)| format!("{name}={value}"));
    Vec::from_iter([ending.to_owned()].into_iter().chain(service).chain(labels)).join(" · ")
}

fn facts(part: &Part, event: Event<'_>, coverage: &Coverage) -> Table {
    let (profile, header) = (&part.profile, part.profile.header());
    let mut table = Table::new(&[""], &[""]);
    let mut list = |name: &str, lines: Vec<String>| {
        for (index, line) in lines.iter().enumerate() {
            table.row([Cell::new(if index == 0 { name } else { "" }), Cell::new(line)]);
        }
    };
    let types = profile.sample_types().iter().enumerate().map(|(index, each)| {
        let chosen = if each == event.value_type() { " (shown)" } else { "" };
        format!("{each}: {}{chosen}", units::value(profile.total(index), &each.unit))
    });
    list("Types", types.collect());
    if header.period != 0 {
        let period = units::value(header.period, &header.period_type.unit);
        list("Period", vec![format!("{period} of {}", header.period_type.name)]);
    }
    if header.duration_nanos != 0 {
        list("Duration", vec![units::duration(header.duration_nanos)]);
    }
    let sizes =
        [(profile.samples().len(), "distinct sample"), (profile.functions().len(), "function")];
    list("Size", vec![sizes.map(|(count, noun)| units::count(count, noun)).join(", ")]);
    list("Dumped on", part.summary.dump_reasons.iter().take(MOST_VALUES_LISTED).cloned().collect());
    list("Labels", labels(part));
    list("Comments", profile.remarks().take(MOST_VALUES_LISTED).map(str::to_owned).collect());

    let share = |value| units::share(value, coverage.whole);
    let marked = Marker::ALL.iter().map(|marker| {
        format!("{:>6} {marker}", share(coverage.marked.get(marker).copied().unwrap_or(0)))
    });
    list("Missing", marked.chain([format!("{:>6} unnamed", share(coverage.unnamed))]).collect());
    table
}

fn labels(part: &Part) -> Vec<String> {
    let profile = &part.profile;
    let mut values: BTreeMap<String, BTreeSet<String>> = part.summary.labels.clone();
    let distinct: HashSet<&Label> = profile.samples().flat_map(|each| each.labels).collect();
    for label in distinct {
        let key = profile.string(label.key).to_owned();
        values.entry(key).or_default().insert(profile.label_text(label.value).into_owned());
    }
    let line = |(key, values): (String, BTreeSet<_>)| {
        Some(format!("{key}: {}", units::some_of(values.iter(), MOST_VALUES_LISTED)?))
    };
    values.into_iter().filter_map(line).collect()
}

fn image_table(mut images: Vec<([&str; 2], Weight)>, whole: i64) -> Table {
    images.sort_by_key(|(_, weight)| Reverse(weight.own));
    let mut table = Table::new(&["Self", "Total"], &["Build id", "Image"]);
    for ([path, build_id], weight) in images {
        let [own, total] = [weight.own, weight.total].map(|value| units::share(value, whole));
        let build_id = if build_id.is_empty() { "none" } else { build_id };
        table.row([&own, &total, build_id, path].map(Cell::new));
    }
    table
}
