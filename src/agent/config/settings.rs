//! The settings once they are checked, and their defaults.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use crate::export::settings::{ExportSettings, Secret};
use crate::heap;
use crate::profile::{Kind, Pruner};
#[cfg(sampling)]
use crate::sources::cpu::TaskClockUse;
use crate::symbolize::Symbols;
use crate::triggers::MemoryThreshold;

/// Checked settings. The fields have the names of the variables.
#[derive(Clone, Debug)]
pub(crate) struct Config {
    pub(crate) enabled: bool,
    pub(crate) service: String,
    /// With `host` and `instance`.
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) profiles: Vec<Kind>,
    pub(crate) cpu_frequency: u32,
    pub(crate) cpu_clock: CpuClock,
    pub(crate) wall_frequency: u32,
    pub(crate) heap_interval: u32,
    pub(crate) slow_request: Option<SlowRequest>,
    pub(crate) window: Duration,
    pub(crate) max_stack: usize,
    pub(crate) unwind: Unwind,
    pub(crate) symbols: Symbols,
    /// `DROP_FRAMES` and `KEEP_FRAMES`, compiled.
    pub(crate) pruner: Pruner,
    pub(super) drop_frames: String,
    pub(super) keep_frames: String,
    pub(crate) separate_tid: bool,
    pub(crate) separate_cpu: bool,
    /// `None` leaves the choice to the sampler.
    pub(crate) sample_signal: Option<i32>,
    pub(crate) process_timer: bool,
    pub(crate) memory_budget: usize,
    pub(crate) dump_signal: DumpSignal,
    pub(crate) history: Duration,
    pub(crate) history_bytes: usize,
    /// In percent of one core.
    pub(crate) trigger_cpu: Option<u32>,
    pub(crate) trigger_cpu_for: Duration,
    pub(crate) trigger_memory: Option<MemoryThreshold>,
    pub(crate) trigger_cooldown: Duration,
    pub(crate) flush_deadline: Duration,
    pub(crate) export: ExportSettings,
    pub(crate) listen: Option<SocketAddr>,
    pub(crate) listen_token: Option<Secret>,
}

impl Config {
    /// CPU time from one sample of a thread to the next.
    pub(crate) fn cpu_period(&self) -> Duration {
        Duration::from_secs(1) / self.cpu_frequency.max(1)
    }

    #[cfg(sampling)]
    pub(crate) fn task_clock_use(&self) -> TaskClockUse {
        match self.cpu_clock {
            CpuClock::Auto => TaskClockUse::IfHarmless,
            CpuClock::Task => TaskClockUse::Always,
            CpuClock::Timer => TaskClockUse::Never,
        }
    }

    /// The mean time from one look at the threads to the next.
    pub(crate) fn wall_period(&self) -> Duration {
        Duration::from_secs(1) / self.wall_frequency.max(1)
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            enabled: true,
            service: String::new(),
            labels: BTreeMap::new(),
            profiles: [Kind::Cpu]
                .into_iter()
                .chain(heap::is_installed().then_some(Kind::Heap))
                .collect(),
            cpu_frequency: 99,
            cpu_clock: CpuClock::default(),
            wall_frequency: 19,
            heap_interval: Kind::HEAP_INTERVAL,
            slow_request: Some(SlowRequest::Auto),
            window: Duration::from_secs(15),
            max_stack: 256,
            unwind: Unwind::default(),
            symbols: Symbols::default(),
            pruner: Pruner::default(),
            drop_frames: String::new(),
            keep_frames: String::new(),
            separate_tid: false,
            separate_cpu: false,
            sample_signal: None,
            process_timer: true,
            memory_budget: 16 << 20,
            dump_signal: DumpSignal::Default,
            history: Duration::from_secs(300),
            history_bytes: 4 << 20,
            trigger_cpu: None,
            trigger_cpu_for: Duration::from_secs(30),
            trigger_memory: None,
            trigger_cooldown: Duration::from_secs(300),
            flush_deadline: Duration::from_secs(2),
            export: ExportSettings::default(),
            listen: None,
            listen_token: None,
        }
    }
}

/// When a request is slow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SlowRequest {
    /// By the median of its route.
    Auto,
    After(Duration),
}

/// Which signal asks for a dump.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DumpSignal {
    /// SIGUSR2, unless the host handles it.
    Default,
    Explicit(i32),
    None,
}

/// What takes the samples of CPU time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CpuClock {
    /// The task clock, unless the process has a seccomp filter, which might kill it for trying. A thread
    /// that sleeps over 5,000 times a second, and would be slowed, has a timer.
    #[default]
    Auto,
    /// The task clock of `perf_event_open`, which is right at any load. As a setting, it is tried
    /// even in those two cases. If the kernel refuses, timers take its place.
    Task,
    /// POSIX timers. They fire on the kernel's tick, and cannot sample work that is in step with it.
    Timer,
}

/// How a sample's callers are found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Unwind {
    /// From the unwind tables that every ordinary build has.
    #[default]
    Dwarf,
    /// By following frame pointers, which needs `-C force-frame-pointers=yes`.
    Fp,
}

/// Something that can keep otherwise equal samples apart, as a numeric label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Separate {
    /// The thread's id: the label `tid`.
    Tid,
    /// The CPU that the thread ran on: the label `cpu`.
    Cpu,
}
