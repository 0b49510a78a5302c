//! The latest windows, kept compressed for a dump.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::settings::PROFILE_BYTES;
use crate::export::Snapshot;
use crate::profile::{Error, HighestPeak, Merger, Profile};

pub(super) struct History {
    reach: Duration,
    most_bytes: u64,
    /// Oldest first, each with its end.
    windows: VecDeque<(Instant, Snapshot)>,
    bytes: u64,
    /// The end of the latest window that was dropped for its bytes rather than its age.
    crowded_out: Option<Instant>,
}

impl History {
    pub(super) fn new(reach: Duration, most_bytes: u64) -> Self {
        Self { reach, most_bytes, windows: VecDeque::new(), bytes: 0, crowded_out: None }
    }

    pub(super) fn push(&mut self, end: Instant, window: Snapshot) {
        self.bytes += window.memory_bytes();
        self.windows.push_back((end, window));
        while let Some(&(oldest, ref window)) = self.windows.front()
            && (self.bytes > self.most_bytes || !self.reaches(oldest, end))
        {
            self.bytes -= window.memory_bytes();
            self.crowded_out = Some(oldest).filter(|&oldest| self.reaches(oldest, end));
            self.windows.pop_front();
        }
    }

    /// Every window that ends within reach of `now`, and the `open` one.
    pub(super) fn recent(&self, now: Instant, open: Profile) -> Recent {
        let windows = self.windows.iter().filter(|(end, _)| self.reaches(*end, now));
        let is_short = self.crowded_out.is_some_and(|end| self.reaches(end, now));
        Recent { windows: windows.map(|(_, window)| window.clone()).collect(), open, is_short }
    }

    fn reaches(&self, end: Instant, now: Instant) -> bool {
        now.saturating_duration_since(end) < self.reach
    }
}

/// The parts of a dump. Merging them takes a while, so the profile thread leaves it to another thread.
pub(super) struct Recent {
    windows: Vec<Snapshot>,
    open: Profile,
    is_short: bool,
}

impl Recent {
    /// A profile that has no history.
    pub(super) fn alone(profile: Profile) -> Self {
        Self { windows: Vec::new(), open: profile, is_short: false }
    }

    /// For a dump, whose reader may find the open window in another file too.
    pub(super) fn with_open_part_marked(self) -> Self {
        Self { open: self.open.marked_as_open_part(), ..self }
    }

    pub(super) fn merge(self) -> Result<Profile, String> {
        self.sum().map_err(|error| format!("cannot merge the history: {error}"))
    }

    fn sum(mut self) -> Result<Profile, Error> {
        let fit = |sum: Profile| sum.folded_by(Profile::memory_bytes, PROFILE_BYTES).unwrap_or(sum);
        let (mut merger, mut added) = (Merger::default(), 0);
        let mut peak = HighestPeak::default();
        for window in &self.windows {
            let mut profile = window.profile()?;
            peak.take_from(&mut profile);
            // What is in use is told by the open window alone.
            profile.clear_levels();
            merger.add(&profile)?;
            added += profile.memory_bytes();
            drop(profile);
            // The sum can have grown by no more than what was added.
            if added > PROFILE_BYTES / 2 {
                let sum = fit(std::mem::take(&mut merger).finish());
                merger.add(&sum)?;
                added = 0;
            }
        }
        peak.take_from(&mut self.open);
        [&self.open].into_iter().chain(&peak.finish()).try_for_each(|it| merger.add(it))?;
        let mut merged = fit(merger.finish());
        if self.is_short {
            merged
                .header_mut()
                .comments
                .push("older windows did not fit in PILOTLIGHT_HISTORY_BYTES".into());
        }
        Ok(merged)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{Builder, ValueType};

    const SECOND: Duration = Duration::from_secs(1);

    fn window(value: i64) -> Profile {
        let mut builder = Builder::new([ValueType::new("samples", "count")]);
        let stack = [builder.frame("work")];
        builder.sample(&stack, &[], &[value]);
        builder.finish()
    }

    /// Windows worth 1, 2, 4 and 8 end at seconds 1 to 4, and the open one, worth 16, at second 5.
    fn dump(reach: Duration, room_for: u64) -> (i64, usize) {
        let start = Instant::now();
        let mut history =
            History::new(reach, room_for * (Snapshot::new(&window(1)).memory_bytes() + 8));
        (0..4).for_each(|n| history.push(start + SECOND * (n + 1), Snapshot::new(&window(1 << n))));
        let merged = history.recent(start + SECOND * 5, window(16)).merge().unwrap();
        (merged.total(0), merged.header().comments.len())
    }

    #[test]
    fn reaches_back_as_far_as_asked() {
        assert_eq!(dump(SECOND * 60, 9), (31, 0));
        assert_eq!(dump(SECOND * 5 / 2, 9), (28, 0));
        assert_eq!(dump(Duration::ZERO, 9), (16, 0));
    }

    #[test]
    fn says_so_when_bytes_cut_it_short() {
        assert_eq!(dump(SECOND * 60, 1), (24, 1));
        assert_eq!(dump(SECOND * 5 / 2, 2), (28, 0));
    }
}
