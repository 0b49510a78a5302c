//! Why a profile could not be read or used.

use std::fmt;

/// A failure to read or operate on profiles. It displays as one line that names the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The sort of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input is empty, cut short, damaged, or not a profile.
    Malformed,
    /// The input, or a sum over it, is past a limit.
    TooLarge,
    /// The profiles measure different things.
    Incompatible,
    /// A pattern, selector or option cannot be used.
    InvalidArgument,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(super) fn invalid_profile(fault: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Malformed, format!("invalid profile: {fault}"))
    }

    pub(super) fn past_limit(what: &str, limit: impl fmt::Display) -> Self {
        Self::new(ErrorKind::TooLarge, format!("too large: more than the limit of {limit} {what}"))
    }

    /// The sort of failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
