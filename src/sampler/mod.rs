//! Takes CPU samples, and accounts for every nanosecond that the kernel charged to the process.
//!
//! Each known thread has a timer on its own CPU clock ([`threads`]). Threads that come and go
//! between two looks are *strays*, sampled by a timer on the process's clock ([`process_timer`]).
//! The [`handler`] puts stacks in the ring, and the [`Sampler`], on the worker thread, moves them
//! into a [`Tally`] by way of the [`ledger`].

mod handler;
mod hints;
mod ledger;
mod pace;
mod process_timer;
mod signals;
mod thread_state;
mod threads;
mod wall;

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

pub(crate) use ledger::Totals;
pub(crate) use signals::Signals;
pub(crate) use wall::WallSampler;

use crate::diagnostics::Notices;
use crate::os::clock::{self, CpuClock};
use crate::os::{probe, process, task::ThreadId};
use crate::ring::{self, Consumer, Generation, HEADER_WORDS, Header, Origin};
use crate::stacks::{Atlas, Publisher, Tally};
use handler::{CONTEXT, Context, Shared};
use ledger::Ledger;
use pace::Pace;
use process_timer::ProcessTimer;
use threads::Threads;

/// A drain's buffer is used again, unless a backlog has grown it past this.
const MOST_SPARE_WORDS: usize = 1 << 15;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    /// CPU time from one sample of a thread to the next.
    pub period: Duration,
    pub max_stack: usize,
    pub separate_threads: bool,
    pub separate_cpus: bool,
}

pub(crate) struct Sampler {
    signals: Signals,
    notices: Arc<Notices>,
    shared: Arc<Shared>,
    publisher: Publisher<'static, Context>,
    /// The generation of the tables that the handlers have.
    published: Generation,
    ring: Consumer,
    /// Records taken from the ring, which wait for the next look at the loader.
    drained: Vec<u64>,
    threads: Threads,
    process_timer: ProcessTimer,
    ledger: Ledger,
    pace: Pace,
}

impl Sampler {
    /// Arms a timer for every thread. The process had used `cpu_at_start` when its user asked.
    /// Until the first tick has compiled the tables, a sample is only its leaf.
    pub(crate) fn start(
        settings: Settings,
        signals: Signals,
        cpu_at_start: Duration,
        atlas: &Atlas,
        notices: Arc<Notices>,
    ) -> Self {
        let probes_work = probe::works();
        if !probes_work {
            notices.warn(
                "this kernel cannot say which memory is readable, so samples have no callers",
            );
        }
        if let Some(tick) = clock::tick().filter(|&tick| tick > settings.period) {
            notices.note(format!(
                "CPU timers fire on the kernel's tick, {:.0} times a second, so totals are right but come from fewer stacks than asked for",
                tick.as_secs_f64().recip()
            ));
        }
        let slot_words = HEADER_WORDS + settings.max_stack;
        let (producer, ring) = ring::ring(ring_slots(settings.period, slot_words), slot_words);
        let shared = Arc::new(Shared {
            ring: producer,
            threads: Default::default(),
            max_stack: settings.max_stack,
            records_cpu: settings.separate_cpus,
            probes_work,
            main_thread: ThreadId::main(),
            main_stack_top: process::main_stack_top(),
            lost: Default::default(),
            lost_strays: Default::default(),
            met_small_stack: Default::default(),
        });
        let mut sampler = Self {
            publisher: Publisher::new(&CONTEXT),
            published: atlas.generation(),
            ring,
            drained: Vec::new(),
            // First, so that it gets its timer however few there are to be had.
            process_timer: ProcessTimer::new(signals.process, settings.period, notices.clone()),
            threads: Threads::new(signals.thread, settings.period, shared.clone(), notices.clone()),
            ledger: Ledger::new(settings, cpu_at_start),
            pace: Pace::new(Instant::now()),
            signals,
            notices,
            shared,
        };
        sampler.publish(atlas);
        sampler.threads.adopt_existing();
        sampler
    }

    /// Counts what the ring holds, and follows images and threads. Returns when to call again.
    pub(crate) fn tick(&mut self, atlas: &mut Atlas) -> Duration {
        self.collect(atlas);
        self.follow_signals();
        if self.threads.census_is_due(|| self.ledger.unexplained_since_census()) {
            self.take_census(false);
        }
        self.publisher.collect();
        self.pace.next(self.threads.len(), Instant::now())
    }

    /// Empties the ring and no more, for the middle of long work.
    pub(crate) fn keep_up(&mut self) {
        self.ring.drain(&mut self.drained);
    }

