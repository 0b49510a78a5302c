//! The loop of a sink's thread: take in windows, offer them, and decide what each answer means.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use super::backlog::Backlog;
use super::backoff::Backoff;
use super::recipient::{Disk, QueueSettings, Recipient};
use super::state::{FlushId, QueueState, Requests};
use crate::diagnostics;
#[cfg(feature = "push")]
use crate::export::push::{Event, Exchange};
use crate::export::sink::{Retry, SinkError};
use crate::export::snapshot::Snapshot;
use crate::os::job_thread::KeepAlive;
use crate::os::monitor::Monitor;
use crate::os::thread;

/// Attempts for a snapshot that may itself be what the sink cannot take.
const FEW_ATTEMPTS: u32 = 10;
/// A request that fails only this long after it went out got no answer.
#[cfg(feature = "push")]
const HUNG_AFTER: Duration = Duration::from_secs(1);

pub(super) fn run(state: &Monitor<QueueState>, mut recipient: Recipient, settings: QueueSettings) {
    // The sink and the files go away inside, so that nothing is left once the end is announced.
    let outcome = catch_unwind(AssertUnwindSafe(move || {
        let _job_thread = KeepAlive::new();
        SinkWorker::new(state, settings).serve(&mut recipient);
    }));
    state.update(|state| {
        state.has_ended = true;
        if !state.is_closed {
            state.in_memory += state.windows_in_inbox();
        }
        // Freed here, or the host's thread would when it drops the handle.
        state.inbox.clear();
        state.pieces.clear();
        state.times_inbox_taken += 1;
        if let Err(panic) = &outcome {
            state.status.last_error = Some(describe_panic(&**panic));
        }
    });
}

struct SinkWorker<'a> {
    state: &'a Monitor<QueueState>,
    name: String,
    backlog: Backlog,
    backoff: Backoff,
    /// As last read from the state.
    requests: Requests,
    answered: FlushId,
    /// Failures of the current snapshot that count against [`FEW_ATTEMPTS`].
    counted_failures: u32,
    outage_warning: Warning,
    loss_warning: Warning,
    disk_has_failed: bool,
    #[cfg(feature = "push")]
    last_attempt_hung: bool,
    /// Compacting may wait for the job thread, so it is put off while a request is under way.
    must_compact: bool,
}

impl<'a> SinkWorker<'a> {
    fn new(state: &'a Monitor<QueueState>, settings: QueueSettings) -> Self {
        let backoff = Backoff::new(settings.window, matches!(settings.disk, Some(Disk::Spool(..))));
        Self {
            state,
            name: settings.name,
            backlog: Backlog::new(settings.disk, settings.memory_bytes),
            backoff,
            requests: Requests::default(),
            answered: FlushId::default(),
            counted_failures: 0,
            outage_warning: Warning::default(),
            loss_warning: Warning::default(),
            disk_has_failed: false,
            #[cfg(feature = "push")]
            last_attempt_hung: false,
            must_compact: false,
        }
    }

    fn serve(&mut self, recipient: &mut Recipient) {
        self.backoff.first_window_came();
        self.take_news();
        // Appending a piece frees too little to be worth the cost of giving pages back.
        let mut has_worked = false;
        while !self.requests.stop {
            if std::mem::take(&mut self.must_compact) {
                self.backlog.compact();
                self.report(|_| ());
            }
            let due = self.next_attempt();
            if due.is_some_and(|due| due <= Instant::now()) {
                self.attempt(recipient);
                has_worked = true;
            } else {
                self.backlog.append_pieces();
                if std::mem::take(&mut has_worked) {
                    thread::between_jobs();
                }
                drop(self.state.wait(due, |state| state.has_news(self.requests)));
            }
            self.take_news();
        }
    }

    /// Takes in new windows, and saves them if it must.
    fn take_news(&mut self) {
        let (arrivals, pieces, requests) = {
            let mut state = self.state.lock();
            // It would keep the runtime's descriptors open after a stop.
            state.waker = None;
            if state.is_closed {
                return self.requests.stop = true;
            }
            state.in_memory += state.windows_in_inbox();
            state.times_inbox_taken += 1;
            (std::mem::take(&mut state.inbox), std::mem::take(&mut state.pieces), state.requests)
        };
        if requests.flush > self.requests.flush {
            self.backoff.flush_began();
        }
        self.requests = requests;
        let has_arrivals = !arrivals.is_empty();
        if has_arrivals {
            if self.backlog.is_empty() {
                self.backoff.first_window_came();
            }
            self.backlog.add(arrivals);
        }
        let must_save = requests.save > self.answered || requests.stop;
        if must_save || has_arrivals && (self.backoff.is_failing() || self.backlog.is_over_budget())
        {
            self.save();
            self.must_compact = self.backlog.is_over_budget();
        } else if has_arrivals && self.backlog.has_unstored() {
            self.store();
        }
        self.backlog.add_pieces(pieces);
        // What could not be saved may still get through in the time that the flush has left.
        let is_saved = !self.backlog.is_empty() && self.backlog.windows_in_memory() == 0;
        if must_save && is_saved {
            self.answered = self.answered.max(requests.save);
        }
        self.report(|_| ());
    }

    /// When to try next, if there is anything to try. Answers a flush that need wait no longer.
    fn next_attempt(&mut self) -> Option<Instant> {
        let Requests { flush, flush_until, .. } = self.requests;
        if self.backlog.is_empty() {
            self.answered = flush;
            self.report(|state| state.emptied = flush);
            return None;
        }
        if flush > self.answered {
            if let Some(due) = flush_until.and_then(|until| self.backoff.due_in_flush(until)) {
                return Some(due);
            }
            self.save();
            self.answered = flush;
            self.report(|_| ());
        }
        Some(self.backoff.due())
    }

