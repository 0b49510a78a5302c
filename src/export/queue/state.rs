//! What a queue's handle and its thread share.

use std::collections::VecDeque;
use std::task::Waker;
use std::time::Instant;

use crate::export::folder::Piece;
use crate::export::sink::SinkStatus;
use crate::export::snapshot::Snapshot;
use crate::os::monitor::Monitor;

/// Numbers the flushes, from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FlushId(pub u64);

/// What the handle has asked of the thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Requests {
    /// Deliver without the usual pauses, until `flush_until`.
    pub flush: FlushId,
    pub flush_until: Option<Instant>,
    /// This flush is nearly out of time: put what is left on disk.
    pub save: FlushId,
    pub stop: bool,
}

#[derive(Default)]
pub(super) struct QueueState {
    // Written by the handle.
    /// The windows that the thread has not taken yet.
    pub inbox: VecDeque<Snapshot>,
    /// Those of the open windows, which come after all that is in the inbox.
    pub pieces: Vec<Piece>,
    pub is_merging_inbox: bool,
    pub has_merged_inbox: bool,
    pub requests: Requests,
    /// The status is final: a sink that returns after the stop changes nothing.
    pub is_closed: bool,

    // Written by the thread.
    /// Wakes the thread while it waits for a collector's answer.
    pub waker: Option<Waker>,
    pub times_inbox_taken: u64,
    pub in_memory: u64,
    pub bytes_in_memory: u64,
    pub on_disk: u64,
    /// The latest flush for which the thread has done what it can.
    pub answered: FlushId,
    /// The latest flush after which nothing was left.
    pub emptied: FlushId,
    pub latest_was_given_up: bool,
    pub has_ended: bool,

    // Written by both.
    pub status: SinkStatus,
    pub given_up_and_told: u64,
}

impl QueueState {
    /// Whether there is anything that a thread which has seen these requests must attend to.
    pub(super) fn has_news(&self, seen: Requests) -> bool {
        !self.inbox.is_empty() || !self.pieces.is_empty() || self.requests != seen
    }

    pub(super) fn windows_in_inbox(&self) -> u64 {
        self.inbox.iter().map(Snapshot::windows).sum()
    }

    /// The windows given up that the user has not heard of, as words. They count as told from now.
    pub(super) fn take_untold(&mut self) -> Option<String> {
        let told = std::mem::replace(&mut self.given_up_and_told, self.status.given_up);
        (self.status.given_up > told).then(|| windows(self.status.given_up - told))
    }
}

/// Changes the state, and wakes the thread wherever it waits.
pub(super) fn notify<T>(
    state: &Monitor<QueueState>,
    change: impl FnOnce(&mut QueueState) -> T,
) -> T {
    let (result, waker) = state.update(|state| (change(state), state.waker.take()));
    waker.into_iter().for_each(Waker::wake);
    result
}

/// Is ready once the state is. [`notify`] wakes it.
#[cfg(feature = "push")]
pub(super) fn until(
    state: &Monitor<QueueState>,
    is_ready: impl Fn(&QueueState) -> bool,
) -> impl Future<Output = ()> {
    use std::task::Poll;
    std::future::poll_fn(move |context| {
        let mut state = state.lock();
        state.waker = Some(context.waker().clone());
        if is_ready(&state) { Poll::Ready(()) } else { Poll::Pending }
    })
}

pub(super) fn windows(count: u64) -> String {
    format!("{count} window{}", if count == 1 { "" } else { "s" })
}
