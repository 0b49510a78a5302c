//! Gives each distinct set an id, caps their number, and reclaims those that are out of use.
//!
//! 1. A set is in use while anything but the registry has its `Arc`.
//! 2. A sample holds only an id, which the worker looks up later. So the handler notes the round in
//!    which it saw the set, and the set stays until the worker has finished that round's samples.
//! 3. Sets are reclaimed when their shard needs room. An id is never given out twice, so a late
//!    look-up finds nothing, rather than another set.

use std::hash::BuildHasher;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use crossbeam::utils::CachePadded;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::pairs::{Draft, Pairs};

const SHARDS: usize = 16;
/// The most sets in a shard.
const ROOM: usize = 1024;
/// Further places in each, for the sets that stand in for those that found no room.
const RESERVE: usize = 64;
const PLACES: usize = SHARDS * (ROOM + RESERVE);
/// A shard is not swept before it has this many sets, so that a service's usual ones stay.
const FIRST_SWEEP: usize = 64;
/// The round in which a sample is taken, the next, in which it is sure to be counted, and a spare.
const ROUNDS_KEPT: u32 = 3;

const OVERFLOW: &str = "[overflow]";

/// Counts the worker's passes over the ring.
pub(super) static ROUND: AtomicU32 = AtomicU32::new(ROUNDS_KEPT);
/// For each place, the round in which its set was last sampled.
pub(super) static SAMPLED_IN: [AtomicU32; PLACES] = [const { AtomicU32::new(0) }; PLACES];

static REGISTRY: [CachePadded<Mutex<Shard>>; SHARDS] =
    [const { CachePadded::new(Mutex::new(Shard::new())) }; SHARDS];

/// A serial number from 1, above 16 bits that give the set's place. Zero is no set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct SetId(pub u64);

impl SetId {
    pub(super) const NONE: Self = Self(0);
    /// Stands in when even the reserve is full.
    const LAST_RESORT: Self = Self(u64::MAX);

    /// Safe in the signal handler.
    #[inline(always)]
    pub(super) fn place(self) -> usize {
        self.0 as u16 as usize
    }
}

pub(super) struct Set {
    pub id: SetId,
    pub pairs: Pairs,
    hash: u64,
}

/// The set of `outer` and `inner` together. If there is no room for it, the inner values give way.
pub(super) fn intern<'a, I: Iterator<Item = (&'a str, &'a str)>>(
    outer: Option<&'a Pairs>,
    inner: impl Fn() -> I,
) -> Option<Arc<Set>> {
    #[cfg(sampling)]
    super::fork::watch();
    let mut draft = Draft::default();
    draft.extend(outer.into_iter().flat_map(Pairs::iter));
    draft.extend(inner());
    if draft.as_slice().is_empty() {
        return None;
    }
    find_or_add(&draft, ROOM).or_else(|| {
        draft.extend(inner().map(|(key, _)| (key, OVERFLOW)));
        find_or_add(&draft, ROOM + RESERVE).or_else(|| Some(Arc::new(last_resort())))
    })
}

/// The pairs of a set that was sampled. One that is gone shows as an overflow, not as no labels.
#[cfg(sampling)]
pub(super) fn pairs_of(id: SetId) -> Option<Pairs> {
    let find = || {
        let shard = lock(id.place() % SHARDS);
        let set = shard.sets.get(id.place() / SHARDS)?.as_ref()?;
        (set.id == id).then(|| set.pairs.clone())
    };
    (id != SetId::NONE).then(|| find().unwrap_or_else(|| last_resort().pairs))
}

/// An array, since a forked child must not call the allocator to let go of them.
#[cfg(any(sampling, test))]
pub(super) type AllLocks = [MutexGuard<'static, Shard>; SHARDS];

#[cfg(any(sampling, test))]
pub(super) fn lock_all() -> AllLocks {
    std::array::from_fn(lock)
}

fn last_resort() -> Set {
    let mut draft = Draft::default();
    draft.extend([("labels", OVERFLOW)]);
    Set { id: SetId::LAST_RESORT, pairs: draft.finish(), hash: 0 }
}

fn lock(shard: usize) -> MutexGuard<'static, Shard> {
    REGISTRY[shard].lock().unwrap_or_else(PoisonError::into_inner)
}

/// Seeded at random, since values come from requests.
pub(super) static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

fn find_or_add(draft: &Draft<'_>, room: usize) -> Option<Arc<Set>> {
    let hash = HASHER.hash_one(draft.as_slice());
    // The table itself uses the lowest bits and the highest.
    let number = (hash >> 32) as usize % SHARDS;
    let mut shard = lock(number);
    shard.find(hash, draft).or_else(|| shard.add(number, hash, draft, room))
}

pub(super) struct Shard {
    sets: Vec<Option<Arc<Set>>>,
    /// Indexes into `sets`, by hash.
    taken: HashTable<u16>,
    free: Vec<u16>,
    /// New sets that may be asked for before the next sweep, which spreads its cost over them.
    until_sweep: usize,
    serial: u64,
}

impl Shard {
    const fn new() -> Self {
        Self {
            sets: Vec::new(),
            taken: HashTable::new(),
            free: Vec::new(),
            until_sweep: FIRST_SWEEP,
            serial: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.taken.len()
    }

    fn find(&self, hash: u64, draft: &Draft<'_>) -> Option<Arc<Set>> {
        let at = |&index: &u16| self.sets[usize::from(index)].as_ref();
        let is_it = |set: &Arc<Set>| set.pairs.iter().eq(draft.as_slice().iter().copied());
        self.taken.find(hash, |index| at(index).is_some_and(is_it)).and_then(at).cloned()
    }

    fn add(
        &mut self,
        number: usize,
        hash: u64,
        draft: &Draft<'_>,
        room: usize,
    ) -> Option<Arc<Set>> {
        if self.until_sweep == 0 {
            self.sweep();
        }
        self.until_sweep -= 1;
        if self.len() >= room {
            return None;
        }
        let index = self.free.pop().unwrap_or_else(|| {
            self.sets.push(None);
            self.sets.len() as u16 - 1
        });
        self.serial += 1;
        let id = SetId(self.serial << 16 | (usize::from(index) * SHARDS + number) as u64);
        let set = Arc::new(Set { id, pairs: draft.finish(), hash });
        self.sets[usize::from(index)] = Some(set.clone());
        let hash_at = |&index: &u16| self.sets[usize::from(index)].as_ref().map_or(0, |s| s.hash);
        self.taken.insert_unique(hash, index, hash_at);
        Some(set)
    }

    fn sweep(&mut self) {
        let is_awaited = |set: &Set| {
            let sampled_in = SAMPLED_IN[set.id.place()].load(Relaxed);
            ROUND.load(Relaxed).wrapping_sub(sampled_in) < ROUNDS_KEPT
        };
        self.taken.retain(|&mut index| {
            let place = &mut self.sets[usize::from(index)];
            // `get_mut` acquires the last user's drop, and with it that thread's handler's note.
            let stays = place.as_mut().and_then(Arc::get_mut).is_none_or(|set| is_awaited(set));
            if !stays {
                *place = None;
                self.free.push(index);
            }
            stays
        });
        // Soon enough that sets which are out of use do not fill the shard.
        self.until_sweep = self.len().min(ROOM.saturating_sub(self.len())).max(FIRST_SWEEP);
    }
}
