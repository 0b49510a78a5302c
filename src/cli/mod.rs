//! The `pilotlight` command: reads what the agent recorded.

#![forbid(unsafe_code)]

mod commands;
mod destination;
mod http;
mod input;
mod symbols;
mod terminal;
mod view;

use std::process::ExitCode;

use clap::Parser;

/// The exit status when a command could not do its work. 1 is for a check that it ran and failed.
const TROUBLE: u8 = 2;

/// Reads the profiles that the pilotlight agent records, and any other pprof file.
#[derive(Parser)]
#[command(name = "pilotlight", version, max_term_width = 100, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: commands::Command,
}

const EXAMPLES: &str = "\
Examples:
  pilotlight report --since 14:05 --until 14:10     What was hot then
  pilotlight diff 20m..10m 10m.. --normalize        What changed ten minutes ago
  pilotlight flamegraph --since 1h -o flames.html   A page to explore";

/// The whole of the `pilotlight` binary.
pub fn main() -> ExitCode {
    Arguments::parse().command.run().unwrap_or_else(|error| {
        terminal::error(format_args!("{error:#}"));
        ExitCode::from(TROUBLE)
    })
}
