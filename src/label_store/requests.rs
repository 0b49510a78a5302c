//! The requests that are under way, in a table of fixed size, and whether each is slow.
//!
//! A *request* is a future whose own labels include `route`, from its making to its end. A sample
//! carries its [`RequestId`], by which any thread can look up its [`Speed`]. An entry goes one of two ways:
//!
//! ```text
//! FREE -> OPEN -> FREE                    it ended in time, and its owner counted it
//! FREE -> OPEN -> [SLOW] -> ENDED -> FREE the overseer found it overdue, or it ended late
//! ```
//!
//! Only a compare-and-swap leaves `OPEN` for `FREE` or `SLOW`, so the owner and the [`Overseer`] agree.
//! Only the overseer frees a slow request's entry. So an id that the table has forgotten was not slow,
//! or ended long ago. Nothing here takes a lock or allocates on the host's threads.

#![cfg_attr(not(sampling), allow(dead_code))]

use std::collections::VecDeque;
use std::num::NonZeroU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::routes::RouteId;
#[cfg(sampling)]
use crate::os::clock::monotonic_nanos as now;

#[cfg(not(sampling))]
fn now() -> u64 {
    0
}

/// Only as many entries as were ever in use at once take memory.
pub(crate) const MOST_REQUESTS: u64 = 1 << 16;
/// So many slow requests stay known after their end, for the work that they have handed on.
const REMEMBERED: usize = 4096;

const FREE: u64 = 0;
const OPEN: u64 = 1;
const SLOW: u64 = 2;
const ENDED: u64 = 3;
const PHASES: u64 = 4;
/// In `booked_to`, once the overseer has seen the end.
const FOR_GOOD: u64 = u64::MAX;

static TABLE: [Entry; MOST_REQUESTS as usize] = [const { Entry::new() }; MOST_REQUESTS as usize];
/// How many entries have ever been used.
static USED: AtomicU64 = AtomicU64::new(0);
/// A stack of free entries: the top's place plus one, under a count of changes in the high half.
static FREE_LIST: AtomicU64 = AtomicU64::new(0);
/// For routes with none of their own, in nanoseconds. Zero while there is no overseer.
static THRESHOLD: AtomicU64 = AtomicU64::new(0);
/// Requests that found the table full.
static REFUSED: AtomicU64 = AtomicU64::new(0);

struct Entry {
    /// The id times [`PHASES`], plus the phase.
    state: AtomicU64,
    began: AtomicU64,
    /// When it becomes slow.
    deadline: AtomicU64,
    ended: AtomicU64,
    /// How far the overseer has reported its time.
    booked_to: AtomicU64,
    route: AtomicU32,
    next_free: AtomicU32,
}

impl Entry {
    const fn new() -> Self {
        Self {
            state: AtomicU64::new(0),
            began: AtomicU64::new(0),
            deadline: AtomicU64::new(0),
            ended: AtomicU64::new(0),
            booked_to: AtomicU64::new(0),
            route: AtomicU32::new(0),
            next_free: AtomicU32::new(0),
        }
    }

    fn route(&self) -> RouteId {
        RouteId(self.route.load(Relaxed))
    }
}

/// Its entry's place, plus [`MOST_REQUESTS`] for each use of that entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RequestId(pub(super) NonZeroU64);

impl RequestId {
    #[inline(always)]
    pub(super) fn from_word(word: u64) -> Option<Self> {
        NonZeroU64::new(word).map(Self)
    }

    fn place(self) -> u64 {
        self.0.get() % MOST_REQUESTS
    }

    fn entry(self) -> &'static Entry {
        &TABLE[self.place() as usize]
    }

    fn state(self, phase: u64) -> u64 {
        self.0.get() * PHASES + phase
    }

    fn phase(self) -> u64 {
        let state = self.entry().state.load(Acquire);
        if state / PHASES == self.0.get() { state % PHASES } else { FREE }
    }

    fn leave_open(self, phase: u64) -> bool {
        let state = &self.entry().state;
        state.compare_exchange(self.state(OPEN), self.state(phase), AcqRel, Relaxed).is_ok()
    }

    pub(super) fn is_under_way_on(self, route: RouteId) -> bool {
        matches!(self.phase(), OPEN | SLOW) && self.entry().route() == route
    }

    fn claim() -> Option<Self> {
        let top = |list: u64| TABLE.get((list as u32).checked_sub(1)? as usize);
        let pop = |list| Some(with_top(list, top(list)?.next_free.load(Relaxed)));
        let unused = |used| (used < MOST_REQUESTS).then_some(used + 1);
        let place = match FREE_LIST.fetch_update(AcqRel, Acquire, pop) {
            Ok(list) => u64::from(list as u32) - 1,
            Err(_) => USED.fetch_update(Relaxed, Relaxed, unused).ok()?,
        };
        let last = TABLE[place as usize].state.load(Relaxed) / PHASES;
        Self::from_word(last.max(place) + MOST_REQUESTS)
    }

    fn free(self) {
        self.entry().state.store(self.state(FREE), Relaxed);
        let _ = FREE_LIST.fetch_update(Release, Relaxed, |list| {
            self.entry().next_free.store(list as u32, Relaxed);
            Some(with_top(list, self.place() as u32 + 1))
        });
    }
}

