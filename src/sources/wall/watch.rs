//! Keeps track of where each thread is, and books its time there.
//!
//! The time since the look before goes to what a look finds, so a thread's total is the time that
//! it was watched, however late the looks come.

use std::mem;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::look::Looker;
use crate::capture::{LoadedCode, StackOptions};
use crate::diagnostics::Notices;
use crate::os::clock::CpuClock;
use crate::os::monitor::lock;
use crate::os::pace;
use crate::os::task::{self, ThreadId, ThreadName};
use crate::profile::Marker;
use crate::tally::{RunState, Site, Stack, Tally};
use crate::unwind::Tables;

/// Reading a thread's clock or listing it costs about a microsecond. Idle threads are asked, and
/// all are listed, no more often than once in this time for each thread.
const SPACING_PER_THREAD: Duration = Duration::from_micros(500);

/// Each thread's time so far, and where it is being spent.
#[derive(Default)]
pub(super) struct Bookings {
    /// Where each thread was last seen, and up to when its time is in the tally.
    threads: HashMap<ThreadId, (Site, Instant)>,
    pub tally: Tally,
}

impl Bookings {
    /// Hands over the time up to `now`. Since its last look, a thread counts as it was then.
    pub(super) fn take(&mut self, now: Instant) -> Tally {
        for (site, booked_to) in self.threads.values_mut() {
            self.tally
                .add(site.clone(), now.saturating_duration_since(mem::replace(booked_to, now)));
        }
        mem::take(&mut self.tally)
    }

    /// Books a thread where it was up to `left`, and from then on at `site`, if it lives.
    fn move_thread(&mut self, id: ThreadId, left: Instant, site: Option<Site>) {
        let mut since = left;
        if let Some((before, booked_to)) = self.threads.remove(&id) {
            self.tally.add(before, left.saturating_duration_since(booked_to));
            since = since.max(booked_to);
        }
        self.threads.extend(site.map(|site| (id, (site, since))));
    }
}

pub(super) struct Watch {
    options: StackOptions,
    notices: Arc<Notices>,
    /// Those of the last round.
    tables: Option<Arc<Tables>>,
    threads: HashMap<ThreadId, Thread>,
    /// The thread that looks, which would only ever see itself looking.
    left_out: Option<ThreadId>,
    /// When no thread was last missing from `threads`.
    complete_at: Instant,
}

struct Thread {
    /// Where the last look found it asleep.
    asleep_in: Option<Stack>,
    name: Option<ThreadName>,
    clock: Duration,
    /// Where the last look found it holds up to here.
    checked_at: Instant,
    moved_at: Instant,
    /// Its stack may come out better with the tables that have come since.
    is_stale: bool,
}

impl Watch {
    pub(super) fn new(options: StackOptions, notices: Arc<Notices>) -> Self {
        let (tables, threads, left_out) = Default::default();
        Self { options, notices, tables, threads, left_out, complete_at: Instant::now() }
    }

    pub(super) fn leave_out(&mut self, thread: ThreadId) {
        self.left_out = Some(thread);
    }

    /// Checks on every thread that is due.
    pub(super) fn round(&mut self, code: &LoadedCode, bookings: &Mutex<Bookings>) {
        self.follow(code);
        let now = Instant::now();
        let spacing = SPACING_PER_THREAD * self.threads.len() as u32;
        let Self { options, notices, threads, left_out, complete_at, .. } = self;
        let looker = Looker::new(code, options.max_stack, notices);
        let check = |id, thread: &mut Thread| {
            pace::step();
            let lives = thread.check(id, now, &looker, options, bookings).is_some();
            if !lives {
                lock(bookings).move_thread(id, thread.checked_at, None);
            }
            lives
        };
        threads.retain(|&id, thread| !thread.is_due(now, spacing) || check(id, thread));

        if task::count() == Some(threads.len() + usize::from(left_out.is_some())) {
            *complete_at = now;
        } else if now >= *complete_at + spacing {
            // A new thread gains about as much before its start as it will lose before its end.
            let since = mem::replace(complete_at, now);
            let listed: Vec<_> = task::list()
                .map(|ids| ids.inspect(|_| pace::step()).collect())
                .unwrap_or_else(|error| {
                    notices.warn(format!(
                        "wall-clock profiles lack threads, which cannot be listed: {error}"
                    ));
                    Vec::new()
                });
            for id in listed {
                if Some(id) != *left_out && !threads.contains_key(&id) {
                    let mut thread = Thread::new(since);
                    if check(id, &mut thread) {
                        threads.insert(id, thread);
                    }
                }
            }
        }
    }

    fn follow(&mut self, code: &LoadedCode) {
        if self.tables.replace(code.tables.clone()).is_some_and(|it| Arc::ptr_eq(&it, &code.tables))
        {
            return;
        }
        for thread in self.threads.values_mut() {
            thread.is_stale |= thread.asleep_in.as_ref().is_some_and(|stack| {
                let has_changed_hands = |&frame| {
                    let [then, now] = [stack.image_at(frame), code.images.image_at(frame)];
                    then.map(|image| image.id) != now.map(|image| image.id)
                };
                stack.marker() == Some(Marker::UnwindFailed)
                    || stack.frames().iter().any(has_changed_hands)
            });
        }
    }
}

impl Thread {
    fn new(since: Instant) -> Self {
        let clock = Duration::ZERO;
        Self {
            asleep_in: None,
            name: None,
            clock,
            checked_at: since,
            moved_at: since,
            is_stale: false,
        }
    }

    /// The longer it has been still, the longer it may be left, up to `spacing`.
    fn is_due(&self, now: Instant, spacing: Duration) -> bool {
        let still = self.checked_at.saturating_duration_since(self.moved_at);
        now >= self.checked_at + spacing.min(still / 2)
    }

    /// `None` if it has ended.
    fn check(
        &mut self,
        id: ThreadId,
        now: Instant,
        looker: &Looker<'_>,
        options: &StackOptions,
        bookings: &Mutex<Bookings>,
    ) -> Option<()> {
        let clock = CpuClock::of_thread(id).read()?;
        let has_moved = clock != self.clock || self.asleep_in.is_none();
        if has_moved || self.is_stale {
            let thread = options.separate.threads.then_some(id);
            self.name = id.name().or(self.name);
            let site = Site { thread_name: self.name, thread, ..looker.look(id, clock)? };
            self.asleep_in = (site.state == Some(RunState::Sleeping)).then(|| site.stack.clone());
            // A better stack of the same sleep also takes the time that has not been booked yet.
            let left = if has_moved { self.checked_at } else { self.moved_at };
            lock(bookings).move_thread(id, left, Some(site));
            (self.clock, self.moved_at, self.is_stale) = (clock, now, false);
        }
        self.checked_at = now;
        Some(())
    }
}
