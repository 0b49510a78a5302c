//! The state of one watched task, which its poller, its wakers and the sampling thread share.
//!
//! 1. A wake is always passed on to the executor's waker, which never changes: a future that is polled
//!    with another gets a new `Task`. So no wake depends on anything else here.
//! 2. Only the poller writes `phase` and `chosen`. A poll ends the wait only if a wake came before it.
//! 3. Whoever opens a wait in the ledger leaves its number in `chosen` or `asked`, and whoever takes
//!    a number out ends that wait. To [ask](Task::ask) is followed by a wake, so a poll or the
//!    [release](Task::release) will find the number.
//! 4. The wake that follows an ask goes straight to the executor. It ends no wait and starts none, so
//!    it cannot lead to another. Nor can the wake of a waker that a probe has [replaced](super::replacing).

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::task::Waker;

use super::events::{self, Event, LeafIndex, WaitId};
use super::sync::{AtomicBool, AtomicU32, AtomicU64};
use super::units::{Chance, Time};
use crate::label_store::{RawLabels, SampleLabels};

/// In `chosen` and `asked`. Waits are numbered from 1.
const NO_WAIT: u64 = 0;
/// In `asked`.
const RELEASED: u64 = u64::MAX;
/// In `woken_by`, for a waker that no probe handed out.
const NO_LEAF: u32 = u32::MAX;

/// Paces in microseconds: what a new task is taken to have, and the most. Longer waits are found by age.
pub(super) const FIRST_PACE: u32 = 1000;
const SLOWEST_PACE: u64 = 10_000;

/// The number of a wait, and whether the poll that leads to it is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Phase(u64);

impl Phase {
    #[inline]
    fn polling(number: u64) -> Self {
        Self(number << 1)
    }

    #[inline]
    fn number(self) -> u64 {
        self.0 >> 1
    }

    #[inline]
    pub(super) fn is_waiting(self) -> bool {
        self.0 & 1 != 0
    }
}

/// Why a task is being polled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    /// It was woken, or was not waiting.
    Progress,
    /// The sampling thread wants the stack of its wait.
    Asked,
    /// Something else shares its executor's waker, as in `join!`.
    Spurious,
}

pub(super) struct Task {
    pub executor: Waker,
    /// The run of the agent that it belongs to.
    pub run: u32,
    /// Those of the watched future itself, for waits that have no stack.
    pub labels: OnceLock<RawLabels>,
    /// Whether the sampling thread will look at it again unasked.
    pub is_listed: AtomicBool,
    phase: AtomicU64,
    is_woken: AtomicBool,
    woken_by: AtomicU32,
    chosen: AtomicU64,
    asked: AtomicU64,
    /// That which the latest wait had of being probed at its start.
    chance: AtomicU32,
    pace: AtomicU32,
    /// The time and the wait's number when the pace was last measured.
    paced: [AtomicU64; 2],
}

impl Task {
    /// Its first poll is under way.
    pub(super) fn new(executor: Waker, run: u32) -> Self {
        Self {
            executor,
            run,
            labels: OnceLock::new(),
            is_listed: AtomicBool::new(false),
            phase: AtomicU64::new(Phase::polling(1).0),
            is_woken: AtomicBool::new(false),
            woken_by: AtomicU32::new(NO_LEAF),
            chosen: AtomicU64::new(NO_WAIT),
            asked: AtomicU64::new(NO_WAIT),
            chance: AtomicU32::new(Chance::CERTAIN.0),
            pace: AtomicU32::new(FIRST_PACE),
            paced: [AtomicU64::new(0), AtomicU64::new(0)],
        }
    }

    #[inline]
    pub(super) fn phase(&self) -> Phase {
        Phase(self.phase.load(Acquire))
    }

    pub(super) fn wait(&self, phase: Phase) -> WaitId {
        self.numbered(phase.number())
    }

    fn numbered(&self, number: u64) -> WaitId {
        WaitId { task: std::ptr::from_ref(self).addr(), number }
    }

    #[inline]
    pub(super) fn is_woken(&self) -> bool {
        self.is_woken.load(Relaxed)
    }

    pub(super) fn is_released(&self) -> bool {
        self.asked.load(Relaxed) == RELEASED
    }

    /// Whether the ledger has that wait, if it is still open.
    #[inline]
    pub(super) fn is_chosen(&self, phase: Phase) -> bool {
        [&self.chosen, &self.asked].iter().any(|number| number.load(Relaxed) == phase.number())
    }

    pub(super) fn chance(&self) -> Chance {
        Chance(self.chance.load(Relaxed))
    }

    #[inline]
    pub(super) fn pace(&self) -> u32 {
        self.pace.load(Relaxed)
    }