fn with_top(list: u64, top: u32) -> u64 {
    ((list >> 32) + 1) << 32 | u64::from(top)
}

/// What is known of the request that a sample belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Speed {
    /// It ended in time, or there is none.
    #[default]
    Normal,
    Slow,
    Undecided(RequestId),
}

impl Speed {
    pub(super) fn of(request: Option<RequestId>) -> Self {
        request.map_or(Self::Normal, |id| Self::Undecided(id).by_now())
    }

    pub(crate) fn by_now(self) -> Self {
        let Self::Undecided(id) = self else { return self };
        match id.phase() {
            FREE => Self::Normal,
            OPEN => self,
            _ => Self::Slow,
        }
    }

    pub(crate) fn is_undecided(self) -> bool {
        matches!(self, Self::Undecided(_))
    }
}

/// The request lasts until this is dropped.
#[derive(Debug)]
pub(crate) struct OpenRequest(pub(super) RequestId);

impl OpenRequest {
    /// `None` if there is no overseer, or no room.
    pub(super) fn begin(route: RouteId) -> Option<Self> {
        let usual = NonZeroU64::new(THRESHOLD.load(Relaxed))?;
        let threshold = NonZeroU64::new(route.get()?.threshold.load(Relaxed)).unwrap_or(usual);
        let Some(id) = RequestId::claim() else {
            REFUSED.fetch_add(1, Relaxed);
            return None;
        };
        let (entry, began) = (id.entry(), now());
        entry.began.store(began, Relaxed);
        entry.booked_to.store(began, Relaxed);
        entry.deadline.store(began + threshold.get(), Relaxed);
        entry.route.store(route.0, Relaxed);
        entry.state.store(id.state(OPEN), Release);
        Some(Self(id))
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        let (id, entry, ended) = (self.0, self.0.entry(), now());
        if ended <= entry.deadline.load(Relaxed) && id.leave_open(FREE) {
            let nanos = ended.saturating_sub(entry.began.load(Relaxed));
            entry.route().get().into_iter().for_each(|route| route.count(nanos));
            id.free();
        } else {
            entry.ended.store(ended, Relaxed);
            entry.state.store(id.state(ENDED), Release);
        }
    }
}

/// A slow request, as the overseer finds it. Times are in nanoseconds.
pub(crate) struct SlowRequest {
    pub route: RouteId,
    pub threshold: u64,
    pub length: u64,
    /// The part of that which has not been reported before.
    pub added: u64,
    pub has_ended: bool,
}

/// Requests are timed while there is one. A process has one at most.
pub(crate) struct Overseer {
    began: u64,
    /// Oldest first.
    remembered: VecDeque<RequestId>,
}

impl Overseer {
    pub(crate) fn new(threshold: NonZeroU64) -> Self {
        // What an earlier one left, perhaps in the parent of this process.
        if Self::has_met_any() {
            ids().filter(|id| id.phase() == ENDED).for_each(RequestId::free);
            for (_, route) in RouteId::all() {
                route.take();
                route.set_threshold(None);
            }
        }
        let began = now();
        REFUSED.store(0, Relaxed);
        THRESHOLD.store(threshold.get(), Relaxed);
        Self { began, remembered: VecDeque::new() }
    }

    /// Has no more requests timed. Safe in a forked child.
    pub(crate) fn stop() {
        THRESHOLD.store(0, Relaxed);
    }

    /// Whether the process has ever timed a request.
    pub(crate) fn has_met_any() -> bool {
        USED.load(Relaxed) > 0
    }

    /// Whether some have found the table full since the last call.
    pub(crate) fn has_refused_any(&mut self) -> bool {
        REFUSED.swap(0, Relaxed) > 0
    }

    /// Decides the requests that are overdue, and reports each slow one until it has ended.
    pub(crate) fn look(&mut self, mut report: impl FnMut(SlowRequest)) {
        let forgotten = self.remembered.len().saturating_sub(REMEMBERED);
        self.remembered.drain(..forgotten).for_each(RequestId::free);
        let now = now();
        for id in ids() {
            let (phase, entry) = (id.phase(), id.entry());
            let deadline = entry.deadline.load(Relaxed);
            let until = match phase {
                OPEN if now > deadline && id.leave_open(SLOW) => now,
                SLOW => now,
                ENDED if entry.booked_to.load(Relaxed) != FOR_GOOD => entry.ended.load(Relaxed),
                _ => continue,
            };
            let (began, has_ended) = (entry.began.load(Relaxed), phase == ENDED);
            let booked_to = entry.booked_to.swap(if has_ended { FOR_GOOD } else { now }, Relaxed);
            self.remembered.extend(has_ended.then_some(id));
            if began >= self.began {
                report(SlowRequest {
                    route: entry.route(),
                    threshold: deadline - began,
                    length: until.max(deadline) - began,
                    added: until.saturating_sub(booked_to),
                    has_ended,
                });
            }
        }
    }
}

impl Drop for Overseer {
    fn drop(&mut self) {
        Self::stop();
    }
}

/// The latest of each entry that has been used.
fn ids() -> impl Iterator<Item = RequestId> {
    let used = &TABLE[..USED.load(Relaxed) as usize];
    used.iter().filter_map(|entry| RequestId::from_word(entry.state.load(Relaxed) / PHASES))
}
