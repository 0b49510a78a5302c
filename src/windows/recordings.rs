//! The profiles of a set length that callers wait for.

use std::sync::Weak;
use std::time::{Duration, Instant};

use super::settings::KindSettings;
use super::writer::Writer;
use crate::collect::{Handover, Moment};
use crate::os::channel::Sender;
use crate::profile::{Kind, Profile};
use crate::tally::{Counts, TALLY_BYTES, Tally};

struct Recording {
    recorded: KindSettings,
    counts: Counts,
    /// What was unsettled at its start, and so comes among its counts though it is from before.
    earlier: Tally,
    began: Moment,
    due: Option<Instant>,
    caller: Weak<()>,
    done: Sender<Profile>,
}

#[derive(Default)]
pub(super) struct Recordings(Vec<Recording>);

impl Recordings {
    pub(super) fn start(
        &mut self,
        recorded: KindSettings,
        (began, length): (Moment, Duration),
        earlier: Tally,
        caller: Weak<()>,
        done: Sender<Profile>,
    ) {
        let (due, counts) = (began.instant.checked_add(length), Counts::default());
        self.0.push(Recording { recorded, counts, earlier, began, due, caller, done });
        // They share the room of one.
        let share = TALLY_BYTES / self.0.len();
        self.0.iter_mut().for_each(|recording| recording.counts.flows.most_bytes = share);
    }

    pub(super) fn add(&mut self, handover: &Handover) {
        for Recording { recorded, counts, .. } in &mut self.0 {
            handover.batch[recorded.kind].iter().for_each(|later| counts.extend(later));
        }
    }

    /// Those of any recording of this kind.
    pub(super) fn counts_of(&self, kind: Kind) -> Option<&Counts> {
        self.0.iter().find(|it| it.recorded.kind == kind).map(|it| &it.counts)
    }

    pub(super) fn due(&self) -> Option<Instant> {
        self.0.iter().filter_map(|recording| recording.due).min()
    }

    pub(super) fn drop_unwanted(&mut self) {
        self.0.retain(|recording| recording.caller.strong_count() > 0);
    }

    /// Ends those that are due by `time`, or all.
    pub(super) fn end(
        &mut self,
        time: Option<Instant>,
        writer: &mut Writer,
        deadline: Option<Instant>,
    ) {
        let is_over =
            |it: &mut Recording| time.is_none_or(|time| it.due.is_some_and(|due| due <= time));
        for it in self.0.extract_if(.., is_over) {
            let counts = it.counts.settled_since(&it.earlier);
            let _ = it.done.send(writer.profile(it.recorded, &counts, it.began, deadline));
        }
    }
}
