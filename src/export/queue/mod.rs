//! One sink's queue, and the thread that empties it.
//!
//! Two sides share a [`Mailbox`]. The [`Queue`] side, which any thread may use, puts snapshots in
//! and asks for a flush or a stop; it never touches the disk or the network, so it always keeps
//! its deadline. The courier, on the sink's own thread, moves snapshots into its backlog, offers
//! them to the sink, and writes back how things stand.
//!
//! A flush has two steps. First the courier is told to *hurry*. If it has not answered shortly
//! before the deadline, it is told to *save* what it holds to disk, which it does even in the
//! middle of a request.
//!
//! The lock and the condition variable are the standard library's: they need no thread-local and
//! no global table, so they work in an `atexit` hook and leave nothing held across a `fork`.

mod backlog;
mod courier;
mod destination;
mod mailbox;
mod pace;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::{Duration, Instant};

#[cfg(any(feature = "push", test))]
pub(super) use destination::Attend;
pub(super) use destination::{Destination, Plan};
use mailbox::{Mail, Mailbox, windows};

use super::{SinkStatus, Snapshot};
use crate::{diagnostics, os};

/// What may pile up while a sink is stuck inside one call, so that its courier can do nothing.
const INBOX_BYTES: u64 = 8 << 20;

pub(super) struct Queue(Arc<Mailbox>);

impl Queue {
    /// If no thread can be had, the queue says so and gives up all that it gets.
    pub(super) fn start(destination: Box<dyn Destination>, plan: Plan) -> Self {
        let mailbox = Arc::new(Mailbox::default());
        let (name, couriers_end) = (plan.name.clone(), Arc::clone(&mailbox));
        mailbox.lock().status.name = name.clone();
        let started = os::thread::spawn(plan.thread_name, move || {
            courier::run(&couriers_end, destination, plan)
        });
        if let Err(error) = started {
            let error = format!("cannot start a thread: {error}");
            diagnostics::warn(format_args!("{name}: {error}"));
            mailbox.post(|mail| (mail.has_ended, mail.status.last_error) = (true, Some(error)));
        }
        Self(mailbox)
    }

    pub(super) fn submit(&self, snapshot: Snapshot) {
        const STUCK: &str = "the sink is stuck and its queue is full, so windows are given up";
        let first_loss = self.0.post(|mail| {
            if mail.has_ended || mail.closed {
                mail.status.given_up += snapshot.windows();
                mail.latest_was_given_up = true;
                return None;
            }
            let had_lost = mail.status.last_error.as_deref() == Some(STUCK);
            while mail.inbox_bytes > INBOX_BYTES
                && let Some(oldest) = mail.inbox.pop_front()
            {
                mail.inbox_bytes -= oldest.memory_bytes();
                mail.status.given_up += oldest.windows();
                mail.status.last_error = Some(STUCK.into());
            }
            // One round of windows has a profile of each kind. A sink that is further behind decodes.
            let older = mail.inbox.iter_mut().rev().nth(crate::profile::Kind::ALL.len() - 1);
            older.into_iter().for_each(Snapshot::drop_profile);
            mail.inbox_bytes += snapshot.memory_bytes();
            mail.inbox.push_back(snapshot);
            let has_lost = mail.status.last_error.as_deref() == Some(STUCK);
            (has_lost && !had_lost).then(|| mail.status.name.clone())
        });
        if let Some(name) = first_loss {
            diagnostics::warn(format_args!("{name}: {STUCK}"));
        }
    }

    pub(super) fn status(&self) -> SinkStatus {
        let mail = self.0.lock();
        let pending = mail.inbox.len() as u64 + mail.in_memory + mail.on_disk;
        SinkStatus { pending, ..mail.status.clone() }
    }

    /// Counts what is still in memory as given up, and tells the user of all that is undelivered.
    fn close(&self) {
        let (name, untold, on_disk) = self.0.post(|mail| {
            let was_closed = std::mem::replace(&mut mail.closed, true);
            mail.status.given_up += mail.inbox.drain(..).count() as u64 + mail.in_memory;
            mail.in_memory = 0;
            let untold = mail.status.given_up - mail.given_up_and_told;
            mail.given_up_and_told = mail.status.given_up;
            (mail.status.name.clone(), untold, if was_closed { 0 } else { mail.on_disk })
        });
        if untold > 0 {
            diagnostics::warn(format_args!("{name}: {} given up", windows(untold)));
        }
        if on_disk > 0 {
            let kept = windows(on_disk);
            diagnostics::warn(format_args!("{name}: {kept} kept on disk for the next start"));
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.0.post(|mail| mail.orders.stop = true);
    }
}

/// Flushes the queues side by side. Returns whether all that they held was delivered.
pub(super) fn flush(queues: &[Queue], deadline: Instant) -> bool {
    let save_at = shortly_before(deadline, 4, Duration::from_millis(250));
    let flushes: Vec<_> = queues
        .iter()
        .map(|Queue(mailbox)| {
            mailbox.post(|mail| {
                mail.orders.hurry.0 += 1;
                mail.orders.hurry_until = mail.orders.hurry_until.max(Some(save_at));
                (mailbox, mail.orders.hurry, mail.status.given_up)
            })
        })
        .collect();
    let is_answered = |ticket| move |mail: &Mail| mail.answered >= ticket || mail.has_ended;
    for &(mailbox, ticket, _) in &flushes {
        drop(mailbox.wait(Some(save_at), is_answered(ticket)));
    }
    for &(mailbox, ticket, _) in &flushes {
        mailbox.post(|mail| mail.orders.save = mail.orders.save.max(ticket));
    }
    let mut all_delivered = true;
    for &(mailbox, ticket, given_up_before) in &flushes {
        let mail = mailbox.wait(Some(deadline), is_answered(ticket));
        let lost = mail.latest_was_given_up || mail.status.given_up > given_up_before;
        all_delivered &= mail.emptied >= ticket && !lost;
    }
    all_delivered
}

/// Flushes, then ends the threads. Only a sink that is stuck in a call keeps its thread.
pub(super) fn stop(queues: &[Queue], deadline: Instant) -> bool {
    let all_delivered = flush(queues, shortly_before(deadline, 10, Duration::from_millis(100)));
    for Queue(mailbox) in queues {
        mailbox.post(|mail| mail.orders.stop = true);
    }
    for queue in queues {
        drop(queue.0.wait(Some(deadline), |mail| mail.has_ended));
        queue.close();
    }
    all_delivered
}

/// The moment that leaves one in `parts` of the time until `deadline`, and at most `margin`.
fn shortly_before(deadline: Instant, parts: u32, margin: Duration) -> Instant {
    deadline - (deadline.saturating_duration_since(Instant::now()) / parts).min(margin)
}
