//! The rows of a profile's tables, after the messages of pprof, and the ids that refer to them.

use std::fmt;
use std::ops::Range;

macro_rules! ids {
    ($($(#[$attribute:meta])* $visibility:vis $name:ident;)*) => {$(
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility struct $name(pub(crate) u32);

        impl $name {
            /// The position in its table, from 0.
            $visibility fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// A string of one profile. The default is the empty string.
    #[derive(Default)]
    pub StringId;
    /// A [`Mapping`] of one profile.
    pub MappingId;
    /// A [`Function`] of one profile.
    pub FunctionId;
    /// A [`Location`] of one profile.
    pub LocationId;
    /// A stack of one profile, which several samples may share.
    pub(crate) StackId;
    /// A set of labels of one profile, which several samples may share.
    pub(crate) LabelSetId;
}

impl StringId {
    /// The empty string, in every profile.
    pub(crate) const EMPTY: Self = Self(0);
}

/// What a value measures, such as `cpu/nanoseconds`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct ValueType {
    /// What is measured: `cpu`, `samples`, `inuse_space`.
    pub name: String,
    /// The unit: `nanoseconds`, `count`, `bytes`.
    pub unit: String,
}

impl ValueType {
    /// The type `name/unit`.
    pub fn new(name: impl Into<String>, unit: impl Into<String>) -> Self {
        Self { name: name.into(), unit: unit.into() }
    }
}

impl fmt::Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.name, self.unit)
    }
}

/// What holds for a profile as a whole. Zero and the empty string mean "not recorded".
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Header {
    /// When recording began, in nanoseconds since the Unix epoch.
    pub time_nanos: i64,
    /// How long recording lasted.
    pub duration_nanos: i64,
    /// What `period` measures.
    pub period_type: ValueType,
    /// The distance between two samples. Values are already scaled by it.
    pub period: i64,
    /// The name of the sample type to show when none is chosen.
    pub default_sample_type: String,
    /// Free text. The [`Origin`](super::Origin) is kept here.
    pub comments: Vec<String>,
    /// A regular expression for functions that a reader should remove, with all that they call.
    pub drop_frames: String,
    /// Exceptions to `drop_frames`.
    pub keep_frames: String,
    /// A page that explains this kind of profile.
    pub doc_url: String,
}

impl Header {
    /// The time covered, in nanoseconds since the Unix epoch, if the start was recorded.
    pub fn time_range(&self) -> Option<Range<i64>> {
        let start = self.time_nanos;
        (start != 0).then(|| start..start.saturating_add(self.duration_nanos.max(0)))
    }
}

/// A part of an executable or library, as it lay in memory. The first is the main executable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Mapping {
    /// The runtime address of its first byte.
    pub memory_start: u64,
    /// The runtime address just past its last byte.
    pub memory_limit: u64,
    /// The offset in the file of its first byte.
    pub file_offset: u64,
    /// The path of the image.
    pub filename: StringId,
    /// The image's build id, in hexadecimal.
    pub build_id: StringId,
    /// Its locations have been given functions.
    pub has_functions: bool,
    /// Those functions have source files.
    pub has_filenames: bool,
    /// Its locations have line numbers.
    pub has_line_numbers: bool,
    /// Its locations list inlined functions.
    pub has_inline_frames: bool,
}

/// A function in the source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Function {
    /// The name for people to read.
    pub name: StringId,
    /// The mangled symbol, or empty. If it equals `name`, Go's pprof mutilates Rust names.
    pub system_name: StringId,
    /// The source file.
    pub filename: StringId,
    /// The line on which it starts, or 0.
    pub start_line: i64,
}

/// A position in a function's source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Line {
    /// The function.
    pub function: FunctionId,
    /// The line number, or 0.
    pub line: i64,
    /// The column, or 0.
    pub column: i64,
}

impl Line {
    /// A line of `function`, with no column.
    pub fn new(function: FunctionId, line: i64) -> Self {
        Self { function, line, column: 0 }
    }
}

/// One physical frame: an instruction, and the source that it came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Location<'a> {
    /// The mapping that holds the instruction, if known.
    pub mapping: Option<MappingId>,
    /// A runtime address within the instruction, or 0.
    pub address: u64,
    /// From the innermost inlined function to the physical one. Empty until symbolized.
    pub lines: &'a [Line],
    /// The linker folded several identical functions into this one.
    pub is_folded: bool,
}

