//! Interns sets, caps their number, and frees those that are out of use.
//!
//! A set is in use while anything but the registry has its `Arc`. A shard is swept by whoever adds to
//! it, every so many additions, so reclaiming needs no agent. `shown` says when freeing is safe.

use std::cell::Cell;
use std::hash::BuildHasher;
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use crossbeam::utils::CachePadded;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::pairs::{Draft, Pairs};
use super::routes::RouteId;
use super::shown::{self, Readers};

const SHARDS: usize = 16;
/// The most sets in a shard.
const ROOM: usize = 1024;
/// Further places in each, for the sets that stand in for those that found no room.
const RESERVE: usize = 64;
/// A shard is not swept before it has this many sets, so that a service's usual ones stay.
const FIRST_SWEEP: usize = 64;

const OVERFLOW: &str = "[overflow]";

pub(super) static READERS: CachePadded<Readers> = CachePadded::new(Readers(AtomicUsize::new(0)));

/// Seeded at random, since values come from requests.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

static REGISTRY: [CachePadded<Mutex<Shard>>; SHARDS] = [const {
    let shard = Shard { sets: HashTable::new(), unused: Vec::new(), until_sweep: FIRST_SWEEP };
    CachePadded::new(Mutex::new(shard))
}; SHARDS];

/// Only the registry makes one, so two that are in use are equal if their addresses are.
pub(super) struct Set {
    pub pairs: Pairs,
    /// If it has the key `route`, even with an empty value.
    pub route: Option<RouteId>,
    hash: u64,
}

/// The set of `outer` and `inner` together. If there is no room for it, the inner values give way.
pub(super) fn intern<'a, I: Iterator<Item = (&'a str, &'a str)>>(
    outer: Option<&'a Pairs>,
    inner: impl Fn() -> I,
) -> Option<Arc<Set>> {
    let mut draft = Draft::default();
    draft.extend(outer.into_iter().flat_map(Pairs::iter));
    draft.extend(inner());
    if draft.as_slice().is_empty() {
        return None;
    }
    find_or_add(&draft, ROOM)
        .or_else(|| {
            draft.extend(inner().map(|(key, _)| (key, OVERFLOW)));
            find_or_add(&draft, ROOM + RESERVE)
        })
        .or_else(|| {
            let mut last_resort = Draft::default();
            last_resort.extend([("labels", OVERFLOW)]);
            find_or_add(&last_resort, usize::MAX)
        })
}

thread_local! {
    /// The forking thread holds every lock, so that the child finds none held. They are in an array,
    /// since the child must not call the allocator to let go of them.
    static LOCKS: Cell<ManuallyDrop<Option<[MutexGuard<'static, Shard>; SHARDS]>>> =
        const { Cell::new(ManuallyDrop::new(None)) };
}

pub(super) extern "C" fn before_fork() {
    LazyLock::force(&HASHER);
    LOCKS.set(ManuallyDrop::new(Some(std::array::from_fn(lock))));
}

pub(super) extern "C" fn after_fork() {
    drop(ManuallyDrop::into_inner(LOCKS.take()));
}

#[cfg(test)]
pub(super) fn len() -> usize {
    (0..SHARDS).map(|shard| lock(shard).len()).sum()
}

fn lock(shard: usize) -> MutexGuard<'static, Shard> {
    REGISTRY[shard].lock().unwrap_or_else(PoisonError::into_inner)
}

fn find_or_add(draft: &Draft<'_>, room: usize) -> Option<Arc<Set>> {
    let hash = HASHER.hash_one(draft.as_slice());
    // The table itself uses the lowest bits and the highest.
    let mut shard = lock((hash >> 32) as usize % SHARDS);
    let is_it = |set: &Arc<Set>| set.pairs.iter().eq(draft.as_slice().iter().copied());
    if let Some(set) = shard.sets.find(hash, is_it) {
        return Some(set.clone());
    }
    if shard.until_sweep == 0 {
        shard.sweep();
    }
    shard.until_sweep -= 1;
    (shard.len() < room).then(|| {
        let route = draft.as_slice().iter().find(|(key, _)| *key == "route");
        let route = route.map(|(_, name)| RouteId::of(name));
        let set = Arc::new(Set { pairs: draft.finish(), route, hash });
        shard.sets.insert_unique(hash, set, |set| set.hash).get().clone()
    })
}

struct Shard {
    sets: HashTable<Arc<Set>>,
    /// Out of use, but a reader was at work at the last sweep.
    unused: Vec<Arc<Set>>,
    /// New sets that may be asked for before the next sweep, which spreads its cost over them.
    until_sweep: usize,
}

impl Shard {
    fn len(&self) -> usize {
        self.sets.len() + self.unused.len()
    }

    fn sweep(&mut self) {
        self.unused.extend(self.sets.extract_if(|set| shown::is_unused(set)));
        if READERS.are_none() {
            self.unused.clear();
        }
        // Soon enough that sets which are out of use do not fill the shard.
        self.until_sweep = self.sets.len().min(ROOM.saturating_sub(self.len())).max(FIRST_SWEEP);
    }
}
