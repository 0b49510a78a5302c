//! What asks for a dump.

use std::time::Duration;

pub(crate) struct TriggerSettings {
    /// A percentage of one core, and how long the process must stay above it.
    pub cpu: Option<(u32, Duration)>,
    pub memory: Option<MemoryThreshold>,
    /// The least time between two dumps of one trigger.
    pub cooldown: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MemoryThreshold {
    /// Resident in this process.
    Bytes(u64),
    /// Of the cgroup's limit.
    Percent(u32),
}
