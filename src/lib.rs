//! An always-on profiler that lives inside a Rust service.
//!
//! ```no_run
//! pilotlight::agent::start();
//! ```
//!
//! From then on the process's CPU time is sampled, and a pprof profile of every 15 seconds goes to
//! a local folder, or to the collector in `PILOTLIGHT_URL`. [`agent`] has the settings and the
//! handle, [`labels`] says which request a sample belongs to, and [`export`] takes destinations of
//! your own. [`profile`] and [`report`] read what was recorded.

#![warn(missing_docs)]
// With no sampler, nothing drives the agent's private parts.
#![cfg_attr(not(sampling), allow(dead_code, unused_imports))]

pub mod agent;
pub mod export;
pub mod heap;
pub mod labels;
pub mod profile;
#[cfg(feature = "pull")]
pub mod pull;
pub mod report;
pub mod symbolize;

#[cfg(sampling)]
mod capture;
#[cfg(feature = "cli")]
mod cli;
#[cfg(sampling)]
mod collect;
mod diagnostics;
mod image;
mod label_store;
mod os;
#[cfg(sampling)]
mod sources;
#[cfg(sampling)]
mod tally;
mod triggers;
#[cfg(sampling)]
mod unwind;
#[cfg(sampling)]
mod windows;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main as cli_main;

/// The private parts that the fuzz targets run.
#[cfg(all(fuzzing, sampling))]
#[doc(hidden)]
pub mod fuzzing {
    pub use crate::unwind::trials::{compile_cfi, walk_stack};
}

/// Has the manual's code compiled along with the doc tests.
#[cfg(all(doctest, feature = "push", feature = "pull", feature = "tower", feature = "tracing"))]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/async.md")]
#[doc = include_str!("../docs/heap.md")]
#[doc = include_str!("../docs/configuration.md")]
#[doc = include_str!("../docs/collectors.md")]
#[doc = include_str!("../docs/migrating.md")]
mod manual {}
