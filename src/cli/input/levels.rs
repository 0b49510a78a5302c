//! Keeping memory in use from being summed over time. It counts once for each process, as of that
//! process's last file, and only for the processes that were running at the end.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::profile::{Kind, Origin, ValueType};

use super::plan::{Accepted, hull};

/// One process's profiles of one kind. In files with no process id, only the labels tell apart
/// containers that all have pid 1.
type ProcessKey = (Option<String>, Option<Kind>, u32, Option<u64>, BTreeMap<String, String>);

fn process_key(origin: &Origin) -> Option<ProcessKey> {
    Some((origin.service.clone(), origin.kind, origin.pid?, origin.process, origin.labels.clone()))
}

struct Process {
    /// The levels of its last file.
    last: Accepted,
    /// The time of all its files.
    time: Range<i64>,
    longest_window: i64,
}

#[derive(Default)]
pub struct LastLevels(BTreeMap<Option<ProcessKey>, Process>);

impl LastLevels {
    /// Leaves zeros in place of the file's levels, if it has any, and returns it with only those.
    pub fn take_from(accepted: &mut Accepted) -> Option<Accepted> {
        // Only files that are known to be of one process replace each other.
        accepted.origin.pid?;
        let has_levels = accepted.profile.sample_types().iter().any(ValueType::is_level);
        let mut levels = has_levels.then(|| accepted.clone())?;
        clear(accepted, ValueType::is_level);
        clear(&mut levels, |each| !each.is_level());
        Some(levels)
    }

    pub fn add(&mut self, mut file: Accepted) {
        let header = file.profile.header_mut();
        let window = header.time_nanos..header.time_nanos.saturating_add(header.duration_nanos);
        let (key, length) = (process_key(&file.origin), std::mem::take(&mut header.duration_nanos));
        let process = match self.0.remove(&key) {
            None => Process { last: file, time: window, longest_window: length },
            Some(Process { last, time, longest_window }) => Process {
                last: if window.end >= time.end { file } else { last },
                time: hull(Some(time), &window),
                longest_window: longest_window.max(length),
            },
        };
        self.0.insert(key, process);
    }

    /// The levels that count, each in a profile with no other values and no duration.
    pub fn finish(self) -> Vec<Accepted> {
        let times = self.0.values().map(|process| process.time.clone());
        let newest =
            times.max_by_key(|time| (time.end, -i128::from(time.start))).unwrap_or_default();
        // One that ended before the newest began was replaced by it. One whose next window is
        // overdue has ended since.
        let was_running = |Process { time, longest_window, .. }: &Process| {
            time.end == newest.end
                || time.end > newest.start && time.end.saturating_add(*longest_window) >= newest.end
        };
        self.0.into_values().filter(was_running).map(|process| process.last).collect()
    }
}

fn clear(file: &mut Accepted, is_cleared: fn(&ValueType) -> bool) {
    file.profile.clear_values(is_cleared);
    let totals = file.totals.iter_mut().zip(file.profile.sample_types());
    totals.filter(|(_, each)| is_cleared(each)).for_each(|(total, _)| *total = 0);
}
