//! `pilotlight report`

mod blocking;
mod long_polls;
mod own_rows;
mod results;
mod slow;
mod stuck;
mod text;

use std::io::{IsTerminal, stdout};

use anyhow::Result;
use clap::Args;

use crate::cli::input::{Inputs, LoadRequest};
use crate::cli::terminal::{self, ProgressLine};
use crate::cli::view::{View, parse_percent};
use crate::profile::Kind;
use crate::report::{CallGraph, CallGraphMode, Callee, Hierarchy, Key, Layout};
use results::Results;
use text::OwnRows;

const DEFAULT_BRANCH_PERCENT: f64 = 0.5;
/// The default limit when each row has more rows under it.
const ROWS_WITH_DETAIL: usize = 8;

#[derive(Args)]
pub struct Report {
    #[command(flatten)]
    view: View,

    /// Nest the --sort keys as levels
    #[arg(long)]
    hierarchy: bool,

    /// Show under each row the stacks that lead to it
    #[arg(short = 'g', long, value_name = "MODE", ignore_case = true, conflicts_with = "split")]
    call_graph: Option<CallGraphMode>,

    /// Follow the call graph towards the root [default]
    #[arg(long, requires = "call_graph", conflicts_with = "callees")]
    callers: bool,

    /// Follow the call graph towards the leaves; implies --children
    #[arg(long, requires = "call_graph")]
    callees: bool,

    /// Hide rows, or with --call-graph branches, below this share [default: 0; 0.5 for branches]
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    min_percent: Option<f64>,

    /// List the async tasks that held a worker: in long polls, or asleep by wall-clock profiles
    #[arg(long, conflicts_with_all = [
        "sort", "children", "libraries", "split", "merge", "full_names", "hierarchy", "call_graph",
        "min_percent", "kind", "sample_index",
    ])]
    blocking: bool,

    /// List the async tasks that have been waiting longest, from await profiles
    #[arg(long, conflicts_with_all = [
        "sort", "children", "libraries", "split", "merge", "full_names", "hierarchy", "call_graph",
        "min_percent", "kind", "sample_index", "blocking",
    ])]
    stuck: bool,

    /// Say for each route how many requests were slow, and what they have more of than the others
    #[arg(long, conflicts_with_all = [
        "sort", "children", "libraries", "split", "merge", "full_names", "hierarchy", "call_graph",
        "min_percent", "kind", "sample_index", "peak", "blocking", "stuck",
    ])]
    slow: bool,

    #[command(flatten)]
    inputs: Inputs,
}

impl Report {
    /// Each mode that is not a table of rows has a method here, and a file that prints it.
    pub fn run(self) -> Result<()> {
        match () {
            () if self.blocking => self.blocking(),
            () if self.stuck => self.stuck(),
            () if self.slow => self.slow(),
            () => self.rows(),
        }
    }

    fn blocking(mut self) -> Result<()> {
        let kinds = self.inputs.load_kinds(&[Kind::Cpu, Kind::Wall], false)?;
        let own = self.view.mine.own_code(&kinds.all());
        blocking::print(&kinds, &own, self.layout().limit, self.view.json)
    }

    fn slow(mut self) -> Result<()> {
        let mut kinds = self.inputs.load_kinds(&slow::KINDS, true)?;
        kinds.keep_for_requests();
        let (own, only) =
            (self.view.mine.own_code(&kinds.all()), self.inputs.options.values_of("route"));
        slow::print(&kinds, &own, &only, self.layout().limit, self.view.json)
    }

    fn stuck(mut self) -> Result<()> {
        self.inputs.options.selection.kind = Some(Kind::Await);
        let loaded = self.inputs.load(&LoadRequest::default())?;
        let own = self.view.mine.own_code(&[&loaded]);
        stuck::print(loaded, &own, self.layout().limit, self.view.json)
    }

    fn rows(self) -> Result<()> {
        let layout = self.layout();
        let mut loaded = self.inputs.load(&self.view.request(&layout)?)?;
        self.view.mine.apply(&mut [&mut loaded], Callee::AsLabel)?;
        let classes = self.view.arrange(&loaded)?;
        let progress = ProgressLine::new("Sorting");
        let mut hierarchy =
            Hierarchy::with_progress(&classes, &layout, |done, of| progress.set(done, of));
        let call_graphs = self.call_graph.map(|mode| {
            let min_percent = self.min_percent.unwrap_or(DEFAULT_BRANCH_PERCENT);
            let settings = CallGraph { mode, callees: self.callees, min_percent };
            (settings, hierarchy.call_graphs(settings))
        });
        let has_sites = layout.call_sites && classes.classes.len() == 1;
        let call_sites = if has_sites { hierarchy.call_sites() } else { Vec::new() };
        drop(progress);

        let results = Results { loaded: &loaded, hierarchy, call_graphs, call_sites };
        if self.view.json {
            return terminal::print_json(&results.to_json());
        }
        let leads_with_own = stdout().is_terminal() && self.is_plain(&layout);
        let own_rows = leads_with_own.then(|| OwnRows::of(&loaded, &self.view.mine, &layout));
        text::describe(&results, own_rows.flatten()).print()
    }

    fn is_plain(&self, layout: &Layout) -> bool {
        let has_other_rows = layout.sort != [Key::Function] || layout.children || layout.call_sites;
        !(has_other_rows || self.view.is_split() || self.call_graph.is_some())
    }

    fn layout(&self) -> Layout {
        let has_detail = self.hierarchy || self.call_graph.is_some();
        let mut layout = self.view.layout(has_detail.then_some(ROWS_WITH_DETAIL));
        layout.hierarchy |= self.hierarchy;
        layout.children |= self.callees;
        if self.call_graph.is_none() {
            layout.min_percent = self.min_percent.unwrap_or(0.0);
        }
        layout
    }
}
