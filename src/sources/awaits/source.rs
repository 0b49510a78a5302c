//! The await source as the sampling thread drives it.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use foldhash::HashMap;

use super::aging::{Aging, LISTED, OLD, UNWOKEN};
use super::events::{EVENTS, Event, Findings, LeafIndex, ProbeId};
use super::inbox::OpenInbox;
use super::leaves::{LeafTable, Leaves};
use super::ledger::Ledger;
use super::stack::{self, CHANNEL};
use super::units::Time;
use super::watch::{HAS_TASKS, OFF, RUN};
use crate::capture::{Channel, LoadedCode, Record};
use crate::diagnostics::Notices;
use crate::image::RuntimeAddress;
use crate::label_store::Speed;
use crate::os::fork::ChildHook;
use crate::profile::Marker;
use crate::sources::source::{Batch, Reach, Source};
use crate::tally::{Counts, Levels, Site, Stack};

/// Room for the burst of probes with which a load begins.
const RING_SLOTS: usize = 2048;
/// While events come, they are booked this often, so that each step is short.
const BETWEEN_BOOKINGS: Duration = Duration::from_millis(200);
/// How long a program may take to poll its first labelled future.
const FIRST_TASK_WITHIN: Duration = Duration::from_secs(10);

const NO_TASKS: &str = "no task has been watched for await profiles yet; add pilotlight::labels::tower::Layer to the router, or write tokio::spawn(task.watched())";
const ESTIMATES: &str =
    "more waits are open than have been probed yet, so their counts are estimates";

pub(crate) struct AwaitSource {
    notices: Arc<Notices>,
    began: Time,
    root_code: Range<RuntimeAddress>,
    events: OpenInbox<Event>,
    /// Events behind a probe whose stacks have not all come yet.
    pending: VecDeque<Event>,
    /// The moment that the coming handover reaches to.
    cut: Option<Time>,
    changed_at: Time,
    handed_over_at: Time,
    stacks: HashMap<ProbeId, Vec<(LeafIndex, Site)>>,
    leaves: LeafTable,
    /// Whether the table of leaves was small enough after the last handover for another to help.
    had_room: bool,
    ledger: Ledger,
    aging: Aging,
    levels: Option<Arc<Levels>>,
}

impl AwaitSource {
    pub(crate) fn new(notices: Arc<Notices>) -> Self {
        extern "C" fn leave_the_parents_agent() {
            RUN.store(OFF, Relaxed);
            // SAFETY: a new child has one thread, which is in `fork`.
            unsafe {
                CHANNEL.forget();
                EVENTS.forget();
                LISTED.forget();
                UNWOKEN.forget();
            }
        }
        static HOOK: ChildHook = ChildHook::new(leave_the_parents_agent);
        static RUNS: AtomicU32 = AtomicU32::new(OFF);
        HOOK.register();
        let began = Time::now();
        let source = Self {
            notices,
            began,
            root_code: stack::root_code(),
            events: EVENTS.open(),
            pending: VecDeque::new(),
            cut: None,
            changed_at: began,
            handed_over_at: began,
            stacks: HashMap::default(),
            leaves: LeafTable::default(),
            had_room: true,
            ledger: Ledger::new(began),
            aging: Aging::new(),
            levels: None,
        };
        RUN.store(RUNS.fetch_add(1, Relaxed) + 1, Relaxed);
        source
    }

    /// Books the pending events in their order. Once they are `overdue`, none waits for its stacks.
    fn book(&mut self, is_overdue: bool) {
        while let Some(event) = self.pending.pop_front() {
            match event {
                Event::Probed { findings: Findings { probe, sent, .. }, .. }
                    if !is_overdue && self.stacks.get(&probe).map_or(0, Vec::len) < sent =>
                {
                    return self.pending.push_front(event);
                }
                Event::Probed { wait, findings } => {
                    let stacks = self.stacks.remove(&findings.probe).unwrap_or_default();
                    if let Some(wait) = wait.filter(|_| findings.waiting != 0) {
                        let (leaves, speed) = self.leaves_of(stacks, findings);
                        self.ledger.set_leaves(wait, leaves);
                        self.ledger.set_speed(wait, speed);
                    }
                }
                Event::Opened { wait, at, chance, mut labels } => {
                    let speed = mem::take(&mut labels.speed);
                    let leaves = self.leaves.missing(Marker::Unsampled, labels);
                    self.ledger.open(wait, at, chance, leaves);
                    self.ledger.set_speed(wait, speed);
                }
                Event::Reweighed { wait, from, chance } => self.ledger.reweigh(wait, from, chance),
                Event::Woken { wait, at, by } => self.ledger.wake(wait, at, by),
                Event::Ended { wait, at } => self.ledger.end(wait, at),
            }
        }
    }

