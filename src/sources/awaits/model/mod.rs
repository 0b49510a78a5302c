//! Checks the shipped wakers under every interleaving that loom can produce.
//!
//! A future waits twice, while one thread wakes it and another asks for a probe. A lost wake would leave
//! the executor asleep, which loom reports as a deadlock.

#![allow(clippy::duplicate_mod, reason = "the same source, built from loom's types")]
#![allow(dead_code, reason = "a model has no ledger and no budget")]

#[path = "../probe.rs"]
mod probe;
#[path = "../replacing.rs"]
mod replacing;
#[path = "../task.rs"]
mod task;
#[path = "../waker.rs"]
mod waker;
#[path = "../watch.rs"]
mod watch;

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::task::{Wake, Waker};

use loom::sync::{Condvar, Mutex};
use loom::thread::{self, JoinHandle};

use super::units;
use events::Event;
use watch::{Polled, Watch};

// Loom's threads share one real thread, and so these.
thread_local! {
    static SENT: RefCell<Vec<Event>> = const { RefCell::new(Vec::new()) };
    /// A bit for each coming poll that is to be a probe.
    static DRAWS: Cell<u8> = const { Cell::new(0) };
    static SAMPLER: RefCell<Option<JoinHandle<()>>> = const { RefCell::new(None) };
}

mod sync {
    pub(super) use loom::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
}

mod events {
    pub(super) use crate::sources::awaits::events::{Event, Findings, LeafIndex, ProbeId, WaitId};

    pub(super) fn send(event: Event) {
        super::SENT.with_borrow_mut(|sent| sent.push(event));
    }
}

mod budget {
    use super::DRAWS;
    use super::units::{Chance, Time};

    pub(super) fn chance(_: u32) -> Chance {
        Chance(1)
    }

    pub(super) fn draw(_: Chance) -> bool {
        DRAWS.replace(DRAWS.get() >> 1) & 1 != 0
    }

    pub(super) fn spend(_: Time) {}
}

mod stack {
    use super::events::{LeafIndex, ProbeId};

    pub(super) fn capture(_: ProbeId, _: LeafIndex) -> bool {
        true
    }

    pub(super) fn as_root(work: &mut dyn FnMut()) {
        work();
    }
}

mod aging {
    use super::task::Task;
    use super::units::Time;
    use super::*;

    /// The first listing starts a sampling thread, which asks once.
    pub(super) fn list(task: &Arc<Task>) {
        let task = task.clone();
        let ask = move || {
            let phase = task.phase();
            if phase.is_waiting() && !task.is_chosen(phase) && task.ask(phase, Time(0)) {
                task.executor.wake_by_ref();
            }
        };
        if SAMPLER.with_borrow(Option::is_none) {
            SAMPLER.set(Some(thread::spawn(ask)));
        }
    }

    pub(super) fn report_unwoken(_: &Arc<Task>) {}
}

/// Counts its wakes.
#[derive(Default)]
struct Executor(Mutex<u32>, Condvar);

impl Wake for Executor {
    fn wake(self: Arc<Self>) {
        *self.0.lock().unwrap() += 1;
        self.1.notify_one();
    }
}

/// The messages that have been sent, and who waits for the next.
#[derive(Default)]
struct Channel(Mutex<(u32, Option<Waker>)>);

impl Channel {
    fn send(&self) {
        let mut state = self.0.lock().unwrap();
        state.0 += 1;
        let waker = state.1.take();
        drop(state);
        waker.into_iter().for_each(Waker::wake);
    }

    fn poll_for(&self, messages: u32, waker: &Waker) -> Polled {
        let (sent, kept) = &mut *self.0.lock().unwrap();
        if *sent >= messages {
            return Polled::Done;
        }
        if !kept.as_ref().is_some_and(|kept| kept.will_wake(waker)) {
            *kept = Some(waker.clone());
        }
        Polled::Pending
    }
}

/// The future is dropped after `most_polls`, if it is not done by then.
fn check(draws: u8, most_polls: u32) {
    const MESSAGES: u32 = 2;
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(move || {
        DRAWS.set(draws);
        let (executor, channel) = (Arc::<Executor>::default(), Arc::<Channel>::default());
        let sender = thread::spawn({
            let channel = channel.clone();
            move || (0..MESSAGES).for_each(|_| channel.send())
        });
        let (waker, mut watch, mut wakes_seen) =
            (Waker::from(executor.clone()), Watch::default(), 0);
        for _ in 0..most_polls {
            let mut polled = Vec::new();
            watch.poll(&waker, &mut |waker: &Waker| {
                polled.push(channel.poll_for(MESSAGES, waker));
                polled[0]
            });
            assert_eq!(polled.len(), 1, "one poll for each of the executor's");
            if polled[0] == Polled::Done {
                break;
            }
            let mut wakes = executor.0.lock().unwrap();
            while *wakes == wakes_seen {
                wakes = executor.1.wait(wakes).unwrap();
            }
            wakes_seen = *wakes;
        }
        drop(watch);
        [sender].into_iter().chain(SAMPLER.take()).for_each(|thread| thread.join().unwrap());
        assert!(*executor.0.lock().unwrap() <= MESSAGES + 1, "a wake has led to another");

        let mut open = Vec::new();
        for event in SENT.take() {
            match event {
                Event::Opened { wait, .. } => open.push(wait),
                Event::Ended { wait, .. } => open.retain(|&it| it != wait),
                _ => {}
            }
        }
        assert_eq!(open, [], "a wait stays open for good");
        drop((waker, channel));
        assert_eq!(Arc::strong_count(&executor), 1, "a waker has leaked");
    });
}

#[test]
fn no_wake_is_lost_none_loops_and_every_wait_ends() {
    [0b00, 0b01, 0b10, 0b11].into_iter().for_each(|draws| check(draws, u32::MAX));
}

#[test]
fn a_task_may_be_cancelled_while_it_is_asked() {
    check(0b00, 1);
}
