//! Bounding the series that sample labels create.
//!
//! A collector makes a series of each distinct set of sample labels, and keeps it for a long time.
//! So the sets are counted over all windows, and the heaviest get the room. Once three quarters of
//! it are taken, new sets lose their digits (`worker-17` becomes `worker-*`); once all of it is,
//! they become `thread_name=[other]`.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::profile::Label;

/// About how long a collector counts a series as active.
const FORGET_AFTER: Duration = Duration::from_secs(3600);
const OTHER: &str = "[other]";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Value {
    Text(String),
    Number { value: i64, unit: String },
}

/// Sorted by name.
pub(super) type LabelSet = Vec<(String, Value)>;

pub(super) struct Series {
    limit: usize,
    last_seen: HashMap<LabelSet, Instant>,
}

impl Series {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, last_seen: HashMap::new() }
    }

    pub(super) fn forget_idle(&mut self, now: Instant) {
        self.last_seen.retain(|_, seen| now.duration_since(*seen) < FORGET_AFTER);
    }

    /// The labels to send in place of `labels`.
    pub(super) fn admit(&mut self, labels: LabelSet, now: Instant) -> LabelSet {
        // No labels and `[other]` are series too, and always have room.
        let room = self.limit.saturating_sub(2);
        if labels.is_empty() || self.has_room(&labels, room - room / 4, now) {
            return labels;
        }
        let general: LabelSet = labels.into_iter().filter_map(without_digits).collect();
        if general.is_empty() || self.has_room(&general, room, now) {
            return general;
        }
        vec![(Label::THREAD_NAME.into(), Value::Text(OTHER.into()))]
    }

    fn has_room(&mut self, labels: &LabelSet, room: usize, now: Instant) -> bool {
        let has_room = self.last_seen.len() < room || self.last_seen.contains_key(labels);
        if has_room {
            self.last_seen.insert(labels.clone(), now);
        }
        has_room
    }
}

fn without_digits((name, value): (String, Value)) -> Option<(String, Value)> {
    let Value::Text(text) = value else { return None };
    let mut general = String::new();
    for character in text.chars() {
        if !character.is_ascii_digit() {
            general.push(character);
        } else if !general.ends_with('*') {
            general.push('*');
        }
    }
    Some((name, Value::Text(general)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn thread(name: &str) -> LabelSet {
        vec![(Label::THREAD_NAME.into(), Value::Text(name.into()))]
    }

    #[test]
    fn sets_lose_detail_as_the_room_runs_out_and_regain_it_later() {
        let (mut series, now) = (Series::new(6), Instant::now());
        for (name, sent) in [
            ("main", "main"),
            ("io-1", "io-1"),
            ("io-2", "io-2"),
            ("io-33", "io-*"),
            ("io-4", "io-*"),
            ("gc", "[other]"),
            ("io-1", "io-1"),
        ] {
            assert_eq!(series.admit(thread(name), now), thread(sent));
        }
        series.forget_idle(now + FORGET_AFTER);
        assert_eq!(series.admit(thread("gc"), now), thread("gc"));
    }
}
