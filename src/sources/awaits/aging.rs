//! Gives the waits that were not probed at their start further chances, as they grow older.
//!
//! A task *lists* itself when it begins such a wait, and stays listed while it keeps being polled. A
//! wait that is still there at a look moves through the stages, one for each of [`AGES`]. Each stage has
//! a budget of its own, so a few long waits are all chosen however many short ones there are. At the
//! last stage every wait is chosen in its turn, and then costs nothing more.
//!
//! For the estimate to be unbiased, a wait that was chosen at its start goes the same way, and its
//! weight falls as its chance grows. A draw counts only once the wait has lasted to the next stage:
//! one that ends sooner may have ended before its probe.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::budget;
use super::events::{self, Event};
use super::inbox::{Inbox, OpenInbox};
use super::task::{Phase, Task};
use super::units::{Chance, Time};
use super::waking::WakingThread;
use crate::capture::WAKE_SAMPLING_THREAD;
use crate::label_store::SampleLabels;

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub(super) const BETWEEN_LOOKS: Duration = millis(10);
const AGES: [Duration; 6] = [millis(10), millis(20), millis(50), millis(100), millis(300), OLD];
const LAST: usize = AGES.len() - 1;
/// From this age on, every wait is to be known.
pub(super) const OLD: Duration = Duration::from_secs(1);

/// The budget of each stage but the last: probes a second, and how many it may save up.
const PROBES_A_SECOND: f64 = 100.0;
const MOST_SAVED: f64 = 32.0;
/// That of the last, at each look.
const OLD_PROBES: usize = 20;
/// Keeps a look to a few hundred microseconds.
const MOST_VISITS: usize = 2000;
/// In the inbox, and in any one stage. Waits beyond it have only the chance of their start.
const MOST_WAITS: usize = 1 << 18;

/// A wake that was on its way has come by then.
const LATEST_WAKE: Duration = millis(200);

pub(super) static LISTED: Inbox<Queued> = Inbox::closed();
pub(super) static UNWOKEN: Inbox<Sighting> = Inbox::closed();
/// Whether the sampling thread will look soon without being woken.
static IS_LOOKING: AtomicBool = AtomicBool::new(false);
static HAS_OVERFLOWED: AtomicBool = AtomicBool::new(false);

/// A task, and the phase that it was seen in.
pub(super) struct Sighting<T = Arc<Task>> {
    task: T,
    phase: Phase,
    at: Time,
    /// That of having been chosen so far, once the first stage is passed.
    chance: Chance,
}

/// It does not keep the task, whose waker holds all the memory of a future that may long have ended.
type Queued = Sighting<Weak<Task>>;

impl Queued {
    fn upgrade(self) -> Option<Sighting> {
        let Self { task, phase, at, chance } = self;
        Some(Sighting { task: task.upgrade()?, phase, at, chance })
    }
}

impl Sighting {
    fn queued(&self) -> Queued {
        let &Self { ref task, phase, at, chance } = self;
        Sighting { task: Arc::downgrade(task), phase, at, chance }
    }

    fn of(task: Arc<Task>, at: Time) -> Self {
        Self { phase: task.phase(), task, at, chance: Chance::CERTAIN }
    }

    /// Has the ledger count it by its present chance.
    fn reweigh(&self) {
        let Self { task, phase, at, chance } = self;
        events::send(Event::Reweighed { wait: task.wait(*phase), from: *at, chance: *chance });
    }
}

/// For a task's poller, as a wait begins.
#[cold]
pub(super) fn list(task: &Arc<Task>) {
    let now = Time::now();
    task.measure_pace(now);
    task.is_listed.store(true, Relaxed);
    if !LISTED.send(
        Arc::as_ptr(task).addr() >> 12,
        MOST_WAITS,
        Sighting::of(task.clone(), now).queued(),
    ) {
        task.is_listed.store(false, Relaxed);
        HAS_OVERFLOWED.store(true, Relaxed);
    }
    if !IS_LOOKING.load(SeqCst) && !IS_LOOKING.swap(true, SeqCst) {
        WAKE_SAMPLING_THREAD.notify();
    }
}

/// For the poller of a task that has finished in a probe, with no wake but ours.
pub(super) fn report_unwoken(task: &Arc<Task>) {
    const MOST: usize = 64;
    UNWOKEN.send(0, MOST, Sighting::of(task.clone(), Time::now()));
}

pub(super) struct Aging {
    listed: OpenInbox<Queued>,
    unwoken: OpenInbox<Sighting>,
    /// Those of them whose wake may still come.
    suspects: Vec<Sighting>,
    /// Oldest first.
    stages: [VecDeque<Queued>; AGES.len()],
    saved: [f64; LAST],
    looked_at: Time,
    waking: WakingThread,
}

impl Aging {
    pub(super) fn new() -> Self {
        HAS_OVERFLOWED.store(false, Relaxed);
        IS_LOOKING.store(false, SeqCst);
        let (suspects, stages, looked_at, waking) = Default::default();
        let (listed, unwoken) = (LISTED.open(), UNWOKEN.open());
        Self { listed, unwoken, suspects, stages, saved: [MOST_SAVED; LAST], looked_at, waking }
    }

