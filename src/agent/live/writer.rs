//! Turns a stretch of samples into a profile of one kind: values, then names, then pruning.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::draft::{Draft, nanos};
use super::heap;
use super::stretch::Stretch;
use crate::agent::config::Config;
use crate::diagnostics::Notices;
use crate::profile::{Kind, Origin, Profile, Pruner, ValueType};
use crate::symbolize::Symbolizer;

pub(super) struct Writer {
    cpu_period: Duration,
    wall_period: Duration,
    heap_interval: u32,
    origin: Origin,
    pruner: Pruner,
    symbolizer: Symbolizer,
    notices: Arc<Notices>,
}

impl Writer {
    pub(super) fn new(config: &Config, notices: Arc<Notices>) -> Self {
        let origin = Origin::of_this_process(&config.service, &config.labels);
        Self {
            cpu_period: config.cpu_period(),
            wall_period: config.wall_period(),
            heap_interval: config.heap_interval,
            origin,
            pruner: config.pruner.clone(),
            symbolizer: Symbolizer::new(config.symbols, config.memory_budget as u64),
            notices,
        }
    }

    /// Addresses whose lines have not been found by `deadline` get only their functions' names.
    pub(super) fn profile(
        &mut self,
        kind: Kind,
        stretch: &Stretch,
        deadline: Option<Instant>,
        keep_up: &mut dyn FnMut(),
    ) -> Profile {
        let draft = match kind {
            Kind::Cpu => self.cpu(stretch),
            Kind::Wall => self.wall(stretch),
            Kind::Heap => heap::draft(stretch, self.heap_interval),
        };
        let (mut profile, images) = draft.finish();
        self.symbolizer.symbolize(deadline, &mut profile, &images);
        self.symbolizer.take_notices().iter().for_each(|notice| self.notices.warn(notice));
        if kind == Kind::Heap {
            profile = profile.trim_leaves(heap::is_on_the_way);
            keep_up();
        }
        if kind == Kind::Wall {
            profile = profile.mark_blocking();
        }
        if !self.pruner.is_empty() {
            profile = profile.prune(&self.pruner);
        }
        self.origin.kind = Some(kind);
        profile.set_origin(&self.origin);
        profile
    }

    fn wall(&self, stretch: &Stretch) -> Draft {
        let (tally, time) = (&stretch.tallies.wall, ValueType::new("wall", "nanoseconds"));
        let period = (time.clone(), nanos(self.wall_period));
        let mut draft = Draft::new([time], period, stretch, &tally.loaded);
        tally.entries().for_each(|(chain, place, time)| draft.sample(chain, place, &[nanos(time)]));
        draft
    }

    fn cpu(&self, stretch: &Stretch) -> Draft {
        let (tally, time) = (&stretch.tallies.cpu, ValueType::new("cpu", "nanoseconds"));
        let types = [ValueType::new("samples", "count"), time.clone()];
        let mut draft = Draft::new(types, (time, nanos(self.cpu_period)), stretch, &tally.loaded);
        // Time that is no whole number of periods is rounded so that the errors do not add up.
        let periods = |cpu: Duration| cpu.div_duration_f64(self.cpu_period).round() as i64;
        let mut total = Duration::ZERO;
        for (chain, place, cpu) in tally.entries() {
            draft.sample(chain, place, &[periods(total + cpu) - periods(total), nanos(cpu)]);
            total += cpu;
        }
        draft
    }
}
