//! Why the agent could not do what was asked.

use std::{error, fmt};

/// A failure of the agent. It displays as one line that names the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The sort of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The builder was given a bad value.
    Config,
    /// The program, or another copy of this crate in it, has the signal that sampling needs.
    Conflict,
    /// The agent is disabled, stopped or unsupported, or belongs to the parent of this process.
    NotRunning,
    /// The agent is running, but does not record that kind of profile.
    NotRecorded,
    /// Not everything was delivered by the flush deadline. The status says why.
    Undelivered,
    /// The system refused something, such as a thread or a file.
    System,
}

impl Error {
    pub(super) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string() }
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

impl error::Error for Error {}