    /// Looks at the waits that are due, unless it has just done so. Returns how soon to call again.
    pub(super) fn look(&mut self, now: Time) -> Duration {
        let pause = now.since(self.looked_at);
        if pause < BETWEEN_LOOKS {
            return BETWEEN_LOOKS - pause;
        }
        self.looked_at = now;
        let earned = pause.as_secs_f64() * PROBES_A_SECOND;
        self.saved = self.saved.map(|saved| (saved + earned).min(MOST_SAVED));
        if self.stages.iter().any(|stage| !stage.is_empty()) || !self.listed.is_empty() {
            self.advance(now);
        }
        // A task that lists itself from here on wakes this thread, and one that has is seen below.
        IS_LOOKING.store(false, SeqCst);
        if self.stages.iter().all(VecDeque::is_empty) && self.listed.is_empty() {
            self.stages = Default::default();
            return if budget::review(now) { 10 * BETWEEN_LOOKS } else { Duration::MAX };
        }
        IS_LOOKING.store(true, SeqCst);
        budget::review(now);
        BETWEEN_LOOKS
    }

    fn advance(&mut self, now: Time) {
        let room = MOST_WAITS.saturating_sub(self.stages[0].len());
        self.stages[0].extend(self.listed.messages().take(room.min(MOST_VISITS)));
        let (may_ask, mut visits, mut asked) = (self.waking.has_room(), MOST_VISITS, Vec::new());
        // The oldest first, so that a flood of new waits cannot hold them up.
        for stage in (0..=LAST).rev() {
            let due = self.take_due(stage, now, &mut visits, may_ask);
            match self.saved.get_mut(stage) {
                None => due.into_iter().for_each(|wait| choose_old(wait, &mut asked)),
                Some(saved) => {
                    let waiting = due.iter().filter(|wait| !wait.task.is_woken()).count() as f64;
                    let spent = if may_ask { saved.min(waiting) } else { 0.0 };
                    *saved -= spent;
                    for mut wait in due {
                        draw(&mut wait, stage, Chance::of(spent, waiting), &mut asked);
                        self.push(stage + 1, wait);
                    }
                }
            }
        }
        self.waking.wake(asked);
    }

    /// The waits of a stage that are old enough and still open.
    fn take_due(
        &mut self,
        stage: usize,
        now: Time,
        visits: &mut usize,
        may_ask: bool,
    ) -> Vec<Sighting> {
        let most = if stage < LAST { usize::MAX } else { OLD_PROBES * usize::from(may_ask) };
        let mut due = Vec::new();
        while *visits > 0
            && due.len() < most
            && self.stages[stage].front().is_some_and(|wait| now.since(wait.at) >= AGES[stage])
            && let Some(wait) = self.stages[stage].pop_front()
        {
            *visits -= 1;
            let Some(mut wait) = wait.upgrade() else { continue };
            let task = &wait.task;
            let (has_moved, is_uncertain) =
                (task.phase() != wait.phase, task.chance() < Chance::CERTAIN);
            if task.is_released() {
                continue;
            }
            if has_moved && is_uncertain {
                // Past the first stage it lists itself, unless it began to wait just as it was struck off.
                if stage == 0 || !task.is_listed.swap(true, Relaxed) {
                    self.push(0, Sighting::of(wait.task, now));
                }
                continue;
            }
            if stage == 0 {
                task.is_listed.store(false, Relaxed);
                wait.chance = task.chance();
            }
            match !has_moved && is_uncertain && wait.phase.is_waiting() {
                true => due.push(wait),
                false if stage == 0 => self.push(1, wait),
                false => {}
            }
        }
        due
    }

    fn push(&mut self, stage: usize, wait: Sighting) {
        match self.stages[stage].len() < MOST_WAITS {
            true => self.stages[stage].push_back(wait.queued()),
            false => {
                wait.task.is_listed.store(false, Relaxed);
                HAS_OVERFLOWED.store(true, Relaxed);
            }
        }
    }

    /// Whether some waits that are [`OLD`] may be known only by estimate.
    pub(super) fn is_behind(&self, now: Time) -> bool {
        let is_late = |wait: &Queued| now.since(wait.at) > 2 * OLD;
        HAS_OVERFLOWED.load(Relaxed) || self.stages.iter().filter_map(VecDeque::front).any(is_late)
    }

    /// The labels of a task that finished when we woke it, and that nothing else has woken since.
    pub(super) fn lost_wake(&mut self, now: Time) -> Option<SampleLabels> {
        self.suspects.extend(self.unwoken.messages());
        let decided = self.suspects.extract_if(.., |it| now.since(it.at) >= LATEST_WAKE);
        decided.filter(|it| !it.task.is_woken()).last().map(|it| it.task.sample_labels())
    }
}

/// Lets the draws so far count, and makes one more.
fn draw(wait: &mut Sighting, stage: usize, chance: Chance, asked: &mut Vec<Arc<Task>>) {
    let task = wait.task.clone();
    if task.is_woken() {
        return;
    }
    match task.is_chosen(wait.phase) {
        true if stage > 0 => wait.reweigh(),
        false if budget::draw(chance) && task.ask(wait.phase, wait.at) => asked.push(task),
        _ => {}
    }
    wait.chance = wait.chance.or(chance);
}

fn choose_old(mut wait: Sighting, asked: &mut Vec<Arc<Task>>) {
    if !wait.task.is_chosen(wait.phase) && wait.task.ask(wait.phase, wait.at) {
        // When it was woken is not known. It has most likely been ready all along.
        wait.task.tell_if_woken(wait.phase, wait.at);
        asked.push(wait.task.clone());
    }
    wait.chance = Chance::CERTAIN;
    wait.reweigh();
}
