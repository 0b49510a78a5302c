//! The worker's part: it publishes the tables to the allocator, and counts the records.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::capture::{self, CONTEXT, Context, LOST, UNTRACKED};
use super::in_use::{InUse, without_stack};
use super::record::{HEADER_WORDS, Header};
use super::table::Fate;
use super::{TABLE, Weight, early};
use crate::diagnostics::Notices;
use crate::label_store::SampleLabels;
use crate::os::fork::ChildHook;
use crate::ring::{self, Consumer, Generation, Producer};
use crate::stacks::{Atlas, Place, Publisher, Tally};

/// The allocator wakes the worker sooner, for a ring that is filling up or for a new library.
const TICK: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub max_stack: usize,
    pub separate_threads: bool,
    pub separate_cpus: bool,
}

/// What was allocated during some time, and what was in use at its end.
#[derive(Clone, Default)]
pub(crate) struct HeapTally {
    pub allocated: Tally<Weight>,
    pub in_use: Tally<Weight>,
    /// The table has been full, so `in_use` may be too low.
    pub is_short: bool,
}

impl HeapTally {
    /// Adds a tally of the time that came after this one's.
    pub(crate) fn extend(&mut self, later: Self) {
        self.allocated.extend(later.allocated);
        (self.in_use, self.is_short) = (later.in_use, later.is_short);
    }
}

/// Counts of samples.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Totals {
    pub taken: u64,
    pub lost: u64,
    pub untracked: u64,
}

pub(crate) struct HeapSampler {
    settings: Settings,
    notices: Arc<Notices>,
    publisher: Publisher<'static, Context>,
    /// The generation of the tables that the allocator has. The first has none.
    published: Generation,
    producer: Producer,
    ring: Consumer,
    /// Records taken from the ring, which wait for the next look at the loader.
    drained: Vec<u64>,
    allocated: Tally<Weight>,
    in_use: InUse,
    totals: Totals,
}

impl HeapSampler {
    pub(crate) fn start(settings: Settings, notices: Arc<Notices>) -> Self {
        extern "C" fn leave_the_parents_agent() {
            // SAFETY: a new child has one thread, which is in `fork`.
            unsafe { CONTEXT.forget() };
        }
        static HOOK: ChildHook = ChildHook::new(leave_the_parents_agent);
        if !HOOK.register() {
            // What was allocated between two agents belongs in the windows of neither.
            Fate::ALL.into_iter().for_each(|fate| _ = capture::unrecorded(fate).take());
        }
        let slot_words = HEADER_WORDS + settings.max_stack;
        let (producer, ring) = ring::ring(ring_slots(slot_words), slot_words);
        Self {
            settings,
            notices,
            publisher: Publisher::new(&CONTEXT),
            published: Generation::default(),
            producer,
            ring,
            drained: Vec::new(),
            allocated: Tally::default(),
            in_use: InUse::default(),
            totals: Totals::default(),
        }
    }

    /// Counts what the ring holds, and follows the images. Returns when to call again.
    pub(crate) fn tick(&mut self, atlas: &mut Atlas) -> Duration {
        self.collect(atlas);
        self.publisher.collect();
        TICK
    }

    /// Empties the ring and no more, for the middle of long work.
    pub(crate) fn keep_up(&mut self) {
        /// 8 MiB. Past it the ring fills up, and the loss is counted.
        const MOST_WORDS: usize = 1 << 20;
        if self.drained.len() < MOST_WORDS {
            self.ring.drain(&mut self.drained);
        }
    }

    /// What was allocated since the last call, and what is in use now.
    pub(crate) fn settle(&mut self, atlas: &mut Atlas) -> HeapTally {
        let scanned = TABLE.scan().collect();
        self.collect(atlas);
        for fate in Fate::ALL {
            let weight = capture::unrecorded(fate).take();
            self.allocated.add(without_stack(fate), Place::default(), weight);
        }
        self.allocated.loaded = atlas.loaded().clone();
        HeapTally {
            allocated: self.allocated.take(),
            in_use: self.in_use.tally(scanned),
            is_short: self.totals.untracked > 0,
        }
    }

