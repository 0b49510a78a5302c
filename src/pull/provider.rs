//! What the endpoint needs from the agent.

use std::time::Duration;

use super::metrics::Metric;
use crate::profile::{Kind, Profile};

/// False once the client has gone. A recording then ends early, and leaves its place to another.
pub(crate) type IsWanted<'a> = &'a dyn Fn() -> bool;

/// The time that a profile is to cover.
#[derive(Clone, Copy)]
pub(crate) enum Period {
    Next(Duration),
    /// The recent windows.
    History,
    /// For a kind that has levels: its flows since the start, and its levels now.
    SoFar,
    /// How both change in the time given.
    Change(Duration),
}

/// Where an endpoint gets what it serves.
pub(crate) trait Provider: Send + Sync {
    /// It may block. An error is a message for the caller.
    fn profile(&self, kind: Kind, of: Period, is_wanted: IsWanted<'_>) -> Result<Profile, String>;
    /// Whether the agent runs with this kind turned off.
    fn lacks(&self, kind: Kind) -> bool;
    fn service(&self) -> String;
    /// For people to read.
    fn status(&self) -> String;
    fn metrics(&self) -> Vec<Metric>;
}
