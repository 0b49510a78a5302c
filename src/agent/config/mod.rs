//! The agent's settings: from defaults, then from code, then from the environment.
//!
//! Each setting is a field in `settings` and a row in `variables`, which parses and checks its text.
//! The builder's methods in `setters` go through the same rows, so code and environment accept the
//! same values. `start` and `check` call [`Builder::resolve`], which never fails: a bad value is
//! left out and becomes a [`Problem`].

mod builder;
mod environment;
mod problem;
mod setters;
mod settings;
mod signal;
#[cfg(feature = "push")]
mod standard;
#[cfg(test)]
mod tests;
mod values;
mod variables;

pub use builder::Builder;
pub(crate) use builder::Resolved;
#[cfg(feature = "cli")]
pub(crate) use environment::dir_variable;
pub(crate) use problem::Problem;
pub(crate) use settings::{Config, DumpSignal, SlowRequest};
pub use settings::{CpuClock, Separate, Unwind};
