//! The side of a queue that other threads use.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::recipient::{QueueSettings, Recipient};
use super::state::{QueueState, notify, windows};
use super::{compact, worker};
use crate::diagnostics;
use crate::export::folder::Piece;
use crate::export::sink::SinkStatus;
use crate::export::snapshot::Snapshot;
use crate::os::monitor::Monitor;
use crate::os::{job_thread, thread};
use crate::profile::Kind;

pub(in crate::export) struct Queue {
    state: Arc<Monitor<QueueState>>,
    memory_bytes: u64,
    has_disk: bool,
}

impl Queue {
    /// If no thread can be had, the queue says so and gives up all that it gets.
    pub(in crate::export) fn start(recipient: Recipient, settings: QueueSettings) -> Self {
        let (memory_bytes, has_disk) = (settings.memory_bytes, settings.disk.is_some());
        let queue = Self { state: Arc::default(), memory_bytes, has_disk };
        let (name, state) = (settings.name.clone(), Arc::clone(&queue.state));
        state.lock().status.name = name.clone();
        let started =
            thread::spawn(settings.thread_name, move || worker::run(&state, recipient, settings));
        if let Err(error) = started {
            let error = format!("cannot start a thread: {error}");
            diagnostics::warn(format_args!("{name}: {error}"));
            let mut state = queue.state.lock();
            (state.has_ended, state.status.last_error) = (true, Some(error));
        }
        queue
    }

    pub(in crate::export) fn append(&self, piece: &Piece) {
        if self.has_disk {
            notify(&self.state, |state| {
                state.pieces.extend((!state.has_ended && !state.is_closed).then(|| piece.clone()));
            });
        }
    }

    pub(in crate::export) fn submit(&self, window: Snapshot) {
        let overfull = notify(&self.state, |state| {
            if state.has_ended || state.is_closed {
                state.status.given_up += window.windows();
                state.latest_was_given_up = true;
                return None;
            }
            // So a disk that hangs holds the pieces of one window at most.
            state.pieces.retain(|piece| piece.kind != window.kind());
            state.inbox.push_back(window);
            compact::drop_older_profiles(&mut state.inbox);
            // The backlog has most of the budget if it needs it.
            let room = self.memory_bytes.saturating_sub(state.bytes_in_memory);
            let room = room.max(self.memory_bytes / 4);
            let is_overfull = state.inbox.len() > Kind::ALL.len()
                && compact::memory_bytes(&state.inbox) > room
                && !std::mem::replace(&mut state.is_merging_inbox, true);
            is_overfull.then_some(room)
        });
        if let Some(room) = overfull {
            let state = Arc::clone(&self.state);
            job_thread::spawn(move || merge_inbox(&state, room)).unwrap_or_else(|job| job());
        }
    }

    pub(in crate::export) fn status(&self) -> SinkStatus {
        let state = self.state.lock();
        let in_inbox = if state.is_closed { 0 } else { state.windows_in_inbox() };
        SinkStatus { pending: in_inbox + state.in_memory + state.on_disk, ..state.status.clone() }
    }

    /// Counts what is still in memory as given up. Returns what the user should hear.
    fn close(&self) -> Vec<String> {
        let mut state = self.state.lock();
        if std::mem::replace(&mut state.is_closed, true) {
            return Vec::new();
        }
        state.status.given_up += state.windows_in_inbox() + std::mem::take(&mut state.in_memory);
        let lost = state.take_untold().map(|untold| format!("{untold} given up"));
        let kept = (state.on_disk > 0)
            .then(|| format!("{} kept on disk for the next start", windows(state.on_disk)));
        lost.into_iter().chain(kept).map(|text| format!("{}: {text}", state.status.name)).collect()
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        notify(&self.state, |state| state.requests.stop = true);
    }
}

/// Does for a worker that is stuck in a call to its sink what it would do to its backlog.
fn merge_inbox(shared: &Monitor<QueueState>, room: u64) {
    let state = shared.lock();
    let (mut merged, times_taken) = (state.inbox.clone(), state.times_inbox_taken);
    drop(state);
    let count = merged.len();
    let losses = compact::to_budget(&mut merged, room);
    let mut state = shared.lock();
    state.is_merging_inbox = false;
    if state.times_inbox_taken != times_taken || state.is_closed {
        return;
    }
    merged.extend(state.inbox.split_off(count));
    state.inbox = merged;
    for (count, reason) in losses {
        state.status.given_up += count;
        state.status.last_error = Some(reason);
    }
    if !std::mem::replace(&mut state.has_merged_inbox, true) {
        let name = state.status.name.clone();
        drop(state);
        diagnostics::warn(format_args!("{name}: the sink is stuck, so waiting windows are merged"));
    }
}

/// Flushes the queues side by side. Returns whether all that they held was delivered.
pub(in crate::export) fn flush(queues: &[Queue], deadline: Instant) -> bool {
    let save_at = shortly_before(deadline, 4, Duration::from_millis(250));
    let flushes: Vec<_> = queues
        .iter()
        .map(|queue| {
            notify(&queue.state, |state| {
                state.requests.flush.0 += 1;
                state.requests.flush_until = state.requests.flush_until.max(Some(save_at));
                (&queue.state, state.requests.flush, state.status.given_up)
            })
        })
        .collect();
    let is_answered = |id| move |state: &QueueState| state.answered >= id || state.has_ended;
    for &(state, id, _) in &flushes {
        drop(state.wait(Some(save_at), is_answered(id)));
    }
    for &(state, id, _) in &flushes {
        notify(state, |state| state.requests.save = state.requests.save.max(id));
    }
    let mut all_delivered = true;
    for &(state, id, given_up_before) in &flushes {
        let state = state.wait(Some(deadline), is_answered(id));
        let lost = state.latest_was_given_up || state.status.given_up > given_up_before;
        all_delivered &= state.emptied >= id && !lost;
    }
    all_delivered
}

/// Flushes, then ends the threads. Only a sink that is stuck in a call keeps its thread.
pub(in crate::export) fn stop(queues: &[Queue], deadline: Instant) -> bool {
    let all_delivered = flush(queues, shortly_before(deadline, 10, Duration::from_millis(100)));
    for queue in queues {
        notify(&queue.state, |state| state.requests.stop = true);
    }
    let mut warnings = Vec::new();
    for queue in queues {
        drop(queue.state.wait(Some(deadline), |state| state.has_ended));
        warnings.extend(queue.close());
    }
    if !warnings.is_empty() {
        warn_from_an_agent_thread(warnings);
    }
    all_delivered
}

/// On a host's thread, a write to standard error can raise SIGPIPE or SIGXFSZ, or block for good.
fn warn_from_an_agent_thread(warnings: Vec<String>) {
    const LONGEST_WAIT: Duration = Duration::from_millis(500);
    let is_told = Arc::new(Monitor::<bool>::default());
    let (threads_end, copy) = (Arc::clone(&is_told), warnings.clone());
    let started = thread::spawn(c"pilotlight-warn", move || {
        copy.iter().for_each(diagnostics::warn);
        threads_end.update(|is_told| *is_told = true);
    });
    match started {
        Ok(()) => drop(is_told.wait(Some(Instant::now() + LONGEST_WAIT), |&is_told| is_told)),
        Err(_) => warnings.iter().for_each(diagnostics::warn),
    }
}

/// The moment that leaves one in `parts` of the time until `deadline`, and at most `margin`.
fn shortly_before(deadline: Instant, parts: u32, margin: Duration) -> Instant {
    deadline - (deadline.saturating_duration_since(Instant::now()) / parts).min(margin)
}
