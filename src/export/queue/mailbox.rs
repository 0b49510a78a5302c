//! What a queue and its courier tell each other.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::time::Instant;

use crate::export::{SinkStatus, Snapshot, lock};

/// Numbers the flushes, from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket(pub u64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Orders {
    pub hurry: Ticket,
    pub hurry_until: Option<Instant>,
    pub save: Ticket,
    pub stop: bool,
}

#[derive(Default)]
pub(super) struct Mail {
    // Written by the queue.
    pub inbox: VecDeque<Snapshot>,
    pub inbox_bytes: u64,
    pub orders: Orders,
    /// The status is final: a sink that returns after the stop changes nothing.
    pub closed: bool,

    // Written by the courier.
    pub waker: Option<Waker>,
    pub in_memory: u64,
    pub on_disk: u64,
    /// The latest flush for which the courier has done what it can.
    pub answered: Ticket,
    /// The latest flush after which nothing was left.
    pub emptied: Ticket,
    pub latest_was_given_up: bool,
    pub has_ended: bool,

    // Written by both.
    pub status: SinkStatus,
    pub given_up_and_told: u64,
}

#[derive(Default)]
pub(super) struct Mailbox {
    mail: Mutex<Mail>,
    pub changed: Condvar,
}

impl Mailbox {
    pub(super) fn lock(&self) -> MutexGuard<'_, Mail> {
        lock(&self.mail)
    }

    /// Changes the mail, and wakes whoever waits for that.
    pub(super) fn post<T>(&self, change: impl FnOnce(&mut Mail) -> T) -> T {
        let mut mail = self.lock();
        let result = change(&mut mail);
        let waker = mail.waker.take();
        drop(mail);
        self.changed.notify_all();
        waker.into_iter().for_each(Waker::wake);
        result
    }

    pub(super) fn wait(
        &self,
        deadline: Option<Instant>,
        is_ready: impl Fn(&Mail) -> bool,
    ) -> MutexGuard<'_, Mail> {
        let waits = |mail: &mut Mail| !is_ready(mail);
        match deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
            Some(left) => {
                let woken = self.changed.wait_timeout_while(self.lock(), left, waits);
                woken.unwrap_or_else(PoisonError::into_inner).0
            }
            None => {
                self.changed.wait_while(self.lock(), waits).unwrap_or_else(PoisonError::into_inner)
            }
        }
    }
}

pub(super) fn windows(count: u64) -> String {
    format!("{count} window{}", if count == 1 { "" } else { "s" })
}
