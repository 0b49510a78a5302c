//! The loop of a sink's thread.

use std::any::Any;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Waker;
use std::time::{Duration, Instant};

use super::backlog::Backlog;
use super::destination::{Destination, Plan};
use super::mailbox::{Mail, Mailbox, Orders, Ticket, windows};
use super::pace::Pace;
use crate::diagnostics;
use crate::export::SinkError;
use crate::export::folder::Spool;
use crate::export::sink::Retry;

/// Attempts for a snapshot that may itself be what the sink cannot take.
const FEW_ATTEMPTS: u32 = 10;

pub(super) fn run(mailbox: &Mailbox, mut destination: Box<dyn Destination>, plan: Plan) {
    // The sink and the files go away inside, so that nothing is left once the end is announced.
    let outcome = catch_unwind(AssertUnwindSafe(move || {
        Courier::new(mailbox, plan).serve(&mut *destination);
    }));
    mailbox.post(|mail| {
        mail.has_ended = true;
        if let Err(panic) = &outcome {
            mail.status.last_error = Some(describe_panic(&**panic));
        }
    });
}

struct Courier<'a> {
    mailbox: &'a Mailbox,
    name: String,
    backlog: Backlog,
    pace: Pace,
    /// As last read from the mail.
    orders: Orders,
    answered: Ticket,
    /// Failures of the current snapshot that count against [`FEW_ATTEMPTS`].
    strikes: u32,
    outage_warning: Warning,
    loss_warning: Warning,
    disk_has_failed: bool,
}

impl<'a> Courier<'a> {
    fn new(mailbox: &'a Mailbox, plan: Plan) -> Self {
        let pace = Pace::new(plan.window, plan.spool.is_some());
        let spool = plan.spool.map(|(folder, collector)| Spool::open(folder, collector));
        Self {
            mailbox,
            name: plan.name,
            backlog: Backlog::new(spool, plan.memory_bytes),
            pace,
            orders: Orders::default(),
            answered: Ticket::default(),
            strikes: 0,
            outage_warning: Warning::default(),
            loss_warning: Warning::default(),
            disk_has_failed: false,
        }
    }

    fn serve(&mut self, destination: &mut dyn Destination) {
        self.pace.woken();
        while self.read_mail(None).is_continue() {
            let due = self.next_attempt();
            if due.is_some_and(|due| due <= Instant::now()) {
                self.attempt(destination);
            } else {
                let has_news = |mail: &Mail| !mail.inbox.is_empty() || mail.orders != self.orders;
                drop(self.mailbox.wait(due, has_news));
            }
        }
    }

    /// Takes in new snapshots and carries out orders. Breaks when told to stop.
    fn read_mail(&mut self, waker: Option<&Waker>) -> ControlFlow<()> {
        let (arrivals, orders) = {
            let mut mail = self.mailbox.lock();
            mail.waker = waker.cloned();
            mail.in_memory += mail.inbox.len() as u64;
            mail.inbox_bytes = 0;
            (std::mem::take(&mut mail.inbox), mail.orders)
        };
        if orders.hurry > self.orders.hurry {
            self.pace.flush_began();
        }
        self.orders = orders;
        let has_arrivals = !arrivals.is_empty();
        if has_arrivals {
            if self.backlog.is_empty() {
                self.pace.woken();
            }
            self.backlog.add(arrivals);
        }
        let must_save = orders.save > self.answered || orders.stop;
        // In an outage each window goes to disk at once, where it outlives even a `kill -9`.
        if must_save || has_arrivals && (self.pace.is_failing() || self.backlog.is_over_budget()) {
            self.save();
            self.backlog.compact();
        }
        // What could not be saved may still get through in the time that the flush has left.
        let is_saved = !self.backlog.is_empty() && self.backlog.windows_in_memory() == 0;
        if must_save && is_saved {
            self.answered = self.answered.max(orders.save);
        }
        self.report(|_| ());
        if orders.stop { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// When to try next, if there is anything to try. Answers a flush that need wait no longer.
    fn next_attempt(&mut self) -> Option<Instant> {
        let Orders { hurry, hurry_until, .. } = self.orders;
        if self.backlog.is_empty() {
            self.answered = hurry;
            self.report(|mail| mail.emptied = hurry);
            return None;
        }
        if hurry > self.answered {
            if let Some(due) = hurry_until.and_then(|until| self.pace.due_in_a_hurry(until)) {
                return Some(due);
            }
            self.save();
            self.answered = hurry;
            self.report(|_| ());
        }
        Some(self.pace.due())
    }

    fn attempt(&mut self, destination: &mut dyn Destination) {
        let snapshot = match self.backlog.current() {
            Ok(Some(snapshot)) => snapshot,
            Ok(None) => return,
            Err(error) => {
                self.pace.failed(None);
                return self.report(|mail| mail.status.last_error = Some(error.to_string()));
            }
        };
        let attempt = || destination.attempt(&snapshot, &mut |waker| self.read_mail(Some(waker)));
        let outcome = catch_unwind(AssertUnwindSafe(attempt))
            .unwrap_or_else(|panic| Err(SinkError::permanent(describe_panic(&*panic))));
        let Err(error) = outcome else {
            self.move_on();
            self.pace.succeeded();
            self.disk_has_failed = false;
            return self.report(|mail| {
                mail.status.deliveries += snapshot.windows();
                mail.latest_was_given_up = false;
            });
        };
        if self.orders.stop {
            return;
        }
        self.report(|mail| {
            mail.status.failures += 1;
            mail.status.last_error = Some(error.to_string());
        });
        self.strikes += u32::from(error.retry == Retry::AFewTimes);
        if !error.is_temporary() || self.strikes >= FEW_ATTEMPTS {
            self.move_on();
            self.give_up(snapshot.windows(), &error.to_string());
            self.report(|mail| mail.latest_was_given_up = true);
            if error.retry == Retry::Never && error.retry_after.is_none() {
                return self.pace.succeeded();
            }
        } else if !self.pace.is_failing() && self.outage_warning.is_due() {
            diagnostics::warn(format_args!("{}: {error}; will keep trying", self.name));
        }
        self.pace.failed(error.retry_after);
        self.save();
    }

    fn move_on(&mut self) {
        self.backlog.finish_current();
        self.strikes = 0;
    }

    fn save(&mut self) {
        if let Err(error) = self.backlog.save()
            && !std::mem::replace(&mut self.disk_has_failed, true)
        {
            diagnostics::warn(format_args!("{}: windows wait in memory only: {error}", self.name));
        }
    }

    fn give_up(&mut self, count: u64, reason: &str) {
        let is_telling = self.loss_warning.is_due();
        let mut mail = self.mailbox.lock();
        if mail.closed {
            return;
        }
        mail.status.given_up += count;
        mail.status.last_error = Some(reason.to_owned());
        if is_telling {
            let untold = windows(mail.status.given_up - mail.given_up_and_told);
            mail.given_up_and_told = mail.status.given_up;
            drop(mail);
            diagnostics::warn(format_args!("{}: {untold} given up: {reason}", self.name));
        }
    }

    /// Writes back how things stand, along with `change`.
    fn report(&mut self, change: impl FnOnce(&mut Mail)) {
        for (count, reason) in self.backlog.take_losses() {
            self.give_up(count, &reason);
        }
        let held = (self.backlog.windows_in_memory(), self.backlog.windows_on_disk());
        let mut mail = self.mailbox.lock();
        if !mail.closed {
            (mail.in_memory, mail.on_disk) = held;
            change(&mut mail);
        }
        if std::mem::replace(&mut mail.answered, self.answered) != self.answered {
            self.mailbox.changed.notify_all();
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
