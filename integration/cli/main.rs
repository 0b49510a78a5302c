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
#[cfg(all(target_os = "linux", feature = "tower"))]
mod slow_requests;
#[cfg(all(target_os = "linux", feature = "tower", feature = "pull"))]
mod stuck;
mod support;
mod terminal;
