//! `pilotlight flamegraph`

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use chrono::Local;
use clap::{Args, ValueHint};

use crate::cli::destination::Destination;
use crate::cli::header;
use crate::cli::input::{Inputs, LoadRequest, Loaded, NothingSelected, Side, TimeRange};
use crate::cli::mine::{self, Mine};
use crate::cli::terminal::{self, units};
use crate::cli::view::Naming;
use crate::report::{FlameGraph, HeaderLine, Recording, Section, duration_ratio};

#[derive(Args)]
pub struct Flamegraph {
    /// The page to write, or - for standard output
    #[arg(short, long, value_name = "FILE.html", value_hint = ValueHint::FilePath)]
    output: Destination,

    /// Colour by the change since this file or folder, or this time range (14:00..14:05) or label
    /// (version=1) of the inputs
    #[arg(long, value_name = "BASE", value_hint = ValueHint::AnyPath)]
    base: Option<PathBuf>,

    /// Scale the base to the duration of the inputs [default for a label]
    #[arg(long, requires = "base")]
    normalize: bool,

    /// The page's title [default: the service]
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,

    #[command(flatten)]
    mine: Mine,

    #[command(flatten)]
    naming: Naming,

    #[command(flatten)]
    inputs: Inputs,
}

/// The profiles of one kind.
struct Sides {
    current: Loaded,
    base: Option<Loaded>,
    sample_index: usize,
    /// For each sample type.
    headers: Vec<Vec<HeaderLine>>,
}

impl Flamegraph {
    pub fn run(mut self) -> Result<()> {
        let mut kinds = vec![self.load(false)?];
        self.mine.check(&kinds[0].both())?;
        for kind in kinds[0].current.summary.other_kinds.clone() {
            self.inputs.options.selection.kind = Some(kind);
            self.inputs.options.forget_sample_index();
            match self.load(true) {
                Ok(sides) => kinds.push(sides),
                Err(error) if error.is::<NothingSelected>() => {}
                Err(error) => terminal::warning(format_args!("the page has no {kind}: {error:#}")),
            }
        }

        let mut graph =
            FlameGraph::of(kinds.iter().map(|sides| sides.section(&self.mine)).collect());
        let start = units::utc(kinds[0].current.parts[0].profile.header().time_nanos);
        graph.utc_offset = start.with_timezone(&Local).offset().local_minus_utc();
        graph.title = self.title.unwrap_or(graph.title);
        graph.names = self.naming.names();
        (graph.mine, graph.normalize) = (self.mine.is_on(), self.normalize);
        self.output.write(|out| out.write_all(graph.to_html().as_bytes()))
    }

    fn load(&mut self, is_other_kind: bool) -> Result<Sides> {
        let output = self.output.path();
        let request =
            LoadRequest { output, is_other_kind, marks_unnamed: true, ..Default::default() };
        let mut current = self.inputs.load(&LoadRequest { timeline: true, ..request.clone() })?;
        let Inputs { paths, options } = &mut self.inputs;
        options.selection.kind = current.parts[0].profile.origin().kind.or(options.selection.kind);
        let base = (self.base.as_ref())
            .map(|base| options.load_side(base, TimeRange::default(), paths, &request));
        let mut base = base.transpose().context("the base")?;
        if let Some((base, side)) = base.as_mut().zip(self.base.as_ref()) {
            base.align(&mut current)?;
            // As in `diff`: a version runs for as long as it happens to.
            let is_timed = |side: &Loaded| side.parts[0].profile.header().duration_nanos > 0;
            let is_deploy = !is_other_kind && matches!(Side::of(side)?, Side::Label(_));
            self.normalize |= is_deploy && is_timed(base) && is_timed(&current);
        }
        let sample_index = current.parts[0].profile.sample_index(options.sample_index())?;

        let mut sides = Sides { current, base, sample_index, headers: Vec::new() };
        sides.check_base(self.normalize)?;
        let types = sides.current.parts[0].profile.sample_types().to_vec();
        sides.headers = types.iter().map(|it| sides.header(&it.name, self.normalize)).collect();
        Ok(sides)
    }
}

impl Sides {
    fn both(&self) -> Vec<&Loaded> {
        [&self.current].into_iter().chain(&self.base).collect()
    }

    fn check_base(&self, normalize: bool) -> Result<()> {
        let Some(base) = &self.base else { return Ok(()) };
        let [before, after] = [base, &self.current].map(|side| &side.parts[0].profile);
        let [had, has] =
            [before, after].map(|it| units::some_of(it.sample_types().iter(), usize::MAX));
        let (had, has) = (had.unwrap_or_default(), has.unwrap_or_default());
        ensure!(had == has, "the base measures {had}, and the inputs {has}");
        let shown = &after.sample_types()[self.sample_index];
        if normalize && !shown.is_level() {
            duration_ratio(before.header().duration_nanos, after.header().duration_nanos)?;
        }
        Ok(())
    }

    /// What `report` or `diff` prints for a sample type.
    fn header(&mut self, sample_type: &str, normalize: bool) -> Vec<HeaderLine> {
        self.current.selector = Some(sample_type.to_owned());
        let Some(base) = &mut self.base else { return self.current.header() };
        base.selector = Some(sample_type.to_owned());
        header::of_diff(base, &self.current, normalize)
    }

    fn section(&self, mine: &Mine) -> Section<'_> {
        let own_code = mine.own_code(&self.both());
        let profiles = Vec::from_iter(self.both().into_iter().map(|side| &side.parts[0].profile));
        Section {
            name: profiles[0].origin().kind.map(|kind| kind.to_string()).unwrap_or_default(),
            sample_index: self.sample_index,
            headers: self.headers.clone(),
            own_code_lines: mine::describe(&own_code, &profiles),
            own_code,
            current: recording(&self.current),
            base: self.base.as_ref().map(recording),
        }
    }
}

fn recording(loaded: &Loaded) -> Recording<'_> {
    let part = &loaded.parts[0];
    Recording {
        profile: &part.profile,
        unfiltered_totals: part.unfiltered_totals.clone(),
        timeline: part.timeline.as_ref(),
        is_marked: true,
    }
}
