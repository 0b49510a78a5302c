//! Counting samples into a tree of entries, which the hierarchy and the comparison then order.

use foldhash::HashMap;

use super::classes::Member;
use super::frames::{Dictionary, Frames, Name};
use super::keys::{Facts, UNKNOWN};
use super::{Classes, Key, Layout};
use crate::profile::Profile;
use crate::profile::tables::{Index, Slices};

const SAMPLES_BETWEEN_PROGRESS: usize = 4096;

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
    pub fn measure(self, children: bool) -> i64 {
        if children { self.total } else { self.own }
    }

    pub(super) fn add(&mut self, value: i64, is_leaf: bool) {
        self.total = self.total.saturating_add(value);
        if is_leaf {
            self.own = self.own.saturating_add(value);
        }
    }
}

/// A position in [`Tally::entries`]. The first is the root, above the first level.
pub(super) type EntryId = usize;
pub(super) const ROOT: EntryId = 0;

pub(super) struct Entry {
    pub parent: EntryId,
    /// A row of [`Tally::name_lists`]: a name for each key of the entry's level.
    names: u32,
    /// The last sample that added to its total, so that recursion counts once.
    last_sample: usize,
}

/// What is known of one event's profile.
pub(super) struct Source<'a> {
    profile: &'a Profile,
    pub frames: Frames,
    facts: Facts<'a>,
    /// For each frame, the label set with which it was last seen, and the entry that this led to.
    recent: Vec<Option<(usize, EntryId)>>,
    /// The same for every pair seen so far, if any key depends on labels.
    known: HashMap<(usize, usize), EntryId>,
}

pub(super) struct Tally<'a> {
    pub dictionary: Dictionary,
    pub entries: Vec<Entry>,
    pub sources: Vec<Source<'a>>,
    levels: Vec<Vec<Key>>,
    depends_on_labels: bool,
    by_parent_and_names: HashMap<(EntryId, u32), EntryId>,
    name_lists: Slices<Name>,
    name_list_index: Index,
    columns: usize,
    /// A weight for each column, entry after entry.
    weights: Vec<Weight>,
}

impl<'a> Tally<'a> {
    /// Counts every class of every side, each into a column of its own.
    pub fn count(
        sides: &[&Classes<'a>],
        layout: &Layout,
        mut progress: impl FnMut(usize, usize),
    ) -> Self {
        let mut tally = Self::new(layout, sides.iter().map(|side| side.classes().len()).sum());
        let samples = sides.iter().map(|side| side.member_count()).sum();
        let (mut column, mut done) = (0, 0);
        for side in sides {
            let first_source = tally.sources.len();
            side.events.iter().for_each(|event| tally.add_source(event.profile, layout));
            for class in 0..side.classes().len() {
                for member in side.members(class) {
                    if done % SAMPLES_BETWEEN_PROGRESS == 0 {
                        progress(done, samples);
                    }
                    done += 1;
                    tally.add(
                        Member { event: first_source + member.event, ..member },
                        column,
                        done,
                    );
                }
                column += 1;
            }
        }
        progress(samples, samples);
        tally
    }

    fn new(layout: &Layout, columns: usize) -> Self {
        let keys = &layout.sort;
        let keys_in_a_level = if layout.hierarchy { 1 } else { keys.len().max(1) };
        let is_of_frame =
            |key: &Key| matches!(key, Key::Function | Key::Image | Key::File | Key::Line);
        Self {
            dictionary: Dictionary::default(),
            entries: vec![Entry { parent: ROOT, names: 0, last_sample: 0 }],
            sources: Vec::new(),
            levels: keys.chunks(keys_in_a_level).map(<[Key]>::to_vec).collect(),
            depends_on_labels: !keys.iter().all(is_of_frame),
            by_parent_and_names: HashMap::default(),
            name_lists: Slices::default(),
            name_list_index: Index::default(),
            columns,
            weights: vec![Weight::default(); columns],
        }
    }

    fn add_source(&mut self, profile: &'a Profile, layout: &Layout) {
        let frames = Frames::new(profile, layout.names, &mut self.dictionary);
        let recent = vec![None; frames.all.len()];
        let facts = Facts::new(profile);
        self.sources.push(Source { profile, frames, facts, recent, known: HashMap::default() });
    }

    /// `serial` tells this sample from all the others.
    fn add(&mut self, member: Member<'a>, column: usize, serial: usize) {
        let mut is_leaf = true;
        self.for_each_frame(&member, |tally, mut entry| {
            while entry != ROOT && tally.entries[entry].last_sample != serial {
                tally.entries[entry].last_sample = serial;
                tally.weights[entry * tally.columns + column].add(member.value, is_leaf);
                entry = tally.entries[entry].parent;
            }
            is_leaf = false;
        });
    }

    /// Visits the entry of the last level for each frame of a sample, from the leaf.
    pub fn for_each_frame(
        &mut self,
        member: &Member<'a>,
        mut visit: impl FnMut(&mut Self, EntryId),
    ) {
        let label_set = if self.depends_on_labels { member.sample.label_set_id.index() } else { 0 };
        let stack = member.sample.stack;
        for position in 0..stack.len().max(1) {
            for frame in self.sources[member.event].frames.at(stack.get(position)) {
                let entry = match self.sources[member.event].recent[frame] {
                    Some((seen_with, entry)) if seen_with == label_set => entry,
                    _ => self.recall(member, frame, label_set),
                };
                visit(self, entry);
            }
        }
    }

    fn recall(&mut self, member: &Member<'a>, frame: usize, label_set: usize) -> EntryId {
        let known = self.sources[member.event].known.get(&(frame, label_set)).copied();
        let entry = known.unwrap_or_else(|| self.descend(member, frame));
        let source = &mut self.sources[member.event];
        source.recent[frame] = Some((label_set, entry));
        if self.depends_on_labels && known.is_none() {
            source.known.insert((frame, label_set), entry);
        }
        entry
    }

    /// Finds or makes the entries for a frame of a sample, level by level.
    fn descend(&mut self, member: &Member<'a>, frame: usize) -> EntryId {
        let Source { profile, frames, facts, .. } = &self.sources[member.event];
        let frame = &frames.all[frame];
        let mut parent = ROOT;
        for level in &self.levels {
            let name = |key: &Key| {
                if *key == Key::Function {
                    return frame.function;
                }
                let value =
                    key.of_frame(profile, frame).or_else(|| facts.value(member.sample.labels, key));
                self.dictionary.name(value.as_deref().unwrap_or(UNKNOWN))
            };
            let names: Vec<Name> = level.iter().map(name).collect();
            let names = self.name_list_index.intern_slice(&mut self.name_lists, &names);
            parent = *self.by_parent_and_names.entry((parent, names)).or_insert_with(|| {
                self.entries.push(Entry { parent, names, last_sample: 0 });
                self.weights.resize(self.entries.len() * self.columns, Weight::default());
                self.entries.len() - 1
            });
        }
        parent
    }

    pub fn weights(&self, entry: EntryId) -> &[Weight] {
        &self.weights[entry * self.columns..][..self.columns]
    }

    pub fn names(&self, entry: EntryId) -> impl Iterator<Item = &str> {
        let names = self.name_lists.get(self.entries[entry].names as usize);
        names.iter().map(|&name| self.dictionary.text(name))
    }
}
