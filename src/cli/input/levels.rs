//! Keeping memory in use from being summed over time. It counts once for each process, as of that
//! process's last file, and only for the processes that were running at the end.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use crate::profile::{Error, Kind, Origin, Profile, ValueType};

use super::plan::{Accepted, hull};

/// One process's profiles of one kind. In files with no process id, only the labels tell apart
/// containers that all have pid 1.
type Series = (Option<String>, Option<Kind>, u32, Option<u64>, BTreeMap<String, String>);

fn series(origin: &Origin) -> Option<Series> {
    Some((origin.service.clone(), origin.kind, origin.pid?, origin.process, origin.labels.clone()))
}

struct Process {
    /// Its last file, with its levels.
    last: Accepted,
    /// The time of all its files.
    time: Range<i64>,
    longest_window: i64,
}

/// Files that name no process are taken to be of one.
#[derive(Default)]
pub struct Levels(HashMap<Option<Series>, Process>);

impl Levels {
    /// Returns the file's levels, if it has any, and leaves zeros in their place.
    pub fn take_from(accepted: &mut Accepted) -> Option<Accepted> {
        let has_levels = accepted.profile.sample_types().iter().any(ValueType::is_level);
        let whole = has_levels.then(|| accepted.clone())?;
        accepted.profile.clear_levels();
        let totals = accepted.totals.iter_mut().zip(whole.profile.sample_types());
        totals.filter(|(_, each)| each.is_level()).for_each(|(total, _)| *total = 0);
        Some(whole)
    }

    pub fn add(&mut self, file: Accepted) {
        let header = file.profile.header();
        let window = header.time_nanos..header.time_nanos.saturating_add(header.duration_nanos);
        let (key, length) = (series(&file.origin), header.duration_nanos);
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
    pub fn finish(self) -> Result<Vec<Accepted>, Error> {
        let times = self.0.values().map(|process| process.time.clone());
        let newest =
            times.max_by_key(|time| (time.end, -i128::from(time.start))).unwrap_or_default();
        // One that ended before the newest began was replaced by it. One whose next window is
        // overdue has ended since.
        let was_running = |Process { time, longest_window, .. }: &Process| {
            time.end == newest.end
                || time.end > newest.start && time.end.saturating_add(*longest_window) >= newest.end
        };
        let mut running: Vec<_> =
            self.0.into_iter().filter(|(_, each)| was_running(each)).collect();
        running.sort_by(|(left, _), (right, _)| left.cmp(right));
        running.into_iter().map(|(_, process)| only_levels(process.last)).collect()
    }
}

fn only_levels(mut rest: Accepted) -> Result<Accepted, Error> {
    let Some(Accepted { profile, origin, totals }) = Levels::take_from(&mut rest) else {
        return Ok(rest);
    };
    let mut profile: Profile = profile.diff(&rest.profile)?;
    profile.header_mut().duration_nanos = 0;
    let totals = totals.iter().zip(rest.totals).map(|(all, rest)| all - rest).collect();
    Ok(Accepted { profile, origin, totals })
}
