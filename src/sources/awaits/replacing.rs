//! Tells the wake of a waker that is being replaced from one that ends a wait.
//!
//! Some leaves, such as the sockets of `async-io`, wake the waker that they had whenever they take
//! another. Each probe would then look like progress, and lead to the next. So in a poll that changes a
//! task's wakers, an earlier one that the polling thread uses up wakes the executor and nothing else.

use std::cell::Cell;
use std::ptr;

use super::events::ProbeId;
use super::task::Task;

thread_local! {
    /// The task whose wakers are being replaced, and the probe that hands out the new ones, if any.
    static POLL: Cell<(*const Task, Option<ProbeId>)> = const { Cell::new((ptr::null(), None)) };
}

/// Lasts for one poll.
pub(super) struct Replacing((*const Task, Option<ProbeId>));

impl Replacing {
    pub(super) fn new(task: &Task, by: Option<ProbeId>) -> Self {
        Self(POLL.replace((task, by)))
    }
}

impl Drop for Replacing {
    fn drop(&mut self) {
        POLL.set(self.0);
    }
}

/// For a waker that is woken by value. `from` is the probe that handed it out, if any.
#[inline]
pub(super) fn is_replaced(task: &Task, from: Option<ProbeId>) -> bool {
    let (polled, by) = POLL.get();
    ptr::eq(polled, task) && by != from
}
