//! The subcommands, one file each.

mod diff;
mod doctor;
mod flamegraph;
mod folded;
mod info;
mod merge;
mod push;
mod report;
mod source;
mod symbolize;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use super::destination::Destination;

/// Reads the profiles that the pilotlight agent records, and any other pprof file.
#[derive(Parser)]
#[command(name = "pilotlight", version, max_term_width = 100, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "\
Examples:
  pilotlight report --since 14:05 --until 14:10     What was hot then
  pilotlight report --mine                          What of your own code is hot
  pilotlight diff --mine                            What the last deploy changed
  pilotlight diff 20m..10m 10m.. --normalize        What changed ten minutes ago
  pilotlight flamegraph --since 1h -o flames.html   A page to explore";

#[derive(Subcommand)]
enum Command {
    /// List the functions that cost the most
    Report(report::Report),
    /// Print a function's source, with the cost of each line
    Source(source::Source),
    /// Write an interactive flame graph as one HTML page
    Flamegraph(flamegraph::Flamegraph),
    /// Show what grew and what shrank between two builds, labels, times or files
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
    Completions {
        #[arg(ignore_case = true)]
        shell: Shell,
    },
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        match self.command {
            Command::Report(command) => command.run()?,
            Command::Source(command) => command.run()?,
            Command::Flamegraph(command) => command.run()?,
            Command::Info(command) => command.run()?,
            Command::Merge(command) => drop(command.run()?),
            Command::Folded(command) => command.run()?,
            Command::Push(command) => command.run()?,
            Command::Completions { shell } => completions(shell)?,
            // These make a check, which may fail.
            Command::Diff(command) => return command.run(),
            Command::Symbolize(command) => return command.run(),
            Command::Doctor(command) => return command.run(),
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn completions(shell: Shell) -> Result<()> {
    // The generator panics on a failed write, so it gets a writer that cannot fail.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "pilotlight", &mut script);
    Destination::Stdout.write(|out| out.write_all(&script))
}
