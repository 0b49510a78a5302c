//! The subcommands, one file each.

mod completions;
mod diff;
mod doctor;
mod flamegraph;
mod folded;
mod info;
mod merge;
mod push;
mod report;
mod symbolize;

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
    /// Resolve the addresses of a stripped program, and sum its profiles into one file
    Symbolize(symbolize::Symbolize),
    /// Print collapsed stacks, for inferno and speedscope
    Folded(folded::Folded),
    /// Upload snapshots and dumps to a collector
    Push(push::Push),
    /// Check the agent's settings, its folder, its collector and a program
    Doctor(doctor::Doctor),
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
            Self::Symbolize(command) => command.run(),
            Self::Folded(command) => command.run(),
            Self::Push(command) => command.run(),
            Self::Doctor(command) => command.run(),
            Self::Completions(command) => command.run(),
        }
    }
}
