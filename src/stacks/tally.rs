//! Time or memory by stack and thread, before anything has a name.

use std::hash::{Hash, Hasher};
use std::ops::AddAssign;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use crate::image::{LoadedImage, RuntimeAddress};
use crate::label_store::SampleLabels;
use crate::os::task::{ThreadId, ThreadName};
use crate::ring::Generation;

/// About 25,000 distinct stacks of 40 frames. Beyond it, the window closes early.
const MOST_BYTES: usize = 8 << 20;

/// Why a stack is incomplete or missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Gap {
    Truncated,
    UnwindFailed,
    Lost,
    Unsampled,
    /// None is taken of the agent's own allocations.
    Profiler,
}

/// The images that were loaded at one time, the executable first.
#[derive(Clone, Debug, Default)]
pub(crate) struct ImageSet {
    pub generation: Generation,
    pub images: Arc<[Arc<LoadedImage>]>,
}

impl ImageSet {
    pub(crate) fn image_at(&self, address: RuntimeAddress) -> Option<&Arc<LoadedImage>> {
        self.images.iter().find(|image| image.has_code_at(address))
    }
}

impl PartialEq for ImageSet {
    fn eq(&self, other: &Self) -> bool {
        self.generation == other.generation
    }
}

impl Eq for ImageSet {}

impl Hash for ImageSet {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.generation.hash(state);
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Chain {
    pub images: ImageSet,
    /// The leaf first.
    pub frames: Box<[RuntimeAddress]>,
    pub gap: Option<Gap>,
}

impl Chain {
    pub(crate) fn empty(gap: Gap) -> Self {
        Self { images: ImageSet::default(), frames: Box::default(), gap: Some(gap) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ThreadActivity {
    /// On a CPU, or waiting for one.
    Running,
    Sleeping,
}

/// What is known, and wanted, of where a sample was taken.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub thread_name: Option<ThreadName>,
    pub thread: Option<ThreadId>,
    pub cpu: Option<u32>,
    pub labels: SampleLabels,
    /// Only in wall-clock time.
    pub activity: Option<ThreadActivity>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Tally<V = Duration> {
    entries: HashMap<(Chain, Place), V>,
    bytes: usize,
    /// What was loaded at the end.
    pub loaded: ImageSet,
}

impl<V: AddAssign + Copy + Default + PartialEq> Tally<V> {
    pub(crate) fn add(&mut self, chain: Chain, place: Place, value: V) {
        if value == V::default() {
            return;
        }
        let bytes =
            size_of::<(Chain, Place, V)>() + size_of_val(&*chain.frames) + place.labels.bytes();
        *self.entries.entry((chain, place)).or_insert_with(|| {
            self.bytes += bytes;
            V::default()
        }) += value;
    }

    /// Adds a tally of the time that came after this one's.
    pub(crate) fn extend(&mut self, later: Self) {
        if self.entries.is_empty() {
            *self = later;
            return;
        }
        self.loaded = later.loaded.clone();
        later.into_entries().for_each(|((chain, place), value)| self.add(chain, place, value));
    }

    /// Leaves an empty tally with room for as much, since growing would hash every stack again.
    pub(crate) fn take(&mut self) -> Self {
        let entries = HashMap::with_capacity_and_hasher(self.entries.len(), Default::default());
        std::mem::replace(self, Self { entries, ..Self::default() })
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&Chain, &Place, V)> {
        self.entries.iter().map(|((chain, place), &value)| (chain, place, value))
    }

    pub(crate) fn into_entries(self) -> impl Iterator<Item = ((Chain, Place), V)> {
        self.entries.into_iter()
    }

    pub(crate) fn contains(&self, site: &(Chain, Place)) -> bool {
        self.entries.contains_key(site)
    }

    pub(crate) fn is_full(&self) -> bool {
        self.bytes >= MOST_BYTES
    }
}

impl Tally {
    pub(crate) fn total(&self) -> Duration {
        self.entries.values().sum()
    }
}