    /// Whether what waits for [`settle`](Self::settle) has grown as large as it may.
    pub(crate) fn is_full(&self) -> bool {
        self.allocated.is_full()
    }

    pub(crate) fn totals(&self) -> Totals {
        self.totals
    }

    fn collect(&mut self, atlas: &mut Atlas) {
        self.ring.drain(&mut self.drained);
        let batch = mem::take(&mut self.drained);
        atlas.follow_loader(&mut || self.keep_up());
        if atlas.generation() != self.published {
            self.publish(atlas);
        }
        for_each_record(batch, |header, frames| self.count(atlas, header, frames, true));
        early::drain(|header, mut stack, is_own| {
            let (registers, bound) = (stack.registers(), self.settings.max_stack);
            let mut frames = vec![0; bound];
            let store = |index: usize, address| frames[index] = address;
            let (depth, ending) =
                capture::walk_callers(atlas.tables(), &registers, &mut stack, bound, store);
            let header = Header { generation: atlas.generation(), ending, ..header };
            self.count(atlas, header, &frames[..depth], is_own);
        });
        self.totals.lost += LOST.swap(0, Relaxed);
        self.totals.untracked = UNTRACKED.load(Relaxed);
        if self.totals.untracked > 0 {
            self.notices.warn("the table of live heap blocks has been full, so memory in use may read too low; raise PILOTLIGHT_HEAP_INTERVAL");
        }
    }

    /// A block that is not this process's own was inherited: it is in use here, but its parent allocated it.
    fn count(&mut self, atlas: &Atlas, header: Header, frames: &[u64], is_own: bool) {
        let place = Place {
            thread_name: Some(header.name),
            thread: self.settings.separate_threads.then_some(header.thread),
            cpu: self.settings.separate_cpus.then_some(header.cpu),
            // SAFETY: each record is counted once.
            labels: unsafe { SampleLabels::of_stamp(header.labels) }.without_link(),
            activity: None,
        };
        let site = (atlas.resolve(header.generation, header.ending, frames), place);
        if let Some(block) = header.block {
            self.in_use.add(block, &site, header.weight);
        }
        if is_own {
            self.allocated.add(site.0, site.1, header.weight);
        }
        self.totals.taken += 1;
    }

    fn publish(&mut self, atlas: &Atlas) {
        self.published = atlas.generation();
        self.publisher.publish(Some(Context {
            ring: self.producer.clone(),
            tables: atlas.tables().clone(),
            generation: self.published,
            max_stack: self.settings.max_stack,
            records_thread: self.settings.separate_threads,
            records_cpu: self.settings.separate_cpus,
        }));
    }
}

impl Drop for HeapSampler {
    fn drop(&mut self) {
        self.publisher.withdraw();
        // The last records hold labels, which must be let go.
        self.ring.drain(&mut self.drained);
        // SAFETY: these records are counted nowhere else.
        let let_go =
            |header: Header, _: &[u64]| drop(unsafe { SampleLabels::of_stamp(header.labels) });
        for_each_record(mem::take(&mut self.drained), let_go);
    }
}

/// Uses up what was drained from the ring.
fn for_each_record(drained: Vec<u64>, mut take: impl FnMut(Header, &[u64])) {
    let mut rest = &drained[..];
    while let Some((&length, records)) = rest.split_first() {
        let record;
        (record, rest) = records.split_at(length as usize);
        // SAFETY: only `capture` writes to the ring, a drain moves each record out, and this is the
        // one reading of what was drained.
        if let Some((header, frames)) = unsafe { Header::decode(record) } {
            take(header, frames);
        }
    }
}

/// The allocator wakes the worker at half of it. At the default interval that leaves the worker 60 ms
/// to come while every CPU allocates 1 GB a second.
fn ring_slots(slot_words: usize) -> usize {
    const MOST_BYTES: usize = 8 << 20;
    let cpus = std::thread::available_parallelism().map_or(8, usize::from);
    (cpus * 256).min(1 << (MOST_BYTES / (slot_words * 8)).ilog2())
}
