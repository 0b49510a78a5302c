//! What the profile thread is told at its start.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::collect::MakeSource;
use crate::profile::{Kind, Pruner};
use crate::symbolize::Symbolizer;

/// The most memory of any one profile that leaves this module. Past it, the rarest stacks are folded.
pub(super) const PROFILE_BYTES: usize = 4 << 20;

/// A kind of profile that is recorded.
#[derive(Clone, Copy)]
pub(crate) struct KindSettings {
    pub kind: Kind,
    /// The distance between two samples, in the unit of the kind's period type.
    pub period: u64,
}

pub(crate) struct WindowSettings {
    pub kinds: Vec<KindSettings>,
    /// Wall-clock time, unless it is among the `kinds`. It is sampled for a recording, and for a dump.
    pub on_demand: Option<(KindSettings, MakeSource)>,
    pub service: String,
    pub labels: BTreeMap<String, String>,
    pub window: Duration,
    pub history: Duration,
    pub history_bytes: usize,
    pub pruner: Pruner,
    pub symbolizer: Symbolizer,
}
