//! `pilotlight flamegraph`

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, ValueHint};

use crate::cli::destination::Destination;
use crate::cli::input::{Inputs, LoadRequest, TimeRange};
use crate::cli::view::Naming;
use crate::report::FlameGraph;

#[derive(Args)]
pub struct Flamegraph {
    /// The page to write, or - for standard output
    #[arg(short, long, value_name = "FILE.html", value_hint = ValueHint::FilePath)]
    output: Destination,

    /// Colour by the change since this file, folder, or time range of the inputs (14:00..14:05)
    #[arg(long, value_name = "BASE", value_hint = ValueHint::AnyPath)]
    base: Option<PathBuf>,

    /// Scale the base to the duration of the inputs
    #[arg(long, requires = "base")]
    normalize: bool,

    /// The page's title [default: the service]
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,

    #[command(flatten)]
    naming: Naming,

    #[command(flatten)]
    inputs: Inputs,
}

impl Flamegraph {
    pub fn run(self) -> Result<()> {
        let Inputs { paths, options } = &self.inputs;
        let request = LoadRequest { output: self.output.path(), ..LoadRequest::default() };
        let base =
            self.base.map(|base| options.load_side(&base, TimeRange::default(), paths, &request));
        let base = base.transpose().context("the base")?.map(|base| base.into_profile());
        let profile = self.inputs.load(&LoadRequest { timeline: true, ..request })?.into_profile();

        let mut graph = FlameGraph::new(&profile);
        graph.names = self.naming.names();
        graph.sample_index = profile.sample_index(options.sample_index())?;
        graph.title = self.title.unwrap_or(graph.title);
        if let Some(base) = &base {
            graph = graph.base(base, self.normalize)?;
        }
        self.output.write(|out| out.write_all(graph.to_html().as_bytes()))
    }
}
