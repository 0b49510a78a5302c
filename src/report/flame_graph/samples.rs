//! A section's profiles as one call tree, with samples on its nodes.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::recording::{Recording, SLICE_LABEL, Section, UNNAMED_LABEL};
use crate::profile::tables::Index;
use crate::profile::{LabelValue, Marker, Profile, Sample};
use crate::report::coverage::has_named_leaf;
use crate::report::frames::{Dictionary, Frames, Name, Names};
use crate::report::runtime_frames::is_runtime_frame;

/// The most nodes that one profile may add, which bounds the memory. No page has room for more.
const MOST_NODES: usize = 2_000_000;

/// A function at one line, and what the script needs to know in order to hide frames.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Frame {
    pub name: Name,
    pub file: Name,
    pub line: i64,
    pub is_runtime: bool,
    pub is_mine: bool,
    pub is_marker: bool,
    pub has_function: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Node {
    pub parent: u32,
    pub frame: u32,
}

/// The root of every tree. Its frame means nothing.
pub const ROOT: Node = Node { parent: u32::MAX, frame: 0 };

/// What sets samples apart, beside their stack and their slice.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Group {
    pub labels: Vec<u32>,
    pub marker: Option<Marker>,
    pub is_unnamed: bool,
    /// In a profile that is itself a difference, the two sides must not cancel out.
    pub is_negative: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Row {
    pub node: u32,
    pub group: u32,
    pub slice: u32,
}

/// Distinct items, each known by its position.
pub struct Table<T> {
    pub items: Vec<T>,
    index: Index,
}

impl<T: std::hash::Hash + Eq> Table<T> {
    pub fn of(items: impl IntoIterator<Item = T>) -> Self {
        let mut table = Self { items: Vec::new(), index: Index::default() };
        items.into_iter().for_each(|item| _ = table.id(item));
        table
    }

    pub fn id(&mut self, item: T) -> u32 {
        self.index.intern(&mut self.items, item)
    }

    fn find(&self, item: &T) -> Option<u32> {
        self.index.find(item, |row| self.items[row] == *item)
    }
}

/// The samples of one recording.
pub struct Rows {
    pub rows: Table<Row>,
    /// For each sample type, the value of each row.
    pub values: Vec<Vec<i64>>,
}

impl Rows {
    pub fn new(types: usize) -> Self {
        Self { rows: Table::of([]), values: vec![Vec::new(); types] }
    }

    pub fn add(&mut self, row: Row, values: impl Iterator<Item = i64>) {
        let row = self.rows.id(row) as usize;
        for (sums, value) in self.values.iter_mut().zip(values) {
            sums.resize(self.rows.items.len(), 0);
            sums[row] = sums[row].saturating_add(value);
        }
    }
}

pub struct Samples {
    pub dictionary: Dictionary,
    pub frames: Table<Frame>,
    /// Every parent comes before its children.
    pub nodes: Table<Node>,
    /// Each a key and a value.
    pub labels: Table<[Name; 2]>,
    pub groups: Table<Group>,
    /// The recording, and then any base.
    pub sides: Vec<Rows>,
    /// Some calls were left out, and are counted in a [`folded_frame`](Self::folded_frame).
    pub has_folded: bool,
}

impl Samples {
    pub fn of(section: &Section<'_>, names: Names) -> Self {
        let mut samples = Self {
            dictionary: Dictionary::default(),
            frames: Table::of([]),
            nodes: Table::of([ROOT]),
            labels: Table::of([]),
            groups: Table::of([]),
            sides: Vec::new(),
            has_folded: false,
        };
        for recording in [&section.current].into_iter().chain(&section.base) {
            let mut rows = Rows::new(section.current.profile.sample_types().len());
            let levels = recording.timeline.map(|timeline| &timeline.levels);
            for profile in [recording.profile].into_iter().chain(levels) {
                samples.add(profile, recording, section, names, &mut rows);
            }
            samples.sides.push(rows);
        }
        // No node is looked up again, and writing the page in a host's process needs the room.
        samples.nodes.index = Index::default();
        samples.nodes.items.shrink_to_fit();
        samples
    }

