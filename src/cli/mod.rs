//! The `pilotlight` command, which reads what the agent recorded. `bin/pilotlight.rs` calls [`main`].
//!
//! Each of the `commands` loads profiles through `input`, has `report` work out its figures, and
//! prints them through `terminal` or writes them to a `destination`.

#![forbid(unsafe_code)]

mod commands;
mod destination;
mod gauges;
mod header;
mod http;
mod input;
mod mine;
mod sites;
mod symbols;
mod terminal;
mod view;
mod workspace;

use std::process::ExitCode;

use clap::Parser;

/// The exit status when a command could not do its work. 1 is for a check that it ran and failed.
const ERROR_STATUS: u8 = 2;

/// The whole of the `pilotlight` binary.
pub fn main() -> ExitCode {
    commands::Arguments::parse().run().unwrap_or_else(|error| {
        terminal::error(format_args!("{error:#}"));
        ExitCode::from(ERROR_STATUS)
    })
}