    /// Everything since the last call, up to this moment, with what no sample explains.
    pub(crate) fn settle(&mut self, atlas: &mut Atlas) -> Tally {
        self.collect(atlas);
        // Thousands of idle threads are not worth a census for each window.
        if self.threads.is_few()
            || self.process_timer.is_armed()
            || self.threads.census_is_due(|| self.ledger.unexplained_since_census())
        {
            self.take_census(true);
        }
        self.ledger.settle(process_cpu(), atlas.loaded())
    }

    /// Whether what waits for [`settle`](Self::settle) has grown as large as it may.
    pub(crate) fn is_full(&self) -> bool {
        self.ledger.is_full()
    }

    pub(crate) fn totals(&self) -> Totals {
        self.ledger.totals
    }

    pub(crate) fn threads_timed(&self) -> usize {
        self.threads.len()
    }

    /// A record is counted only after a look at the loader that came after it: only then is it known
    /// which images its addresses were in.
    fn collect(&mut self, atlas: &mut Atlas) {
        // Compiling tables takes long enough for more records to gather, so go round once more.
        for _ in 0..2 {
            self.keep_up();
            let mut batch = mem::take(&mut self.drained);
            let compiled = self.follow_loader(atlas);
            let mut rest = &batch[..];
            while let Some((header, frames)) = Header::take(&mut rest) {
                self.count(atlas, header, frames);
            }
            if self.drained.is_empty() && batch.capacity() <= MOST_SPARE_WORDS {
                batch.clear();
                self.drained = batch;
            }
            if !compiled {
                break;
            }
        }
        self.ledger.totals.lost += self.shared.lost.swap(0, Relaxed);
        self.ledger.lose_strays(self.shared.lost_strays.swap(0, Relaxed));
    }

    fn count(&mut self, atlas: &Atlas, header: Header, frames: &[u64]) {
        let chain = || atlas.resolve(header.generation, header.ending, frames);
        match header.origin {
            Origin::ThreadTimer => {
                let cpu = self.threads.credit(header.thread, header.periods);
                self.ledger.add_sample(&header, chain(), cpu);
            }
            // The thread's own timer speaks for it.
            Origin::ProcessTimer if self.threads.knows(header.thread) => {}
            Origin::ProcessTimer => self.ledger.add_stray(&header, chain()),
        }
    }

    /// True if the handlers got new tables.
    fn follow_loader(&mut self, atlas: &mut Atlas) -> bool {
        atlas.follow_loader(&mut || self.keep_up());
        if atlas.generation() == self.published {
            return false;
        }
        self.publish(atlas);
        true
    }

    fn publish(&mut self, atlas: &Atlas) {
        self.published = atlas.generation();
        self.publisher.publish(Some(Context {
            shared: self.shared.clone(),
            tables: atlas.tables().clone(),
            generation: self.published,
        }));
        CONTEXT.read(0, Context::set_hints);
    }

    /// Moves to other signals if the host has taken ours.
    fn follow_signals(&mut self) {
        if self.signals.renew(&self.notices) {
            self.process_timer.move_to(self.signals.process);
            self.threads.move_to(self.signals.thread, self.signals.is_held());
        }
    }

    fn take_census(&mut self, settling: bool) {
        let strays_sampled = self.process_timer.is_armed();
        let census = self.threads.census(settling, strays_sampled, &mut self.ledger);
        let strays = self.ledger.close_census(census.explained, strays_sampled);
        let unknown = strays.cpu.saturating_sub(census.uncertainty);
        self.pace.note_missed(census.missed.max(unknown), Instant::now());
        let small_stacks = self.shared.met_small_stack.load(Relaxed);
        self.process_timer
            .review(&census, &strays, || self.signals.bar_to_process_timer(small_stacks));
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.publisher.withdraw();
    }
}

/// The CPU time that the process has used.
pub(crate) fn process_cpu() -> Duration {
    CpuClock::PROCESS.read().unwrap_or_default()
}

/// Room for a second of samples from every CPU; the handler wakes the worker at half of it.
fn ring_slots(period: Duration, slot_words: usize) -> usize {
    const MOST_BYTES: usize = 4 << 20;
    /// No kernel ticks faster.
    const FASTEST: Duration = Duration::from_millis(1);
    let cpus = std::thread::available_parallelism().map_or(8, usize::from);
    let wanted = cpus * period.max(FASTEST).as_secs_f64().recip() as usize;
    // The ring rounds up to a power of two.
    let most = 1 << (MOST_BYTES / (slot_words * 8)).ilog2();
    wanted.max(128).min(most)
}
