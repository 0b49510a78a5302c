//! Keeping the windows that wait in memory within a budget. Detail is lost and totals are not.

use std::collections::VecDeque;

use crate::export::snapshot::Snapshot;
use crate::profile::{Error, Kind, Profile};

/// For the profiles that travel beside their encodings. The agent makes none larger.
const UNENCODED_BYTES: usize = 4 << 20;

/// Each side of a merge is first folded to this, which bounds the memory that merging takes.
const MERGED_BYTES: usize = 1 << 20;

/// Windows that were given up, and why.
pub(super) type Losses = Vec<(u64, String)>;

pub(super) fn memory_bytes(windows: &VecDeque<Snapshot>) -> u64 {
    windows.iter().map(Snapshot::memory_bytes).sum()
}

/// Leaves only encodings, except in the latest window of each kind, which is about to be sent.
pub(super) fn drop_older_profiles(windows: &mut VecDeque<Snapshot>) {
    let mut bytes = 0;
    for (age, window) in windows.iter_mut().rev().enumerate() {
        bytes += window.profile_bytes();
        if age >= Kind::ALL.len() || bytes > UNENCODED_BYTES {
            window.drop_profile();
        }
    }
}

/// Merges neighbouring windows, and then folds the rarest stacks. Call it on the job thread.
pub(super) fn to_budget(windows: &mut VecDeque<Snapshot>, budget: u64) -> Losses {
    let mut losses = Losses::new();
    while memory_bytes(windows) > budget {
        if let Some((older, newer)) = shortest_pair(windows) {
            match merge(&windows[older], &windows[newer]) {
                Ok(merged) => {
                    windows[older] = merged;
                    windows.remove(newer);
                }
                Err(error) => {
                    let lost = windows.remove(older).map_or(0, |lost| lost.windows());
                    losses.push((lost, format!("the queue is full: {error}")));
                }
            }
            continue;
        }
        // A lone window is about to be sent, and is left whole.
        let merged = windows.iter_mut().filter(|window| window.windows() > 1);
        let Some(largest) = merged.max_by_key(|window| window.memory_bytes()) else { break };
        let Some(smaller) = halve(largest) else { break };
        *largest = smaller;
    }
    losses
}

/// The neighbours of one kind that together cover the fewest windows; the oldest of those.
fn shortest_pair(windows: &VecDeque<Snapshot>) -> Option<(usize, usize)> {
    let next_alike = |older: usize| {
        (older + 1..windows.len()).find(|&newer| windows[newer].kind() == windows[older].kind())
    };
    (0..windows.len())
        .filter_map(|older| Some((older, next_alike(older)?)))
        .min_by_key(|&(older, newer)| windows[older].windows() + windows[newer].windows())
}

fn merge(older: &Snapshot, newer: &Snapshot) -> Result<Snapshot, Error> {
    let folded = |window: &Snapshot| Ok(window.borrow_profile()?.fold_to(MERGED_BYTES));
    let merged = Profile::followed_by(folded(older)?, folded(newer)?)?;
    Ok(Snapshot::covering(&merged, older.windows() + newer.windows()))
}

/// `None` if only one sample is left.
fn halve(window: &Snapshot) -> Option<Snapshot> {
    let profile = window.borrow_profile().ok()?;
    let half = profile.folded_by(Profile::memory_bytes, profile.memory_bytes() / 2)?;
    Some(Snapshot::covering(&half, window.windows()))
}
