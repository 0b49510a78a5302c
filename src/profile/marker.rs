//! The root frames that stand for what the profiler could not see.

use std::fmt;

use super::{LocationId, Profile};

/// A reason why a stack is incomplete or missing. In a profile it is a root location with no
/// mapping, whose one function has the marker's [`name`](Self::name).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Marker {
    /// `[truncated]`: the stack was deeper than the bound, and its outer frames are missing.
    Truncated,
    /// `[unwind failed]`: the caller of the outermost frame could not be found.
    UnwindFailed,
    /// `[lost]`: samples were taken but there was no room to keep them.
    Lost,
    /// `[unsampled]`: CPU time that the kernel charged to the process and no sample explains, or
    /// memory that was allocated while no agent could take its stack.
    Unsampled,
}

impl Marker {
    /// Every marker.
    pub(crate) const ALL: &[Self] =
        &[Self::Truncated, Self::UnwindFailed, Self::Lost, Self::Unsampled];

    /// The name of the marker's frame, with its brackets.
    pub fn name(self) -> &'static str {
        match self {
            Self::Truncated => "[truncated]",
            Self::UnwindFailed => "[unwind failed]",
            Self::Lost => "[lost]",
            Self::Unsampled => "[unsampled]",
        }
    }
}

impl fmt::Display for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Profile {
    /// The marker that a location stands for, if any.
    pub fn marker(&self, location: LocationId) -> Option<Marker> {
        let location = self.location(location);
        let (None, [line]) = (location.mapping, location.lines) else { return None };
        let name = self.function_name(line.function);
        Marker::ALL.iter().copied().find(|marker| marker.name() == name)
    }
}
