//! What the rows of a report are keyed by, and how a sample or a frame gives each key its value.

use std::fmt;
use std::str::FromStr;

use super::frames::{Frame, Names};
use crate::profile::{Label, MergeKey, Profile, file_name};

/// What stands for a value that was not recorded.
pub(super) const UNKNOWN: &str = "[unknown]";

/// How samples are grouped into rows, and which rows are shown. The default is every function
/// that was ever the leaf, heaviest first.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Layout {
    pub(crate) sort: Vec<Key>,
    /// Each key is a level under the one before. Otherwise a row has a value for every key.
    pub(crate) hierarchy: bool,
    /// An entry weighs what it called as well: rows go by their total, not their own value.
    pub children: bool,
    pub(crate) names: Names,
    /// Filters out entries that have less than this percentage in every class.
    pub(crate) min_percent: f64,
    /// Filters out all but this many entries under each parent.
    pub(crate) limit: usize,
    /// The samples are charged to the program's code, and rows say where in it they were.
    pub(crate) call_sites: bool,
}

impl Default for Layout {
    fn default() -> Self {
        Self {
            sort: vec![Key::Function],
            hierarchy: false,
            children: false,
            names: Names::default(),
            min_percent: 0.0,
            limit: usize::MAX,
            call_sites: false,
        }
    }
}

/// Something to group samples by. It parses from, and displays as, `function` or `label:NAME`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Key {
    /// The file name of the main executable.
    Application,
    Process,
    /// The thread's name, and its id if that was recorded.
    Thread,
    Cpu,
    /// The file name of the executable or library that holds the code.
    Image,
    Function,
    File,
    /// The source file and line.
    Line,
    Label(String),
}

const PLAIN_KEYS: [Key; 8] = [
    Key::Application,
    Key::Process,
    Key::Thread,
    Key::Cpu,
    Key::Image,
    Key::Function,
    Key::File,
    Key::Line,
];

impl Key {
    /// What a merge must keep apart for this key to have its values afterwards.
    pub fn separation(&self) -> Option<MergeKey> {
        match self {
            Self::Application => Some(MergeKey::Application),
            Self::Process => Some(MergeKey::Process),
            Self::Label(name) if name == Label::PID => Some(MergeKey::Process),
            Self::Label(name) => Some(MergeKey::Label(name.clone())),
            _ => None,
        }
    }

    /// The value of a key that describes a frame, other than by its function. `None` for the rest.
    pub(super) fn of_frame(&self, profile: &Profile, frame: &Frame) -> Option<String> {
        let source = || {
            let line = frame.line?;
            let file = profile.string(profile.function(line.function).filename);
            (!file.is_empty()).then_some((file, line.line))
        };
        let known = match self {
            Self::Image => (frame.location)
                .and_then(|id| profile.location(id).mapping)
                .map(|id| file_name(profile.string(profile.mapping(id).filename)).to_owned()),
            Self::File => source().map(|(file, _)| file.to_owned()),
            Self::Line => source().map(|(file, line)| format!("{file}:{line}")),
            _ => return None,
        };
        Some(known.filter(|value| !value.is_empty()).unwrap_or_else(|| {
            let marker = frame.location.and_then(|id| profile.marker(id));
            marker.map_or(UNKNOWN, |marker| marker.name()).to_owned()
        }))
    }
}

/// Answers the keys that describe a whole sample, from its labels or else the profile's origin.
pub(super) struct SampleKeys<'a> {
    profile: &'a Profile,
    origin: crate::profile::Origin,
}

impl<'a> SampleKeys<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self { profile, origin: profile.origin() }
    }

    pub fn label(&self, labels: &[Label], name: &str) -> Option<String> {
        match self.profile.label(labels, name) {
            Some(value) => Some(self.profile.label_text(value).into_owned()),
            None if name == Label::PID => self.origin.pid.map(|pid| pid.to_string()),
            None if name == Label::APPLICATION => self.profile.executable().map(str::to_owned),
            None => self.origin.labels.get(name).cloned(),
        }
    }

    /// `None` if it was not recorded, or if `key` describes a frame.
    pub fn value(&self, labels: &[Label], key: &Key) -> Option<String> {
        let label = |name| self.label(labels, name);
        match key {
            Key::Application => label(Label::APPLICATION).map(|path| file_name(&path).to_owned()),
            Key::Process => label(Label::PID),
            Key::Thread => match (label(Label::THREAD_NAME), label(Label::TID)) {
                (Some(name), Some(tid)) => Some(format!("{tid} {name}")),
                (name, tid) => name.or(tid),
            },
            Key::Cpu => label(Label::CPU),
            Key::Label(name) => label(name),
            Key::Image | Key::Function | Key::File | Key::Line => None,
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Label(name) => write!(f, "label:{name}"),
            plain => f.write_str(&format!("{plain:?}").to_lowercase()),
        }
    }
}

impl FromStr for Key {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if let Some((prefix, name)) = text.split_once(':')
            && prefix.trim_end().eq_ignore_ascii_case("label")
            && !name.is_empty()
        {
            return Ok(Self::Label(name.trim_start().to_owned()));
        }
        let known = PLAIN_KEYS.into_iter().find(|key| key.to_string().eq_ignore_ascii_case(text));
        known.ok_or_else(|| {
            let keys = PLAIN_KEYS.map(|key| key.to_string()).join(", ");
            format!("`{text}` is not one of {keys}, label:NAME")
        })
    }
}