    fn leaves_of(
        &mut self,
        mut stacks: Vec<(LeafIndex, Site)>,
        findings: Findings,
    ) -> (Leaves, Speed) {
        stacks.retain(|(index, _)| findings.waiting >> index.0 & 1 != 0);
        // Requests share their leaves, so the speed goes with the wait.
        let speeds = stacks.iter_mut().map(|(_, site)| mem::take(&mut site.labels.speed));
        let speed = speeds
            .max_by_key(|&speed| (speed == Speed::Slow, speed != Speed::Normal))
            .unwrap_or_default();
        match &mut stacks[..] {
            [] => return (self.leaves.missing(Marker::Lost, Default::default()), speed),
            [(only, _)] => *only = LeafIndex(0),
            _ => {}
        }
        (self.leaves.intern(stacks), speed)
    }

    fn receive(&mut self, now: Time) {
        if !self.events.is_empty() {
            self.changed_at = now;
        }
        self.pending.extend(self.events.messages());
    }

    /// `None` if they have not changed.
    fn new_levels(&mut self, now: Time) -> Option<Arc<Levels>> {
        let warning = match HAS_TASKS.load(Relaxed) {
            false => Some(NO_TASKS),
            true => self.aging.is_behind(now).then_some(ESTIMATES),
        };
        let levels = Levels::new(self.ledger.open_waits(OLD, now), warning);
        fn contents(levels: &Levels) -> (HashMap<&Site, u64>, Option<&str>) {
            (levels.tally.iter().map(|(site, it)| (site, it.objects)).collect(), levels.warning)
        }
        let is_new = self.levels.as_ref().is_none_or(|last| contents(last) != contents(&levels));
        is_new.then(|| self.levels.insert(Arc::new(levels)).clone())
    }

    fn warn_if_nothing_is_watched(&self) {
        if !HAS_TASKS.load(Relaxed) {
            self.notices.warn(NO_TASKS);
        }
    }
}

impl Source for AwaitSource {
    fn channel(&self) -> Option<(&'static Channel, usize)> {
        Some((&CHANNEL, RING_SLOTS))
    }

    fn count(&mut self, Site { stack, labels, .. }: Site, record: &Record) {
        if record.is_inherited {
            return;
        }
        let frames = stack.frames();
        let stack = match frames.iter().position(|frame| self.root_code.contains(frame)) {
            Some(root) => Stack::new(frames[..root].into(), None, |frame| stack.image_at(frame)),
            None => stack,
        };
        // A task that waits is on no thread. A link would give each request an account of its own.
        let speed = labels.speed;
        let site = Site { labels: labels.without_link(), ..stack.into() }.with_speed(speed);
        let (probe, leaf) = stack::read_payload(record.payload);
        self.stacks.entry(probe).or_default().push((leaf, site));
    }

    fn maintain(&mut self, _: &LoadedCode) -> Duration {
        let now = Time::now();
        let next_look = self.aging.look(now);
        if self.cut.is_none() {
            self.receive(now);
            self.book(false);
        }
        if now.since(self.began) >= FIRST_TASK_WITHIN {
            self.warn_if_nothing_is_watched();
        }
        if let Some(labels) = self.aging.lost_wake(now) {
            let labels = String::from_iter(labels.iter().map(|(key, it)| format!(" {key}={it}")));
            self.notices.warn_about("lost wake", format_args!("a task{labels} finished when the await profile woke it, though nothing else had; if it hangs with the profile off, a wake is being lost"));
        }
        if now.since(self.changed_at) < BETWEEN_BOOKINGS {
            next_look.min(BETWEEN_BOOKINGS)
        } else {
            next_look
        }
    }

    /// The stacks of the events that are received here come with the drain that follows.
    fn prepare(&mut self, _: Reach) {
        let now = Time::now();
        self.receive(now);
        self.cut = Some(now);
    }

    fn is_half_full(&self) -> bool {
        self.had_room && self.leaves.is_half_full()
    }

    fn take(&mut self, reach: Reach, _: &Batch) -> Counts {
        let now = self.cut.take().unwrap_or_else(Time::now);
        self.book(true);
        // The longer nothing has changed, the less there is to tell. At last only windows' ends are left.
        let is_due = 4 * now.since(self.handed_over_at) >= now.since(self.changed_at);
        if reach == Reach::Partial && !is_due {
            return Counts::default();
        }
        self.handed_over_at = now;
        let flows = self.ledger.take_time(now);
        self.leaves.sweep();
        self.had_room = !self.leaves.is_half_full();
        let unchanged = self.levels.clone().filter(|_| reach == Reach::Settled);
        Counts { flows, levels: self.new_levels(now).or(unchanged), ..Counts::default() }
    }
}

impl Drop for AwaitSource {
    fn drop(&mut self) {
        RUN.store(OFF, Relaxed);
        self.warn_if_nothing_is_watched();
    }
}
