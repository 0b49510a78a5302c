//! A profile's stacks as named frames, with inlined functions spelled out.

use std::ops::Range;

use crate::profile::tables::{Index, Strings};
use crate::profile::{Line, LocationId, Profile, short_name};

/// How functions are named. Functions that come out with the same name count as one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Names {
    /// Without generic arguments and the paths of traits: `<alloc::vec::Vec as Drop>::drop`.
    #[default]
    Short,
    /// As recorded.
    Full,
}

/// The frame of a sample that has none.
const NO_STACK: &str = "[no stack]";

/// A piece of text in a [`Dictionary`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Name(pub u32);

/// The text of a report, stored once however many profiles it comes from.
#[derive(Default)]
pub(super) struct Dictionary {
    strings: Strings,
    index: Index,
}

impl Dictionary {
    pub fn name(&mut self, text: &str) -> Name {
        Name(self.index.intern_str(&mut self.strings, text))
    }

    pub fn text(&self, name: Name) -> &str {
        self.strings.get(name.0 as usize)
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        (0..self.strings.len()).map(|index| self.strings.get(index))
    }
}

/// One function, inlined or physical, at one location.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    pub function: Name,
    pub location: Option<LocationId>,
    pub line: Option<Line>,
}

/// Every frame of one profile. A frame is known by its position here.
pub(super) struct Frames {
    /// The first stands for an empty stack.
    pub all: Vec<Frame>,
    by_location: Vec<Range<usize>>,
}

impl Frames {
    pub fn new(profile: &Profile, names: Names, dictionary: &mut Dictionary) -> Self {
        let function_names: Vec<Option<Name>> = (profile.functions())
            .map(|(_, function)| {
                let known = [function.name, function.system_name].map(|id| profile.string(id));
                let name = known.into_iter().find(|name| !name.is_empty())?;
                Some(match names {
                    Names::Short => dictionary.name(&short_name(name)),
                    Names::Full => dictionary.name(name),
                })
            })
            .collect();
        let mut all =
            vec![Frame { function: dictionary.name(NO_STACK), location: None, line: None }];
        let mut by_location = Vec::with_capacity(profile.locations().len());
        for (id, location) in profile.locations() {
            let start = all.len();
            for depth in 0..location.lines.len().max(1) {
                let line = location.lines.get(depth).copied();
                let function = line
                    .and_then(|line| function_names[line.function.index()])
                    .unwrap_or_else(|| dictionary.name(&profile.address_name(location)));
                all.push(Frame { function, location: Some(id), line });
            }
            by_location.push(start..all.len());
        }
        Self { all, by_location }
    }

    /// The frames of a stack, from the leaf. There is always one at least.
    pub fn of_stack(&self, stack: &[LocationId]) -> impl DoubleEndedIterator<Item = usize> {
        let frames = stack.iter().flat_map(|id| self.by_location[id.index()].clone());
        frames.chain(stack.is_empty().then_some(0))
    }

    /// Their functions.
    pub fn names(&self, stack: &[LocationId]) -> impl DoubleEndedIterator<Item = Name> {
        self.of_stack(stack).map(|frame| self.all[frame].function)
    }
}
