//! The values that the label `route` has had, each with the sums of its requests that were not slow.
//!
//! A route is added when a set is first interned, under the registry's lock, so a fork never finds one
//! half made. None is ever removed.

#![cfg_attr(not(sampling), allow(dead_code))]

use std::hash::BuildHasher;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam::utils::CachePadded;
use foldhash::fast::FixedState;

const PLACES: usize = 1024;
/// A new route tries this many places, so the table takes about 800.
const TRIES: usize = 24;

/// Requests are counted in this many classes of length. Each reaches twice as far as the one before.
pub(crate) const CLASSES: usize = 16;
/// Where the first ends, in nanoseconds. The last has no end.
pub(crate) const FIRST_CLASS: u64 = 12_500_000;

static ROUTES: [OnceLock<Box<CachePadded<Route>>>; PLACES] = [const { OnceLock::new() }; PLACES];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RouteId(pub(super) u32);

#[derive(Default)]
pub(crate) struct Route {
    pub name: Box<str>,
    /// The nanoseconds from which its requests are slow, or zero if it has no threshold of its own.
    pub(super) threshold: AtomicU64,
    counts: [AtomicU64; CLASSES],
    nanos: AtomicU64,
}

impl RouteId {
    /// Routes that find no place share the first, as `[other]`.
    pub(super) fn of(name: &str) -> Self {
        let holds = |place: usize, name: &str| {
            let new =
                || Box::new(CachePadded::new(Route { name: name.into(), ..Route::default() }));
            *ROUTES[place].get_or_init(new).name == *name
        };
        let first = FixedState::default().hash_one(name) as usize % PLACES;
        let mut places = (first..first + TRIES).map(|place| 1 + place % (PLACES - 1));
        let own = places.find(|&place| holds(place, name));
        Self(own.or_else(|| holds(0, "[other]").then_some(0)).unwrap_or(0) as u32)
    }

    pub(crate) fn get(self) -> Option<&'static Route> {
        ROUTES.get(self.0 as usize)?.get().map(|route| &***route)
    }

    pub(crate) fn all() -> impl Iterator<Item = (Self, &'static Route)> {
        (0..PLACES as u32).map(Self).filter_map(|id| Some((id, id.get()?)))
    }
}

pub(crate) fn class_of(nanos: u64) -> usize {
    (nanos.div_ceil(FIRST_CLASS).next_power_of_two().ilog2() as usize).min(CLASSES - 1)
}

impl Route {
    pub(crate) fn set_threshold(&self, nanos: Option<u64>) {
        self.threshold.store(nanos.unwrap_or(0), Relaxed);
    }

    pub(super) fn count(&self, nanos: u64) {
        self.counts[class_of(nanos)].fetch_add(1, Relaxed);
        self.nanos.fetch_add(nanos, Relaxed);
    }

    /// The requests since the last call by class, and their nanoseconds.
    pub(crate) fn take(&self) -> ([u64; CLASSES], u64) {
        let take = |sum: &AtomicU64| if sum.load(Relaxed) == 0 { 0 } else { sum.swap(0, Relaxed) };
        let counts = self.counts.each_ref().map(take);
        (counts, if counts == [0; CLASSES] { 0 } else { take(&self.nanos) })
    }
}
