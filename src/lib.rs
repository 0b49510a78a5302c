//! An always-on profiler that lives inside a Rust service.

#![warn(missing_docs)]

pub mod agent;
pub mod export;
pub mod labels;
pub mod profile;
#[cfg(feature = "pull")]
pub mod pull;
pub mod report;
pub mod symbolize;

mod diagnostics;
mod image;
mod os;
#[cfg(sampling)]
mod ring;
#[cfg(sampling)]
mod sampler;
#[cfg(sampling)]
mod stacks;
#[cfg(sampling)]
mod unwind;
