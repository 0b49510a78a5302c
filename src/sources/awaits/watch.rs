//! What a labelled future does around each poll while await profiles are on.
//!
//! It polls exactly once for each poll of its own. One that is not a probe reads no clock and changes
//! no shared count, and a future that is ready at once allocates nothing.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use super::probe::Probe;
use super::replacing::Replacing;
use super::task::{Cause, FIRST_PACE, Task};
use super::units::{Chance, Time};
use super::waker::{self, OnClone};
use super::{aging, budget};
use crate::label_store::current;

/// Numbers the runs of the source, from 1. It is [`OFF`] between them.
pub(super) static RUN: AtomicU32 = AtomicU32::new(OFF);
pub(super) const OFF: u32 = 0;

/// Whether the program has shown that it has futures to watch.
pub(super) static HAS_TASKS: AtomicBool = AtomicBool::new(false);

/// Says that futures will be watched as soon as there is work for them.
#[inline]
pub(crate) fn expect_tasks() {
    if !HAS_TASKS.load(Relaxed) {
        HAS_TASKS.store(true, Relaxed);
    }
}

/// What came of a poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Polled {
    Pending,
    /// A stream's, which may be polled again.
    Item,
    Done,
}

/// Polls the watched future. Only the rare paths take it as `dyn`.
pub(crate) trait Poll: FnMut(&Waker) -> Polled {}

impl<F: FnMut(&Waker) -> Polled + ?Sized> Poll for F {}

#[derive(Default)]
pub(crate) struct Watch(Option<Arc<Task>>);

impl Watch {
    /// Whether a poll with this waker is to go through [`poll`](Self::poll). It need not if a future around
    /// this one is watched already.
    #[inline(always)]
    pub(crate) fn is_needed(&self, waker: &Waker) -> bool {
        RUN.load(Relaxed) != OFF && (self.0.is_some() || !waker::is_ours(waker))
    }

    /// Calls `poll` once, with a waker that wakes `executor`.
    #[inline(always)]
    pub(crate) fn poll(&mut self, executor: &Waker, poll: &mut impl Poll) {
        // A lent waker and its clones may have different tables.
        let wakes = |own: &Waker| own.will_wake(executor) || own.will_wake(&executor.clone());
        let run = RUN.load(Relaxed);
        let polled = match &self.0 {
            Some(task) if task.run == run && wakes(&task.executor) => poll_again(task, poll),
            _ => self.poll_first(executor, run, poll),
        };
        match (polled, &self.0) {
            (Polled::Item, Some(task)) => task.end_wait(),
            (Polled::Done, _) => self.release(),
            _ => {}
        }
    }

    #[inline(always)]
    fn poll_first(&mut self, executor: &Waker, run: u32, poll: &mut impl Poll) -> Polled {
        self.release();
        // It has been moved into another watched future.
        if waker::is_ours(executor) {
            return poll(executor);
        }
        expect_tasks();
        let (lazy, chance) =
            (LazyTask { executor, run, task: OnceLock::new() }, budget::chance(FIRST_PACE));
        if budget::draw(chance) {
            return probe(self.0.insert(lazy.into_task()), chance, poll);
        }
        let polled = waker::lend_hook(&lazy, poll);
        if polled == Polled::Pending {
            begin_wait(self.0.insert(lazy.into_task()), chance);
        }
        polled
    }

    #[inline]
    fn release(&mut self) {
        if let Some(task) = self.0.take() {
            task.release();
        }
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").finish_non_exhaustive()
    }
}

impl Drop for Watch {
    #[inline]
    fn drop(&mut self) {
        self.release();
    }
}

/// Makes the task only if its waker is wanted.
struct LazyTask<'a> {
    executor: &'a Waker,
    run: u32,
    task: OnceLock<Arc<Task>>,
}

impl LazyTask<'_> {
    fn get(&self) -> &Arc<Task> {
        self.task.get_or_init(|| Arc::new(Task::new(self.executor.clone(), self.run)))
    }

    fn into_task(mut self) -> Arc<Task> {
        self.task.take().unwrap_or_else(|| self.get().clone())
    }
}

impl OnClone for LazyTask<'_> {
    fn on_clone(&self) -> Waker {
        waker::of_task(self.get().clone())
    }
}

#[inline(always)]
fn poll_again(task: &Arc<Task>, poll: &mut impl Poll) -> Polled {
    match task.begin_poll() {
        Cause::Spurious => {
            let _replacing = Replacing::new(task, None);
            waker::lend_task(task, poll)
        }
        Cause::Asked => probe_open_wait(task, poll),
        Cause::Progress => {
            let chance = budget::chance(task.pace());
            if budget::draw(chance) {
                return probe(task, chance, poll);
            }
            let polled = waker::lend_task(task, poll);
            if polled == Polled::Pending {
                begin_wait(task, chance);
            }
            polled
        }
    }
}

#[cold]
fn probe(task: &Arc<Task>, chance: Chance, poll: &mut dyn Poll) -> Polled {
    let (mut probe, mut polled) = (Probe::new(task), Polled::Pending);
    probe.poll(|waker| polled = poll(waker));
    let now = Time::now();
    budget::spend(now);
    if polled == Polled::Pending {
        take_labels(task);
        task.measure_pace(now);
        task.choose(now, chance);
        probe.wait = Some(task.wait(task.phase()));
        drop(probe);
        task.tell_if_woken(task.phase(), now);
        begin_wait(task, chance);
    }
    polled
}

#[cold]
fn probe_open_wait(task: &Arc<Task>, poll: &mut dyn Poll) -> Polled {
    let (mut probe, mut polled) = (Probe::new(task), Polled::Pending);
    probe.poll(|waker| polled = poll(waker));
    match polled {
        Polled::Pending => probe.wait = Some(task.wait(task.phase())),
        Polled::Done if !task.is_woken() => aging::report_unwoken(task),
        Polled::Done | Polled::Item => {}
    }
    task.tell_if_woken(task.phase(), Time::now());
    polled
}

#[inline]
fn take_labels(task: &Task) {
    task.labels.get_or_init(current::get);
}

#[inline]
fn begin_wait(task: &Arc<Task>, chance: Chance) {
    take_labels(task);
    task.begin_wait(chance);
    if chance < Chance::CERTAIN && !task.is_listed.load(Relaxed) {
        aging::list(task);
    }
}
