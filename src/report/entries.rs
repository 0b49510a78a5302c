//! Counting samples into a tree of entries, with a level for each sort key or one for all of them.
//! `hierarchy` and `comparison` then order the entries.

use foldhash::HashMap;

use super::classes::{Classes, Member};
use super::frames::{Dictionary, Frames, Name};
use super::keys::{Key, Layout, SampleKeys, UNKNOWN};
use crate::profile::Profile;

const SAMPLES_BETWEEN_PROGRESS: usize = 4096;
/// With a label set for each sample, as span ids make, nothing in the cache is used twice.
const MOST_CACHED_FRAMES: usize = 1 << 20;

/// `part` as a percentage of `whole`, and 0 of nothing.
pub fn percent(part: i64, whole: i64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 * 100.0 / whole as f64 }
}

/// What an entry weighs in one class.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Weight {
    /// The samples whose leaf is the entry: its "self" value.
    pub own: i64,
    /// The samples with the entry anywhere in their stack, each counted once.
    pub total: i64,
}

impl Weight {
    /// The total with accumulation, and otherwise the entry's own.
    pub(crate) fn measure(self, children: bool) -> i64 {
        if children { self.total } else { self.own }
    }

    pub(super) fn add(&mut self, value: i64, is_leaf: bool) {
        self.total = self.total.saturating_add(value);
        if is_leaf {
            self.own = self.own.saturating_add(value);
        }
    }
}

/// A position in [`Entries::all`]. The first is the root, above the first level.
pub(super) type EntryId = usize;
pub(super) const ROOT: EntryId = 0;

#[derive(Default)]
pub(super) struct Entry {
    pub parent: EntryId,
    /// One for each column.
    pub weights: Vec<Weight>,
    /// One for each key of the entry's level.
    names: Vec<Name>,
    /// The last sample that added to its total, so that recursion counts once.
    last_sample: usize,
}

#[derive(Default)]
pub(super) struct Entries<'a> {
    pub all: Vec<Entry>,
    pub dictionary: Dictionary,
    /// One for each event of each side.
    pub profiles: Vec<(&'a Profile, Frames, SampleKeys<'a>)>,
    levels: Vec<Vec<Key>>,
    columns: usize,
    by_parent_and_names: HashMap<(EntryId, Vec<Name>), EntryId>,
    depends_on_labels: bool,
    depends_on_frames: bool,
    /// The entry of the last level for an event, a frame and, if any key depends on it, a label set.
    by_frame: HashMap<[usize; 3], EntryId>,
}

impl<'a> Entries<'a> {
    /// Counts every class of every side, each into a column of its own.
    pub fn count(
        sides: &[&Classes<'a>],
        layout: &Layout,
        mut progress: impl FnMut(usize, usize),
    ) -> Self {
        let keys_in_a_level = if layout.hierarchy { 1 } else { layout.sort.len().max(1) };
        let is_of_frame =
            |key| matches!(key, &(Key::Function | Key::Image | Key::File | Key::Line));
        let mut entries = Self {
            all: vec![Entry::default()],
            levels: layout.sort.chunks(keys_in_a_level).map(<[Key]>::to_vec).collect(),
            columns: sides.iter().map(|side| side.classes.len()).sum(),
            depends_on_labels: !layout.sort.iter().all(is_of_frame),
            depends_on_frames: layout.sort.iter().any(is_of_frame),
            ..Self::default()
        };
        let samples = sides.iter().map(|side| side.member_count()).sum();
        let (mut column, mut done) = (0, 0);
        for side in sides {
            let first_event = entries.profiles.len();
            for profile in side.events.iter().map(|event| event.profile) {
                let frames = Frames::new(profile, layout.names, &mut entries.dictionary);
                entries.profiles.push((profile, frames, SampleKeys::new(profile)));
            }
            for class in 0..side.classes.len() {
                for member in side.members(class) {
                    if done % SAMPLES_BETWEEN_PROGRESS == 0 {
                        progress(done, samples);
                    }
                    done += 1;
                    let event = first_event + member.event;
                    entries.add(Member { event, ..member }, column, done);
                }
                column += 1;
            }
        }
        progress(samples, samples);
        entries
    }

    /// `serial` tells this sample from all the others.
    fn add(&mut self, member: Member<'a>, column: usize, serial: usize) {
        for (depth, mut id) in self.of_frames(&member).into_iter().enumerate() {
            while id != ROOT && self.all[id].last_sample != serial {
                let entry = &mut self.all[id];
                entry.weights[column].add(member.value, depth == 0);
                (entry.last_sample, id) = (serial, entry.parent);
            }
        }
    }

    /// The entry of the last level for each frame of a sample, from the leaf.
    pub fn of_frames(&mut self, member: &Member<'a>) -> Vec<EntryId> {
        let label_set = if self.depends_on_labels { member.sample.label_set_id.index() } else { 0 };
        let frames = Vec::from_iter(self.profiles[member.event].1.of_stack(member.sample.stack));
        if self.depends_on_labels && self.by_frame.len() > MOST_CACHED_FRAMES {
            self.by_frame.clear();
        }
        let entry = |frame| {
            let key = [member.event, if self.depends_on_frames { frame } else { 0 }, label_set];
            self.by_frame.get(&key).copied().unwrap_or_else(|| {
                let entry = self.descend(member, frame);
                *self.by_frame.entry(key).or_insert(entry)
            })
        };
        frames.into_iter().map(entry).collect()
    }

    /// Finds or makes the entries for a frame of a sample, level by level.
    fn descend(&mut self, member: &Member<'a>, frame: usize) -> EntryId {
        let (profile, frames, keys) = &self.profiles[member.event];
        let frame = &frames.all[frame];
        self.levels.iter().fold(ROOT, |parent, level| {
            let name = |key: &Key| {
                if *key == Key::Function {
                    return frame.function;
                }
                let value =
                    key.of_frame(profile, frame).or_else(|| keys.value(member.sample.labels, key));
                self.dictionary.name(value.as_deref().unwrap_or(UNKNOWN))
            };
            let names: Vec<Name> = level.iter().map(name).collect();
            *self.by_parent_and_names.entry((parent, names.clone())).or_insert_with(|| {
                let weights = vec![Weight::default(); self.columns];
                self.all.push(Entry { parent, weights, names, last_sample: 0 });
                self.all.len() - 1
            })
        })
    }

    pub fn names(&self, entry: EntryId) -> impl Iterator<Item = &str> {
        self.all[entry].names.iter().map(|&name| self.dictionary.text(name))
    }
}
