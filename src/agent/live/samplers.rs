//! The samplers of all the kinds of profile that were asked for, driven as one.

use std::sync::Arc;
use std::time::Duration;

use super::stretch::Tallies;
use crate::agent::config::Config;
use crate::agent::{Status, Unwind};
use crate::diagnostics::Notices;
use crate::heap::{self, HeapSampler};
use crate::profile::Kind;
use crate::sampler::{Sampler, Settings, Signals, WallSampler};
use crate::stacks::Atlas;
use crate::unwind::Method;

/// The time between ticks when no sampler asks for less.
const LONGEST_TICK: Duration = Duration::from_secs(10);

pub(super) struct Samplers {
    atlas: Atlas,
    cpu: Option<Sampler>,
    wall: Option<WallSampler>,
    heap: Option<HeapSampler>,
}

impl Samplers {
    /// The process had used `cpu_at_start` when its user asked.
    pub(super) fn start(
        config: &Config,
        signals: Signals,
        cpu_at_start: Duration,
        notices: &Arc<Notices>,
    ) -> Self {
        let method = match config.unwind {
            Unwind::Dwarf => Method::Cfi,
            Unwind::Fp => Method::FramePointers,
        };
        let atlas = Atlas::new(method, signals.restorer());
        let settings = |period| Settings {
            period,
            max_stack: config.max_stack,
            separate_threads: config.separate_tid,
            separate_cpus: config.separate_cpu,
        };
        let wall = (config.profiles.contains(&Kind::Wall))
            .then(|| WallSampler::start(settings(config.wall_period()), &atlas, notices));
        // Wall-clock profiles take the stacks of running threads from the CPU sampler.
        let cpu = (config.profiles.contains(&Kind::Cpu) || wall.is_some()).then(|| {
            let settings = settings(config.cpu_period());
            Sampler::start(settings, signals, cpu_at_start, &atlas, notices.clone())
        });
        let heap = config.profiles.contains(&Kind::Heap).then(|| {
            let settings = heap::Settings {
                max_stack: config.max_stack,
                separate_threads: config.separate_tid,
                separate_cpus: config.separate_cpu,
            };
            HeapSampler::start(settings, notices.clone())
        });
        Self { atlas, cpu, wall, heap }
    }

    /// Does the samplers' regular work. Returns when to call again.
    pub(super) fn tick(&mut self) -> Duration {
        let cpu = self.cpu.as_mut().map(|cpu| cpu.tick(&mut self.atlas));
        let heap = self.heap.as_mut().map(|heap| heap.tick(&mut self.atlas));
        self.wall.iter().for_each(|wall| wall.follow(&self.atlas));
        [cpu, heap, self.atlas.wanted_within()]
            .into_iter()
            .flatten()
            .fold(LONGEST_TICK, Duration::min)
    }

    /// Does what cannot wait, in the middle of long work.
    pub(super) fn keep_up(&mut self) {
        self.cpu.iter_mut().for_each(Sampler::keep_up);
        self.heap.iter_mut().for_each(HeapSampler::keep_up);
    }

    /// Everything since the last call, up to this moment.
    pub(super) fn settle(&mut self) -> Tallies {
        let atlas = &mut self.atlas;
        let cpu = self.cpu.as_mut().map(|cpu| cpu.settle(atlas)).unwrap_or_default();
        let wall = self.wall.as_ref().map(|wall| wall.settle(&cpu)).unwrap_or_default();
        let heap = self.heap.as_mut().map(|heap| heap.settle(atlas)).unwrap_or_default();
        Tallies { cpu, wall, heap }
    }

    /// Whether what waits for [`settle`](Self::settle) has grown as large as it may.
    pub(super) fn is_full(&self) -> bool {
        self.cpu.as_ref().is_some_and(Sampler::is_full)
            || self.wall.as_ref().is_some_and(WallSampler::is_full)
            || self.heap.as_ref().is_some_and(HeapSampler::is_full)
    }

    pub(super) fn report(&self, status: &mut Status) {
        if let Some(cpu) = &self.cpu {
            let totals = cpu.totals();
            status.samples_taken = totals.samples;
            status.samples_lost = totals.lost;
            status.samples_truncated = totals.truncated;
            status.samples_failed = totals.failed;
            status.cpu_accounted = totals.cpu;
            status.cpu_unsampled = totals.unsampled;
            status.threads = cpu.threads_timed();
        }
        if let Some(totals) = self.heap.as_ref().map(HeapSampler::totals) {
            status.heap_samples_taken = totals.taken;
            status.heap_samples_lost = totals.lost;
            status.heap_samples_untracked = totals.untracked;
        }
    }
}