    /// `leaf` is the one that wakes, and the phase in which it was met.
    #[inline]
    pub(super) fn wake(&self, leaf: Option<(LeafIndex, Phase)>) {
        if !self.is_woken() {
            let phase = self.phase();
            let leaf = leaf.filter(|(_, met)| met.number() == phase.number());
            self.woken_by.store(leaf.map_or(NO_LEAF, |(index, _)| index.0.into()), Relaxed);
            self.is_woken.store(true, Relaxed);
            if self.is_chosen(phase) {
                self.tell_if_woken(phase, Time::now());
            }
        }
        self.executor.wake_by_ref();
    }

    /// The ledger heeds only the first that comes after it has the wait.
    #[cold]
    pub(super) fn tell_if_woken(&self, phase: Phase, at: Time) {
        if self.is_woken() {
            let by = self.woken_by.load(Relaxed).try_into().ok().map(LeafIndex);
            events::send(Event::Woken { wait: self.wait(phase), at, by });
        }
    }

    /// For the poller.
    #[inline]
    pub(super) fn begin_poll(&self) -> Cause {
        let phase = self.phase();
        let goes_on = phase.is_waiting() && !self.is_woken();
        if self.asked.load(Relaxed) != NO_WAIT && self.answer(goes_on.then_some(phase)) {
            return Cause::Asked;
        }
        if goes_on {
            return Cause::Spurious;
        }
        self.end_wait();
        self.is_woken.store(false, Relaxed);
        Cause::Progress
    }

    /// Takes the ask, and says whether it is for the wait that is `open`.
    #[cold]
    fn answer(&self, open: Option<Phase>) -> bool {
        let asked = self.asked.swap(NO_WAIT, AcqRel);
        let is_open = open.is_some_and(|phase| phase.number() == asked);
        match is_open {
            true => self.chosen.store(asked, Relaxed),
            false => self.tell_of_end(asked),
        }
        is_open
    }

    /// For the poller.
    #[inline]
    pub(super) fn end_wait(&self) {
        let (next, chosen) = (Phase::polling(self.phase().number() + 1), self.chosen.load(Relaxed));
        self.phase.store(next.0, Relaxed);
        if chosen != NO_WAIT {
            self.chosen.store(NO_WAIT, Relaxed);
            self.tell_of_end(chosen);
        }
    }

    /// For the poller, before [`begin_wait`](Self::begin_wait), if the poll was a probe.
    pub(super) fn choose(&self, at: Time, chance: Chance) {
        self.chosen.store(self.phase().number(), Relaxed);
        self.tell_of_start(self.phase(), at, Some(chance));
    }

    /// For the poller.
    #[inline]
    pub(super) fn begin_wait(&self, chance: Chance) {
        self.chance.store(chance.0, Relaxed);
        self.phase.store(self.phase().0 | 1, Release);
    }

    /// For the poller, whenever it has read the clock anyway.
    pub(super) fn measure_pace(&self, now: Time) {
        let ([at, number], present) = (&self.paced, self.phase().number());
        let polls = present - number.load(Relaxed);
        if polls > 0 && number.load(Relaxed) != NO_WAIT {
            let latest = now.since(Time(at.load(Relaxed))).as_micros() as u64 / polls;
            let pace = (3 * self.pace() + latest.min(SLOWEST_PACE) as u32) / 4;
            self.pace.store(pace.max(1), Relaxed);
        }
        at.store(now.0, Relaxed);
        number.store(present, Relaxed);
    }

    /// For the poller, once it will poll no more.
    pub(super) fn release(&self) {
        self.end_wait();
        self.tell_of_end(self.asked.swap(RELEASED, AcqRel));
    }

    /// For the sampling thread: opens the wait that it saw at `since`, and asks that the next poll be a
    /// probe. If this is true, the caller must wake the executor's waker.
    pub(super) fn ask(&self, phase: Phase, since: Time) -> bool {
        self.tell_of_start(phase, since, None);
        let ask = |asked| (asked != RELEASED).then_some(phase.number());
        let replaced = self.asked.fetch_update(AcqRel, Acquire, ask);
        self.tell_of_end(replaced.unwrap_or(phase.number()));
        replaced.is_ok()
    }

    pub(super) fn sample_labels(&self) -> SampleLabels {
        self.labels.get().map(SampleLabels::of_set).unwrap_or_default()
    }

    fn tell_of_start(&self, phase: Phase, at: Time, chance: Option<Chance>) {
        let labels = self.sample_labels();
        events::send(Event::Opened { wait: self.wait(phase), at, chance, labels });
    }

    #[cold]
    fn tell_of_end(&self, number: u64) {
        if number != NO_WAIT {
            events::send(Event::Ended { wait: self.numbered(number), at: Time::now() });
        }
    }
}
