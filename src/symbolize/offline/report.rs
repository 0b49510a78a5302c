//! How far the offline symbolizer could resolve each image, and why.

use std::fmt;

use crate::image::{BuildId, ImageError};
use crate::symbolize::index::Resolved;

/// How far an image's addresses could be resolved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// To functions, files, lines and inlined frames.
    Full,
    /// To function names: there is a symbol table, but no debug info for these addresses.
    Names,
    /// The image was found, but it names only what it exports, and no debug file was found.
    Stripped,
    /// No file was found.
    Missing,
    /// A file was found, but it cannot be read or is damaged.
    Unreadable,
    /// Several files have the image's name, and the profile has no build id to choose by.
    Ambiguous,
    /// The file that was found is of another build.
    Mismatched,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Full => "full",
            Self::Names => "names",
            Self::Stripped => "stripped",
            Self::Missing => "missing",
            Self::Unreadable => "unreadable",
            Self::Ambiguous => "ambiguous",
            Self::Mismatched => "mismatched",
        })
    }
}

/// One image that a [`Resolver`](super::Resolver) looked for. It displays as one line.
#[derive(Clone, Debug)]
pub struct ImageReport {
    path: String,
    build_id: String,
    outcome: Outcome,
    detail: String,
    /// Some profile came without names for it.
    pub(super) is_needed: bool,
    has_warning: bool,
}

impl ImageReport {
    /// The image's path on the profiled machine.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Its build id in hexadecimal, or empty if the profile has none.
    pub fn build_id(&self) -> &str {
        &self.build_id
    }

    /// How far its addresses were resolved.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// The file that the symbols came from, or why there are none, in words.
    pub fn detail(&self) -> &str {
        &self.detail
    }

    /// Whether some profile is still without this image's function names.
    pub fn is_unresolved(&self) -> bool {
        self.is_needed && !matches!(self.outcome, Outcome::Full | Outcome::Names)
    }

    pub(super) fn new(path: &str, id: Option<&BuildId>, outcome: Outcome, detail: String) -> Self {
        let (path, build_id) = (path.into(), id.map(BuildId::to_string).unwrap_or_default());
        Self { path, build_id, outcome, detail, is_needed: false, has_warning: false }
    }

    pub(super) fn note(&mut self, resolved: &Resolved) {
        let mut frames = resolved.frames.iter().flat_map(|(_, frames)| frames);
        if frames.any(|frame| !frame.function.file.is_empty()) {
            self.outcome = Outcome::Full;
        } else if resolved.is_complete && self.outcome != Outcome::Full {
            self.outcome = Outcome::Names;
        }
        if let Some(error) = resolved.warning.as_ref().filter(|_| !self.has_warning) {
            self.has_warning = true;
            self.remark(&format!("in part: {error}"));
        }
    }

    pub(super) fn fail(&mut self, error: &ImageError) {
        let is_other = matches!(error, ImageError::OtherBuild);
        self.outcome = if is_other { Outcome::Mismatched } else { Outcome::Unreadable };
        self.remark(&error.to_string());
    }

    pub(super) fn remark(&mut self, remark: &str) {
        self.detail = format!("{}; {remark}", self.detail);
    }
}

impl fmt::Display for ImageReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if self.path.is_empty() { &self.build_id } else { &self.path };
        write!(f, "{name}: {} ({})", self.outcome, self.detail)
    }
}
