//! The subcommands, one file each.

mod completions;
mod diff;
mod flamegraph;
mod folded;
mod info;
mod merge;
mod report;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Command {
    /// List the functions that cost the most
    Report(report::Report),
    /// Write an interactive flame graph as one HTML page
    Flamegraph(flamegraph::Flamegraph),
    /// Show what grew and what shrank between two profiles or two times
    Diff(diff::Diff),
    /// Describe profiles: types, time, labels, images, and what is missing
    Info(info::Info),
    /// Sum profiles into one pprof file
    Merge(merge::Merge),
    /// Print collapsed stacks, for inferno and speedscope
    Folded(folded::Folded),
    /// Print a completion script for a shell
    Completions(completions::Completions),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Report(command) => command.run(),
            Self::Flamegraph(command) => command.run(),
            Self::Diff(command) => command.run(),
            Self::Info(command) => command.run(),
            Self::Merge(command) => command.run(),
            Self::Folded(command) => command.run(),
            Self::Completions(command) => command.run(),
        }
    }
}
