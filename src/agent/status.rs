//! What the agent says about itself.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::Error;
use super::config::CpuClock;
use crate::export::SinkStatus;

/// Whether the agent is profiling, and if not, why.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// It is profiling.
    Running,
    /// It was stopped, or this process is a fork of the one that it runs in.
    #[default]
    Stopped,
    /// `PILOTLIGHT_ENABLED` is false.
    Disabled,
    /// Sampling needs Linux on x86_64 or aarch64.
    Unsupported,
    /// See [`Status::error`].
    Failed,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Running => "running",
            Self::Stopped => "stopped",
            Self::Disabled => "disabled",
            Self::Unsupported => "unsupported",
            Self::Failed => "failed",
        })
    }
}

/// The agent's counts since it started. They are a moment old, and exact just after a flush or a
/// stop. It displays as a few lines for a person to read.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Status {
    /// Whether the agent is profiling.
    pub state: State,
    /// Why it [failed](State::Failed).
    pub error: Option<Error>,
    /// Bad settings, conflicts and limits that the agent has met, a line each.
    pub notices: Vec<String>,
    /// Stacks that were recorded, whole or not.
    pub samples_taken: u64,
    /// Stacks for which the ring had no room. Their time shows as `[lost]`.
    pub samples_lost: u64,
    /// Recorded stacks that were cut at the bound, and show under `[truncated]`.
    pub samples_truncated: u64,
    /// Recorded stacks that could not be finished, and show under `[unwind failed]`.
    pub samples_failed: u64,
    /// Allocations whose stacks were recorded.
    pub heap_samples_taken: u64,
    /// Allocations for whose stacks the ring had no room. Their memory shows as `[lost]`.
    pub heap_samples_lost: u64,
    /// Sampled blocks for which the table of live blocks had no room. They count as allocated, but
    /// never as in use.
    pub heap_samples_untracked: u64,
    /// The CPU time that the profiles account for.
    pub cpu_accounted: Duration,
    /// The part of that which no sample explains, and shows as `[unsampled]`.
    pub cpu_unsampled: Duration,
    /// The CPU time of the agent's own threads. Each sample also costs the thread that it
    /// interrupts a few microseconds, nearly all of them the kernel's.
    pub agent_cpu: Duration,
    /// [`CpuClock::Task`] or [`CpuClock::Timer`], once the agent has found out which it may use. That
    /// takes a few hundredths of a second.
    pub cpu_clock: Option<CpuClock>,
    /// Threads that have a timer of their own.
    pub threads: usize,
    /// Windows that have been closed.
    pub windows: u64,
    /// The folder that takes this service's dumps, and its snapshots unless they are pushed.
    pub dir: Option<PathBuf>,
    /// Where `/debug/pprof` is served, once the port is open.
    pub listening: Option<SocketAddr>,
    /// How each destination has fared.
    pub sinks: Vec<SinkStatus>,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "state:   {}", self.state)?;
        if let Some(error) = &self.error {
            write!(f, ": {error}")?;
        }
        if self.state == State::Running || self.windows > 0 {
            let Self { samples_taken, samples_lost, samples_truncated, samples_failed, .. } = self;
            write!(
                f,
                "\nsamples: {samples_taken} taken, {samples_lost} lost, {samples_truncated} truncated, {samples_failed} failed to unwind"
            )?;
            let Self { cpu_accounted, cpu_unsampled, agent_cpu, .. } = self;
            write!(
                f,
                "\ncpu:     {cpu_accounted:.2?} accounted, {cpu_unsampled:.1?} of it unsampled, {agent_cpu:.1?} the agent's own"
            )?;
        }
        match self.cpu_clock {
            Some(CpuClock::Task) => f.write_str("\nclock:   task")?,
            Some(_) => f.write_str("\nclock:   timer")?,
            None => {}
        }
        if self.heap_samples_taken > 0 {
            let Self { heap_samples_taken, heap_samples_lost, heap_samples_untracked, .. } = self;
            write!(
                f,
                "\nheap:    {heap_samples_taken} samples taken, {heap_samples_lost} lost, {heap_samples_untracked} untracked"
            )?;
        }
        self.listening
            .iter()
            .try_for_each(|at| write!(f, "\nserving: http://{at}/debug/pprof/"))?;
        self.sinks.iter().try_for_each(|sink| write!(f, "\nsink:    {sink}"))?;
        self.notices.iter().try_for_each(|notice| write!(f, "\nnotice:  {notice}"))
    }
}
