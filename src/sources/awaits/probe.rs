//! One poll in which each future that clones the waker leaves its stack, and gets a waker of its own
//! that tells which of them woke the task.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::task::{Wake, Waker};

use super::events::{self, Event, Findings, LeafIndex, ProbeId, WaitId};
use super::replacing::{self, Replacing};
use super::stack;
use super::task::{Phase, Task};
use super::waker::{self, OnClone};

/// Further leaves of one poll leave no stack.
const MOST_LEAVES: usize = 16;

/// Sends its findings when it is dropped, by a panic too, so that no stack is left unclaimed.
pub(super) struct Probe<'a> {
    task: &'a Arc<Task>,
    id: ProbeId,
    met: AtomicUsize,
    sent: AtomicUsize,
    leaves: [OnceLock<Arc<Leaf>>; MOST_LEAVES],
    /// The wait that the poll has led to.
    pub wait: Option<WaitId>,
}

struct Leaf {
    task: Arc<Task>,
    probe: ProbeId,
    index: LeafIndex,
    phase: Phase,
    has_woken: AtomicBool,
}

impl<'a> Probe<'a> {
    pub(super) fn new(task: &'a Arc<Task>) -> Self {
        static PROBES: AtomicU64 = AtomicU64::new(0);
        let (met, sent, leaves, wait) = Default::default();
        Self { task, id: ProbeId(PROBES.fetch_add(1, Relaxed)), met, sent, leaves, wait }
    }

    pub(super) fn poll(&self, mut poll: impl FnMut(&Waker)) {
        let _replacing = Replacing::new(self.task, Some(self.id));
        waker::lend_hook(self, |waker| stack::as_root(&mut || poll(waker)));
    }
}

impl OnClone for Probe<'_> {
    /// The future may hold a lock of its own, so this takes none.
    fn on_clone(&self) -> Waker {
        let (task, place) = (self.task.clone(), self.met.fetch_add(1, Relaxed));
        let Some(kept) = self.leaves.get(place) else { return waker::of_task(task) };
        let index = LeafIndex(place as u8);
        self.sent.fetch_add(stack::capture(self.id, index).into(), Relaxed);
        let leaf = Leaf {
            phase: task.phase(),
            task,
            probe: self.id,
            index,
            has_woken: AtomicBool::new(false),
        };
        kept.get_or_init(|| Arc::new(leaf)).clone().into()
    }
}

impl Drop for Probe<'_> {
    fn drop(&mut self) {
        // One that has dropped its waker again got what it wanted, and the task went on.
        let is_waiting =
            |leaf: &&Arc<Leaf>| Arc::strong_count(leaf) > 1 || leaf.has_woken.load(Relaxed);
        let leaves = self.leaves.iter().filter_map(OnceLock::get).filter(is_waiting);
        let waiting = leaves.fold(0, |bits, leaf| bits | 1 << leaf.index.0);
        let findings = Findings { probe: self.id, sent: *self.sent.get_mut(), waiting };
        if waiting != 0 || findings.sent > 0 {
            events::send(Event::Probed { wait: self.wait, findings });
        }
    }
}

impl Wake for Leaf {
    fn wake(self: Arc<Self>) {
        match replacing::is_replaced(&self.task, Some(self.probe)) {
            true => self.task.executor.wake_by_ref(),
            false => self.wake_by_ref(),
        }
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.has_woken.store(true, Relaxed);
        self.task.wake(Some((self.index, self.phase)));
    }
}
