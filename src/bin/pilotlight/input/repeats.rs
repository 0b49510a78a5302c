//! Noticing a file whose samples were already counted: a dump, a copy, or an earlier merge.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use pilotlight::profile::{Kind, Origin};

use super::plan::Accepted;
use super::source::Source;

/// Windows that follow each other may miss or overlap by this much, as two clocks measure them.
const SLACK_NANOS: i64 = 50_000_000;

/// One process's profiles of one kind. The labels tell apart containers that all have pid 1.
pub type Series = (Option<String>, Option<Kind>, u32, BTreeMap<String, String>);

pub fn series(origin: &Origin) -> Option<Series> {
    Some((origin.service.clone(), origin.kind, origin.pid?, origin.labels.clone()))
}

struct Stretch {
    time: Range<i64>,
    is_dump: bool,
}

#[derive(Default)]
pub struct Repeats {
    counted: HashMap<Series, Vec<Stretch>>,
}

impl Repeats {
    /// Whether to leave this file out. If not, its time counts as covered from now on.
    ///
    /// A snapshot under the agent's own name always counts, since the clock may have stepped back.
    /// So does a file that the user named, unless it or the earlier one is a dump.
    pub fn is_repeat(&mut self, source: &Source, accepted: &Accepted) -> bool {
        let origin = &accepted.origin;
        let (Some(series), Some(time)) = (series(origin), accepted.profile.header().time_range())
        else {
            return false;
        };
        let counted = self.counted.entry(series).or_default();
        let is_dump = origin.dump.is_some();
        let repeats = |earlier: &Stretch| {
            let overlap =
                time.end.min(earlier.time.end).saturating_sub(time.start.max(earlier.time.start));
            overlap > SLACK_NANOS && (is_dump || earlier.is_dump || source.is_found)
        };
        let is_snapshot = source.agent_name.is_some_and(|name| !name.is_dump);
        if !is_snapshot && counted.iter().any(repeats) {
            return true;
        }
        match counted.last_mut() {
            Some(last)
                if last.is_dump == is_dump
                    && last.time.end.abs_diff(time.start) <= SLACK_NANOS as u64 =>
            {
                last.time.end = time.end;
            }
            _ => counted.push(Stretch { time, is_dump }),
        }
        false
    }
}
