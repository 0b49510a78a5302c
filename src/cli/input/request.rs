//! What a command asks of the loading, beside what the user's options ask.

use std::path::Path;

use crate::profile::MergeKey;
use crate::report::Key;

/// Which profiles become separate parts, instead of being summed or refused.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Apart {
    #[default]
    Nothing,
    Periods,
    /// Kinds and sample types too.
    Events,
    /// Services too.
    Everything,
}

#[derive(Clone, Default)]
pub struct LoadRequest<'a> {
    pub apart: Apart,
    /// Each build of the program becomes a part of its own too.
    pub builds_apart: bool,
    pub separate: Vec<MergeKey>,
    /// Keys that the user asked for, and should hear about if they were not recorded.
    pub expected_keys: Vec<Key>,
    /// Keep windows of time apart, as few as a timeline can show.
    pub timeline: bool,
    /// Label the samples whose leaf has no name, so that any part of them can be counted later.
    pub marks_unnamed: bool,
    /// This is for one of the `other_kinds` of an earlier load, which has given the warnings and
    /// dealt with every file that does not bear the agent's name.
    pub is_other_kind: bool,
    /// Leave names as they are, and the files' own `drop_frames` for a later reader to apply if
    /// nothing else prunes.
    pub is_verbatim: bool,
    /// Leave out the samples of windows that counted no requests, since nothing says how many they are of.
    pub needs_requests: bool,
    /// A file that will be written, and so must not be an input.
    pub output: Option<&'a Path>,
}
