//! The heap source as the sampling thread drives it.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::in_use::{InUse, without_stack};
use super::marks::{self, FreeCount, Mark};
use super::sample::{CHANNEL, TABLE, UNTRACKED, read_payload, take_unrecorded};
use super::table::{BlockId, Fate};
use crate::capture::{Channel, LoadedCode, Record, saved};
use crate::diagnostics::Notices;
use crate::os::fork::ChildHook;
use crate::os::process;
use crate::sources::source::{Batch, Counters, Reach, Source};
use crate::tally::{Counts, Levels, Site, Tally, Weight};

/// A fall of the memory in use has ended once it has paused for this long.
const LONGEST_PAUSE: Duration = Duration::from_millis(1500);
/// No shutdown takes longer. Kubernetes would have ended it.
const LONGEST_FALL: Duration = Duration::from_secs(30);

pub(crate) struct HeapSource {
    notices: Arc<Notices>,
    allocated: Tally,
    in_use: InUse,
    /// The blocks that were in use before the last drain, if they are to be handed over.
    scanned: Option<Vec<(BlockId, Fate, Weight)>>,
    /// The count before the last drain, and the highest point before it that has not been looked at.
    frees: FreeCount,
    highest: Option<Mark>,
    has_changed: bool,
    /// Those that were last handed over, and the highest since.
    levels: Option<Arc<Levels>>,
    peak: Option<Arc<Levels>>,
    /// The levels from before a fall, and when it was first and last seen.
    fall: Option<(Arc<Levels>, [Instant; 2])>,
}

/// Smaller steps are not worth a pass over all the blocks.
fn is_higher(bytes: u64, other: Option<&Arc<Levels>>) -> bool {
    other.is_none_or(|other| bytes > other.total + other.total / 32)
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
        marks::take_peak();
        let (allocated, in_use, scanned, frees, highest, has_changed) = Default::default();
        let (levels, peak, fall) = Default::default();
        Self {
            notices,
            allocated,
            in_use,
            scanned,
            frees,
            highest,
            has_changed,
            levels,
            peak,
            fall,
        }
    }

    fn levels_at(&self, mark: Mark) -> Arc<Levels> {
        Arc::new(Levels { time: mark.time, ..Levels::new(self.in_use.tally_at(mark), warning()) })
    }

    fn follow_fall(&mut self, now: &Arc<Levels>) {
        let Some(before) = self.levels.replace(now.clone()) else { return };
        if is_higher(before.total, Some(now)) {
            self.fall.get_or_insert((before, [Instant::now(); 2])).1[1] = Instant::now();
        }
    }

    /// The levels from before a fall that is still under way. One that began since the last handover
    /// did so at the host's last allocation.
    fn before_fall(&self, is_first: bool) -> Option<Arc<Levels>> {
        let latest = marks::latest_allocation();
        // The first handover may have waited long for unwind tables.
        let is_recent = is_first || latest.time.elapsed().is_ok_and(|age| age < LONGEST_PAUSE);
        let has_fallen = is_recent && is_higher(latest.bytes, self.levels.as_ref());
        let earlier = self.fall.as_ref().map(|(first, _)| first.clone());
        let highest = Levels::highest([earlier, has_fallen.then(|| self.levels_at(latest))]);
        highest.filter(|it| is_higher(it.total, self.levels.as_ref()))
    }
}

fn warning() -> Option<&'static str> {
    let short = "the table of live blocks has been full, so memory in use may read too low";
    (UNTRACKED.load(Relaxed) > 0).then_some(short)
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
        // Until there are unwind tables, the records of a peak may still be waiting among the saved stacks.
        if saved::Entries::so_far().words().next().is_none() || self.scanned.is_some() {
            let so_far = self.peak.as_ref().or(self.levels.as_ref());
            if let Some(mark) = self.highest.take().filter(|mark| is_higher(mark.bytes, so_far)) {
                self.peak = Some(self.levels_at(mark));
            }
            if self.in_use.is_sweep_due() || self.scanned.is_some() {
                self.in_use.sweep(self.frees.min(marks::latest_allocation().frees));
            }
        }
        Duration::MAX
    }

    fn before_drain(&mut self) {
        let frees = FreeCount::now();
        let mark = marks::take_peak();
        self.has_changed |= mem::replace(&mut self.frees, frees) != frees || mark.is_some();
        self.highest = self.highest.into_iter().chain(mark).max_by_key(|mark| mark.bytes);
    }

    fn prepare(&mut self, reach: Reach) {
        let is_wanted = mem::take(&mut self.has_changed) || reach == Reach::Settled;
        self.scanned = is_wanted.then(|| TABLE.scan().collect());
    }

    fn is_half_full(&self) -> bool {
        self.allocated.is_half_full()
    }

    fn take(&mut self, reach: Reach, _: &Batch) -> Counts {
        for fate in Fate::ALL {
            self.allocated.add(without_stack(fate), take_unrecorded(fate));
        }
        self.fall.take_if(|(_, [began, seen])| {
            seen.elapsed() > LONGEST_PAUSE || began.elapsed() > LONGEST_FALL
        });
        let levels = self.scanned.take().map(|blocks| self.in_use.tally(self.frees, blocks));
        let levels = levels.map(|tally| Arc::new(Levels::new(tally, warning())));
        let is_first = self.levels.is_none();
        levels.iter().for_each(|levels| self.follow_fall(levels));
        Counts {
            flows: mem::take(&mut self.allocated),
            peak: Levels::highest([self.peak.take(), levels.clone()]),
            before_fall: (reach == Reach::Settled).then(|| self.before_fall(is_first)).flatten(),
            levels,
            ..Counts::default()
        }
    }

    fn report(&self, counters: &mut Counters) {
        counters.untracked = UNTRACKED.load(Relaxed);
    }
}
