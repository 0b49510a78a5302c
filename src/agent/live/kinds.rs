//! The wiring of each kind of profile: which source takes its samples, and with which settings.

use std::sync::Arc;
use std::time::Duration;

use crate::agent::Status;
use crate::agent::config::{Config, CpuClock, SlowRequest};
use crate::capture::StackOptions;
use crate::collect::{MakeSource, SlowRequests, Sources};
use crate::diagnostics::Notices;
use crate::profile::Kind;
use crate::sources::awaits::{self, AwaitSource};
use crate::sources::cpu::{CpuSettings, CpuSource, SampleSignal};
use crate::sources::heap::HeapSource;
use crate::sources::wall::WallSource;
use crate::sources::{Counters, Source};
use crate::windows::KindSettings;

/// `cpu_at_start` is what the process had used when `start()` was called.
pub(super) fn sources(
    config: &Config,
    options: StackOptions,
    (signal, cpu_at_start): (SampleSignal, Duration),
    notices: &Arc<Notices>,
) -> Sources {
    let wants = |kind| config.profiles.contains(&kind);
    let source = |kind| -> Box<dyn Source> {
        match kind {
            Kind::Cpu => {
                let (period, times_from_start) = (config.cpu_period(), config.process_timer);
                let (separate, task_clocks) = (options.separate, config.task_clock_use());
                let settings =
                    CpuSettings { period, separate, times_from_start, task_clocks, cpu_at_start };
                Box::new(CpuSource::new(settings, signal, notices.clone()))
            }
            Kind::Wall => Box::new(WallSource::new(config.wall_period(), options, notices.clone())),
            Kind::Await => Box::new(AwaitSource::new(notices.clone())),
            Kind::Heap => Box::new(HeapSource::new(notices.clone())),
        }
    };
    // Wall-clock profiles take the stacks of running threads from the CPU source.
    let is_needed = |&kind: &Kind| wants(kind) || kind == Kind::Cpu && wants(Kind::Wall);
    let all = Kind::ALL.iter().copied().filter(is_needed).map(|kind| (kind, source(kind)));
    let slow_requests = config.slow_request.map(|rule| match rule {
        SlowRequest::Auto => SlowRequests::new(None),
        SlowRequest::After(threshold) => SlowRequests::new(Some(threshold)),
    });
    Sources { all: all.collect(), slow_requests }
}

/// A restart to turn wall-clock profiles on would destroy the hang that they are wanted for.
pub(super) fn on_demand(
    config: &Config,
    options: StackOptions,
    notices: &Arc<Notices>,
) -> Option<(KindSettings, MakeSource)> {
    let (period, notices) = (config.wall_period(), notices.clone());
    let make: MakeSource =
        Box::new(move || Box::new(WallSource::new(period, options, notices.clone())));
    (!config.profiles.contains(&Kind::Wall)).then(|| (recorded(Kind::Wall, config), make))
}

pub(super) fn recorded(kind: Kind, config: &Config) -> KindSettings {
    let period = match kind {
        Kind::Cpu => config.cpu_period().as_nanos() as u64,
        Kind::Wall => config.wall_period().as_nanos() as u64,
        Kind::Await => awaits::PERIOD.as_nanos() as u64,
        Kind::Heap => config.heap_interval.into(),
    };
    KindSettings { kind, period }
}

pub(super) fn report(kind: Kind, counters: &Counters, status: &mut Status) {
    match kind {
        Kind::Cpu => {
            (status.samples_taken, status.samples_lost) = (counters.taken, counters.lost);
            (status.samples_truncated, status.samples_failed) =
                (counters.truncated, counters.failed);
            (status.cpu_accounted, status.cpu_unsampled) = (counters.accounted, counters.unsampled);
            status.threads = counters.threads;
            status.cpu_clock = counters
                .uses_task_clocks
                .map(|it| if it { CpuClock::Task } else { CpuClock::Timer });
        }
        Kind::Wall | Kind::Await => {}
        Kind::Heap => {
            (status.heap_samples_taken, status.heap_samples_lost) = (counters.taken, counters.lost);
            status.heap_samples_untracked = counters.untracked;
        }
    }
}
