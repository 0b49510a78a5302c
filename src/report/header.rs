//! The lines above a report, a diff or a flame graph: what it shows, and how far to trust it.
//!
//! Here are those that a profile gives by itself. The command line adds its inputs and options.

use super::coverage::Coverage;
use super::{Event, percent};
use crate::profile::Profile;

/// What a line of a header is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    /// The service, kind, time and files; in a diff, of the base or of the new side.
    Source,
    /// The total, and the time that it covers.
    Total,
    /// The options that chose samples and frames.
    Filter,
    /// How much those options kept.
    Kept,
    /// Which crates count as the program's own.
    OwnCode,
    /// How the files were summed, and what percentages are of.
    Basis,
    /// How many processes a level leaves out, since they had ended.
    Ended,
    /// Whether a diff's base was scaled.
    Scaling,
    /// What the system says of the process over all the time, such as its resident size.
    Gauge,
    /// Why the profile may mislead.
    Warning,
    /// The shares that were lost, cut short or left unnamed.
    Incomplete,
    /// What to change for a better answer.
    Hint,
}

/// A line of a header. Its text is complete without its topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeaderLine {
    pub topic: Topic,
    pub text: String,
}

impl Topic {
    pub fn line(self, text: impl Into<String>) -> HeaderLine {
        HeaderLine { topic: self, text: text.into() }
    }
}

impl AsRef<str> for HeaderLine {
    fn as_ref(&self) -> &str {
        &self.text
    }
}

impl HeaderLine {
    /// One for each of the profile's comments `warning: TEXT`.
    pub fn warnings(profile: &Profile) -> impl Iterator<Item = Self> {
        let warnings = profile.remarks().filter_map(|text| text.strip_prefix("warning: "));
        warnings
            .map(|text| Topic::Warning.line(format!("Warning: {}.", text.trim_end_matches('.'))))
    }

    pub fn debug_info_hint() -> Self {
        Topic::Hint.line(
            "For files, lines and inlined functions, add `debug = \"limited\"` under \
             [profile.release] in Cargo.toml.",
        )
    }

    /// `None` if nothing is missing.
    pub fn incomplete(event: Event<'_>, coverage: &Coverage) -> Option<Self> {
        let marked = coverage.marked.iter().map(|(marker, value)| (marker.name(), *value));
        let gaps = marked.chain([("unnamed", coverage.unnamed)]).filter(|(_, value)| *value > 0);
        let gaps = gaps
            .map(|(gap, value)| format!("{} {gap}", percent_text(percent(value, coverage.whole))));
        let gaps = gaps.reduce(|list, gap| list + ", " + &gap)?;
        Some(Topic::Incomplete.line(format!("Incomplete ({}): {gaps}", event.value_type().name)))
    }
}

/// What is there, however little, never reads as nothing.
pub fn percent_text(percent: f64) -> String {
    match percent {
        0.0 => "0%".to_owned(),
        0.0..0.05 => "<0.1%".to_owned(),
        _ => format!("{percent:.1}%"),
    }
}
