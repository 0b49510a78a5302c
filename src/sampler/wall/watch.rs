//! Keeps track of where each thread is, and books its time there.
//!
//! The time since the look before goes to what a look finds, so a thread's total is the time that
//! it was watched, however late the looks come.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::look::{Code, Looker};
use crate::diagnostics::Notices;
use crate::image::RuntimeAddress;
use crate::os::clock::CpuClock;
use crate::os::task::{self, ThreadId};
use crate::sampler::Settings;
use crate::stacks::{Chain, Gap, ImageSet, Place, Tally, ThreadActivity};

/// Reading a thread's clock or listing it costs about a microsecond. Idle threads are asked, and
/// all are listed, no more often than once in this time for each thread.
const SPACING_PER_THREAD: Duration = Duration::from_micros(500);
/// A name costs as much as a look, and is mostly set as a thread starts. So it is read at a
/// thread's first looks, then once in this many, and when the thread has come to rest.
const LOOKS_PER_NAME: u32 = 16;

pub(super) struct Watch {
    settings: Settings,
    notices: Arc<Notices>,
    code: Code,
    threads: HashMap<ThreadId, Thread>,
    /// The thread that looks, which would only ever see itself looking.
    left_out: Option<ThreadId>,
    /// When no thread was last missing from `threads`.
    complete_at: Instant,
    tally: Tally,
}

struct Thread {
    /// Where the last look found it.
    seen: Option<(Chain, Place)>,
    clock: Duration,
    looks: u32,
    /// Whether it has moved since its name was read.
    may_be_renamed: bool,
    /// Its time is in the tally up to here.
    booked_to: Instant,
    /// From there to here it goes to `seen`.
    checked_at: Instant,
    moved_at: Instant,
    /// Its stack may come out better with the tables that have come since.
    is_stale: bool,
}

impl Watch {
    pub(super) fn new(
        settings: Settings,
        code: Code,
        began: Instant,
        notices: Arc<Notices>,
    ) -> Self {
        let (threads, left_out, tally) = Default::default();
        Self { settings, notices, code, threads, left_out, complete_at: began, tally }
    }

    pub(super) fn leave_out(&mut self, thread: ThreadId) {
        self.left_out = Some(thread);
        self.threads.remove(&thread);
    }

    pub(super) fn follow(&mut self, code: Code) {
        if self.code.images != code.images {
            let before = mem::replace(&mut self.code, code).images;
            let after = &self.code.images;
            let has_changed_hands = |&frame: &RuntimeAddress| {
                let image = |images: &ImageSet| images.image_at(frame).map(|image| image.id);
                image(&before) != image(after)
            };
            for thread in self.threads.values_mut() {
                thread.is_stale |= thread.seen.as_ref().is_some_and(|(chain, _)| {
                    chain.gap == Some(Gap::UnwindFailed)
                        || chain.frames.iter().any(has_changed_hands)
                });
            }
        }
    }

    /// Checks on every thread that is due.
    pub(super) fn round(&mut self) {
        let now = Instant::now();
        let spacing = SPACING_PER_THREAD * self.threads.len() as u32;
        let Self { settings, notices, code, threads, tally, .. } = self;
        let looker = Looker::new(code, settings.max_stack, notices);
        let mut check = |id, thread: &mut Thread| {
            let lives = thread.check(id, now, &looker, settings, tally).is_some();
            if !lives {
                thread.book(tally);
            }
            lives
        };
        threads.retain(|&id, thread| !thread.is_due(now, spacing) || check(id, thread));

        if task::count() == Some(threads.len() + usize::from(self.left_out.is_some())) {
            self.complete_at = now;
        } else if now >= self.complete_at + spacing
            && let Ok(listed) = task::list()
        {
            // A new thread gains about as much before its start as it will lose before its end.
            let since = mem::replace(&mut self.complete_at, now);
            for id in listed {
                if Some(id) != self.left_out && !threads.contains_key(&id) {
                    let mut thread = Thread::new(since);
                    if check(id, &mut thread) {
                        threads.insert(id, thread);
                    }
                }
            }
        }
    }

    /// Hands over the time up to this moment. Since its last look, a thread counts as it was then.
    pub(super) fn settle(&mut self) -> Tally {
        if self.threads.is_empty() {
            self.round();
        }
        let now = Instant::now();
        for thread in self.threads.values_mut() {
            thread.checked_at = now;
            thread.book(&mut self.tally);
        }
        mem::take(&mut self.tally)
    }

    pub(super) fn is_full(&self) -> bool {
        self.tally.is_full()
    }
}

impl Thread {
    fn new(since: Instant) -> Self {
        Self {
            seen: None,
            clock: Duration::ZERO,
            looks: 0,
            may_be_renamed: false,
            booked_to: since,
            checked_at: since,
            moved_at: since,
            is_stale: false,
        }
    }

    fn sleeps(&self) -> bool {
        let activity = self.seen.as_ref().and_then(|(_, place)| place.activity);
        activity == Some(ThreadActivity::Sleeping)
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
        settings: &Settings,
        tally: &mut Tally,
    ) -> Option<()> {
        let clock = CpuClock::of_thread(id).read()?;
        let has_moved = clock != self.clock || !self.sleeps();
        if has_moved || self.is_stale {
            let sight = looker.look(id, clock)?;
            self.may_be_renamed = self.looks > 2 && !self.looks.is_multiple_of(LOOKS_PER_NAME);
            let thread_name = match &self.seen {
                Some((_, place)) if self.may_be_renamed => place.thread_name,
                seen => id.name().or_else(|| seen.as_ref()?.1.thread_name),
            };
            let place = Place {
                thread_name,
                thread: settings.separate_threads.then_some(id),
                activity: sight.activity,
                labels: sight.labels,
                ..Place::default()
            };
            if has_moved {
                self.book(tally);
            }
            self.seen = Some((sight.chain, place));
            (self.clock, self.moved_at, self.is_stale) = (clock, now, false);
            self.looks = self.looks.wrapping_add(1);
        } else if mem::take(&mut self.may_be_renamed)
            && let Some((_, place)) = &mut self.seen
        {
            place.thread_name = id.name().or(place.thread_name);
        }
        self.checked_at = now;
        Some(())
    }

    fn book(&mut self, tally: &mut Tally) {
        if let Some((chain, place)) = &self.seen {
            let since = mem::replace(&mut self.booked_to, self.checked_at);
            tally.add(chain.clone(), place.clone(), self.checked_at - since);
        }
    }
}
