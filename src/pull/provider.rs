//! What the endpoint needs from the agent.

use std::time::Duration;

use super::metrics::Metric;
use crate::profile::{Kind, Profile};

/// False once the client has gone. A recording then ends early, and leaves its place to another.
pub(crate) type IsWanted<'a> = &'a dyn Fn() -> bool;

/// Where an endpoint gets what it serves. An error is a message for the caller.
pub(crate) trait Source: Send + Sync {
    /// Blocks while the next `duration` is profiled.
    fn record(
        &self,
        kind: Kind,
        duration: Duration,
        is_wanted: IsWanted<'_>,
    ) -> Result<Profile, String>;
    /// The recent windows, merged. It may block.
    fn history(&self, kind: Kind) -> Result<Profile, String>;
    /// For a kind that has levels: its flows since the start and its levels now, or how both change
    /// in the time given. It blocks.
    fn totals(
        &self,
        kind: Kind,
        change_in: Option<Duration>,
        is_wanted: IsWanted<'_>,
    ) -> Result<Profile, String>;
    fn service(&self) -> String;
    /// For people to read.
    fn status(&self) -> String;
    fn metrics(&self) -> Vec<Metric>;
}
