//! The `pilotlight` command, run as people run it.

mod bad_input;
mod browser;
mod diffs;
mod faults;
mod flame_graph;
mod go_pprof;
#[cfg(target_os = "linux")]
mod heap;
mod inputs;
mod other_tools;
mod own_code;
mod reports;
mod support;
mod terminal;