    fn add(
        &mut self,
        profile: &Profile,
        recording: &Recording<'_>,
        section: &Section<'_>,
        names: Names,
        rows: &mut Rows,
    ) {
        let frames = Frames::new(profile, names, &mut self.dictionary);
        let frame_ids = self.frame_ids(profile, &frames, &section.own_code.functions(profile));
        let slices: Option<HashMap<i64, u32>> = (recording.timeline)
            .map(|timeline| timeline.slices.iter().map(|slice| slice.label).zip(0..).collect());
        let mut node_of_stack = HashMap::default();
        // If the nodes run out, it is the light stacks that lose their calls.
        let mut order = Vec::from_iter(0..profile.samples().len() as u32);
        let weight = |sample: Sample<'_>| sample.values.iter().map(|it| it.unsigned_abs()).max();
        order.sort_by_key(|&index| Reverse(weight(profile.sample(index as usize))));
        let most_nodes = self.nodes.items.len() + MOST_NODES;
        for sample in order.into_iter().map(|index| profile.sample(index as usize)) {
            let slice = match (&slices, profile.label(sample.labels, SLICE_LABEL)) {
                (None, _) => Some(0),
                (Some(slices), Some(LabelValue::Number { value, .. })) => {
                    slices.get(&value).copied()
                }
                // The levels of the whole time, which the timeline has as well.
                (Some(_), _) => None,
            };
            let Some(slice) = slice else { continue };
            let node = *node_of_stack.entry(sample.stack_id).or_insert_with(|| {
                self.node(frames.of_stack(sample.stack).rev().map(|it| frame_ids[it]), most_nodes)
            });
            let group = self.group(profile, sample, recording.is_marked);
            rows.add(Row { node, group, slice }, sample.values.iter().copied());
        }
    }

    /// The node of a path from the root. With `most_nodes` in the tree, a new path is cut short.
    fn node(&mut self, path: impl Iterator<Item = u32>, most_nodes: usize) -> u32 {
        let mut parent = 0;
        for frame in path {
            let is_full = self.nodes.items.len() >= most_nodes;
            parent = if is_full {
                let Some(known) = self.nodes.find(&Node { parent, frame }) else {
                    let frame = self.folded_frame();
                    return self.nodes.id(Node { parent, frame });
                };
                known
            } else {
                self.nodes.id(Node { parent, frame })
            };
        }
        parent
    }

    /// The frame that stands for calls that are left out.
    pub fn folded_frame(&mut self) -> u32 {
        self.has_folded = true;
        self.frames.id(Frame {
            name: self.dictionary.name("[folded]"),
            file: self.dictionary.name(""),
            line: 0,
            is_runtime: false,
            is_mine: false,
            is_marker: false,
            has_function: true,
        })
    }

    fn frame_ids(&mut self, profile: &Profile, frames: &Frames, is_mine: &[bool]) -> Vec<u32> {
        let is_runtime = profile.functions_named(is_runtime_frame);
        let ids = frames.all.iter().map(|frame| {
            let function = frame.line.map(|line| line.function);
            let file = function.map_or("", |id| profile.string(profile.function(id).filename));
            self.frames.id(Frame {
                name: frame.function,
                file: self.dictionary.name(file),
                line: frame.line.map_or(0, |line| line.line),
                is_runtime: function.is_some_and(|id| is_runtime[id.index()]),
                is_mine: function.is_some_and(|id| is_mine[id.index()]),
                is_marker: frame.location.is_none_or(|id| profile.marker(id).is_some()),
                has_function: function.is_some(),
            })
        });
        ids.collect()
    }

    fn group(&mut self, profile: &Profile, sample: Sample<'_>, is_marked: bool) -> u32 {
        let mut group = Group {
            labels: Vec::new(),
            marker: sample.stack.last().and_then(|&root| profile.marker(root)),
            is_unnamed: !is_marked && !has_named_leaf(profile, sample),
            is_negative: sample.values.iter().any(|&value| value < 0),
        };
        for label in sample.labels {
            match profile.string(label.key) {
                SLICE_LABEL => {}
                UNNAMED_LABEL => group.is_unnamed = true,
                key => {
                    let pair = [key, &profile.label_text(label.value)];
                    group.labels.push(self.labels.id(pair.map(|it| self.dictionary.name(it))));
                }
            }
        }
        self.groups.id(group)
    }
}
