//! The answers of a check.

use std::fmt;

/// One answer of [`Builder::check`](crate::agent::Builder::check), in plain words.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What was looked at, such as `folder`.
    pub topic: &'static str,
    /// Whether it needs attention.
    pub verdict: Verdict,
    /// What was found, and what to do about it.
    pub message: String,
}

/// How much a [`Finding`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// It works.
    Ok,
    /// Profiles will arrive, but something is missing.
    Warn,
    /// The agent will not do what the settings ask.
    Fail,
}

impl Verdict {
    pub(super) fn on(self, topic: &'static str, message: impl fmt::Display) -> Finding {
        Finding { topic, verdict: self, message: message.to_string() }
    }
}