    fn attempt(&mut self, recipient: &mut Recipient) {
        let snapshot = match self.backlog.current() {
            Ok(Some(snapshot)) => snapshot,
            Ok(None) => return,
            Err(error) => {
                self.backoff.failed(None);
                return self.report(|state| state.status.last_error = Some(error.to_string()));
            }
        };
        let windows = snapshot.windows();
        let outcome = catch_unwind(AssertUnwindSafe(|| self.offer(snapshot, recipient)))
            .unwrap_or_else(|panic| Err(SinkError::permanent(describe_panic(&*panic))));
        let Err(error) = outcome else {
            self.move_on(true);
            self.backoff.succeeded();
            return self.report(|state| {
                state.status.deliveries += windows;
                state.latest_was_given_up = false;
            });
        };
        if self.requests.stop {
            return;
        }
        self.report(|state| {
            state.status.failures += 1;
            state.status.last_error = Some(error.to_string());
        });
        self.counted_failures += u32::from(error.retry == Retry::AFewTimes);
        if !error.is_temporary() || self.counted_failures >= FEW_ATTEMPTS {
            self.move_on(false);
            self.give_up(windows, &error.to_string());
            self.report(|state| state.latest_was_given_up = true);
            if error.retry == Retry::Never && error.retry_after.is_none() {
                return self.backoff.succeeded();
            }
        } else if !self.backoff.is_failing() && self.outage_warning.is_due() {
            diagnostics::warn(format_args!("{}: {error}; will keep trying", self.name));
        }
        self.backoff.failed(error.retry_after);
        self.save();
    }

    fn offer(&mut self, window: Snapshot, recipient: &mut Recipient) -> Result<(), SinkError> {
        match recipient {
            Recipient::Folder => Ok(self.backlog.write_snapshot(&window)?),
            Recipient::Sink(sink) => sink.deliver(&window),
            #[cfg(feature = "push")]
            Recipient::Collector(collector) => {
                let mut arrived = None;
                let answer = self.await_answer(collector.send(window)?, &mut arrived);
                let has_part = collector.has_part_of_window();
                if let Some(arrived) = arrived {
                    self.last_attempt_hung =
                        answer.is_err() && !has_part && arrived.elapsed() >= HUNG_AFTER;
                }
                // Only this process knows which part the collector has.
                let is_settled = !answer.as_ref().is_err_and(SinkError::is_temporary);
                self.backlog.set_sending(is_settled || has_part);
                answer
            }
        }
    }

    /// Notes in `arrived` when the latest request went out whole.
    #[cfg(feature = "push")]
    fn await_answer(
        &mut self,
        mut exchange: Exchange<'_>,
        arrived: &mut Option<Instant>,
    ) -> Result<(), SinkError> {
        while !self.requests.stop {
            // Windows for which there is no room stay in the inbox, and are merged there.
            let (seen, has_room) = (self.requests, !self.must_compact);
            let news = super::state::until(self.state, move |state| {
                if has_room { state.has_news(seen) } else { state.requests != seen }
            });
            match exchange.wait(news) {
                Event::Answer(answer) => return answer,
                Event::Interrupted => self.take_news(),
                Event::AboutToArrive => {
                    // A collector that hangs would have every kill cost a window.
                    self.backlog.set_sending(!std::mem::take(&mut self.last_attempt_hung));
                    *arrived = Some(Instant::now());
                }
            }
        }
        Err(SinkError::temporary("the agent stopped"))
    }

    fn move_on(&mut self, was_delivered: bool) {
        self.backlog.finish_current(was_delivered);
        self.counted_failures = 0;
    }

    /// For windows that will have to wait.
    fn save(&mut self) {
        self.store();
        self.backlog.shed();
    }

    fn store(&mut self) {
        if let Err(error) = self.backlog.store()
            && !std::mem::replace(&mut self.disk_has_failed, true)
        {
            diagnostics::warn(format_args!("{}: windows wait in memory only: {error}", self.name));
        }
    }

    fn give_up(&mut self, count: u64, reason: &str) {
        let is_telling = self.loss_warning.is_due();
        let mut state = self.state.lock();
        if state.is_closed {
            return;
        }
        state.status.given_up += count;
        state.status.last_error = Some(reason.to_owned());
        if is_telling && let Some(untold) = state.take_untold() {
            drop(state);
            diagnostics::warn(format_args!("{}: {untold} given up: {reason}", self.name));
        }
    }

    /// Writes back how things stand, along with `change`.
    fn report(&mut self, change: impl FnOnce(&mut QueueState)) {
        for (count, reason) in self.backlog.take_losses() {
            self.give_up(count, &reason);
        }
        let held = (self.backlog.windows_in_memory(), self.backlog.windows_on_disk());
        let bytes = self.backlog.memory_bytes();
        let mut state = self.state.lock();
        if !state.is_closed {
            (state.in_memory, state.on_disk) = held;
            state.bytes_in_memory = bytes;
            change(&mut state);
        }
        if state.answered != self.answered {
            drop(state);
            self.state.update(|state| state.answered = self.answered);
        }
    }
}

/// Keeps a fault that comes and goes from filling the log.
#[derive(Default)]
struct Warning {
    last_given: Option<Instant>,
}

impl Warning {
    fn is_due(&mut self) -> bool {
        const QUIET: Duration = Duration::from_secs(600);
        let is_due = self.last_given.is_none_or(|given| given.elapsed() >= QUIET);
        if is_due {
            self.last_given = Some(Instant::now());
        }
        is_due
    }
}

fn describe_panic(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
    format!("the sink panicked: {}", text.unwrap_or("no message"))
}
