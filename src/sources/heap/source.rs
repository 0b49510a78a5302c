//! The heap source as the sampling thread drives it.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::in_use::{InUse, without_stack};
use super::sample::{CHANGES, CHANNEL, TABLE, UNTRACKED, read_payload, take_unrecorded};
use super::table::{BlockId, Fate};
use crate::capture::{Channel, LoadedCode, Record};
use crate::diagnostics::Notices;
use crate::os::fork::ChildHook;
use crate::os::process;
use crate::sources::source::{Batch, Counters, Reach, Source};
use crate::tally::{Counts, Levels, Site, Tally, Weight};

pub(crate) struct HeapSource {
    notices: Arc<Notices>,
    allocated: Tally,
    in_use: InUse,
    /// The blocks that were in use before the last drain, if they are to be handed over.
    scanned: Option<Vec<(BlockId, Fate, Weight)>>,
    /// [`CHANGES`] at that time.
    changes: u64,
}

impl HeapSource {
    pub(crate) fn new(notices: Arc<Notices>) -> Self {
        extern "C" fn leave_the_parents_agent() {
            // SAFETY: a new child has one thread, which is in `fork`.
            unsafe { CHANNEL.forget() };
        }
        static HOOK: ChildHook = ChildHook::new(leave_the_parents_agent);
        if !HOOK.register() {
            // What was allocated between two agents belongs in the windows of neither.
            Fate::ALL.into_iter().for_each(|fate| _ = take_unrecorded(fate));
        }
        let (allocated, in_use, scanned, changes) = Default::default();
        Self { notices, allocated, in_use, scanned, changes }
    }
}

impl Source for HeapSource {
    /// The ring wakes the thread when half full. At the default interval that leaves it 60 ms to come
    /// while every CPU allocates 1 GB a second.
    fn channel(&self) -> Option<(&'static Channel, usize)> {
        Some((&CHANNEL, 256 * process::cpus()))
    }

    fn count(&mut self, site: Site, record: &Record) {
        let (weight, block) = read_payload(record.payload);
        let site = Site { labels: site.labels.without_link(), ..site };
        if let Some(block) = block {
            self.in_use.add(block, &site, weight);
        }
        // An inherited block is in use here, but the parent allocated it.
        if !record.is_inherited {
            self.allocated.add(site, weight);
        }
    }

    fn maintain(&mut self, _: &LoadedCode) -> Duration {
        if UNTRACKED.load(Relaxed) > 0 {
            self.notices.warn("the table of live heap blocks has been full, so memory in use may read too low; raise PILOTLIGHT_HEAP_INTERVAL");
        }
        Duration::MAX
    }

    fn prepare(&mut self, reach: Reach) {
        let changes = CHANGES.load(Relaxed);
        let has_changed = mem::replace(&mut self.changes, changes) != changes;
        self.scanned = (has_changed || reach == Reach::Settled).then(|| TABLE.scan().collect());
    }

    fn is_half_full(&self) -> bool {
        self.allocated.is_half_full()
    }

    fn take(&mut self, _: Reach, _: &Batch) -> Counts {
        const SHORT: &str =
            "the table of live blocks has been full, so memory in use may read too low";
        for fate in Fate::ALL {
            self.allocated.add(without_stack(fate), take_unrecorded(fate));
        }
        let warning = (UNTRACKED.load(Relaxed) > 0).then_some(SHORT);
        let levels = self.scanned.take().map(|blocks| self.in_use.tally(blocks));
        let levels = levels.map(|tally| Arc::new(Levels::new(tally, warning)));
        Counts { flows: mem::take(&mut self.allocated), levels, ..Counts::default() }
    }

    fn report(&self, counters: &mut Counters) {
        counters.untracked = UNTRACKED.load(Relaxed);
    }
}