/// A key and a value that describe a sample, such as its thread's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Label {
    /// The label's name.
    pub key: StringId,
    /// Its value.
    pub value: LabelValue,
}

/// The value of a [`Label`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LabelValue {
    /// A string. The pprof format cannot hold an empty one.
    Text(StringId),
    /// A number.
    Number {
        /// The number.
        value: i64,
        /// Its unit. The pprof format cannot hold a zero that has none.
        unit: StringId,
    },
}

impl Label {
    /// The key of the string label that names a sample's thread.
    pub const THREAD_NAME: &str = "thread_name";
    /// The key of the numeric label that holds a sample's thread id.
    pub const TID: &str = "tid";
    /// The key of the numeric label that holds the CPU on which a sample was taken.
    pub const CPU: &str = "cpu";
    /// The key of the numeric label that tells processes apart in a merged profile.
    pub(crate) const PID: &str = "pid";
    /// The key of the string label that tells executables apart in a merged profile.
    pub(crate) const APPLICATION: &str = "application";
    /// The key of the string label that holds a span's id, as 16 hexadecimal digits.
    pub const SPAN_ID: &str = "span_id";
    /// The key of the string label that holds a trace's id, as 32 hexadecimal digits.
    pub const TRACE_ID: &str = "trace_id";
    /// The key of the string label that says what a thread was doing in a wall-clock sample:
    /// `running` or `sleeping`. In an await sample it says so of a task: `waiting` or `ready`.
    pub const STATE: &str = "state";
    /// The key of the string label, always `true`, of a wall-clock sample in which a task kept its
    /// runtime's worker asleep.
    pub const BLOCKING: &str = "blocking";
    /// The key of the numeric label that marks, in a dump, the samples of the window that was still open.
    pub(crate) const WINDOW_START: &str = "window_start";
    /// The key of the numeric label that says for how many seconds the open waits of a sample have lasted.
    pub(crate) const WAIT_AGE: &str = "wait_age";
    /// The key of the string label, always `true`, of the samples of a slow request.
    pub const SLOW: &str = "slow";
    /// The keys of the numeric labels with a long poll's milliseconds, and those that were recorded before.
    pub(crate) const LONG_POLL: &str = "long_poll";
    pub(crate) const LONG_POLL_BEFORE: &str = "long_poll_before";
    /// The keys of the numeric labels that hold a length of time.
    pub(crate) const LENGTHS: [&str; 3] = [Self::WAIT_AGE, Self::LONG_POLL, Self::LONG_POLL_BEFORE];
    /// The key of the label that Go's pprof gives to the negated samples of a diff's base.
    pub(crate) const DIFF_BASE: &str = "pprof::base";
    /// The keys that link a sample to a span.
    pub(crate) const LINKS: [&str; 2] = [Self::SPAN_ID, Self::TRACE_ID];
    /// The unit of the labels that hold an id. With a unit, CPU 0 survives in a file.
    pub(crate) const ID_UNIT: &str = "id";
    /// Keys that have a meaning of their own. A program's labels get `user_` before them.
    pub(crate) const RESERVED: [&str; 14] = [
        Self::THREAD_NAME,
        Self::TID,
        Self::CPU,
        Self::PID,
        Self::APPLICATION,
        Self::WINDOW_START,
        "window_end",
        Self::STATE,
        Self::BLOCKING,
        Self::WAIT_AGE,
        Self::SLOW,
        Self::LONG_POLL,
        Self::LONG_POLL_BEFORE,
        "bytes",
    ];

    pub(crate) fn text(key: StringId, value: StringId) -> Self {
        Self { key, value: LabelValue::Text(value) }
    }

    pub(crate) fn number(key: StringId, value: i64, unit: StringId) -> Self {
        Self { key, value: LabelValue::Number { value, unit } }
    }
}

/// What was measured for one stack and one set of labels.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Sample<'a> {
    /// The physical frames, leaf first.
    pub stack: &'a [LocationId],
    /// The labels.
    pub labels: &'a [Label],
    /// One value for each of the profile's sample types.
    pub values: &'a [i64],
    pub(crate) stack_id: StackId,
    pub(crate) label_set_id: LabelSetId,
}
