//! What the ledger is told of the waits that were chosen.

use super::inbox::Inbox;
use super::units::{Chance, Time};
use crate::label_store::SampleLabels;

pub(super) static EVENTS: Inbox<Event> = Inbox::closed();

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct WaitId {
    /// The address of the task's state. Its waits have all ended before another task can have it.
    pub task: usize,
    pub number: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ProbeId(pub u64);

/// The place of a leaf among those that one probe met.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct LeafIndex(pub u8);

/// What a probe found. Its stacks travel through the ring.
#[derive(Clone, Copy, Debug)]
pub(super) struct Findings {
    pub probe: ProbeId,
    /// How many stacks were sent.
    pub sent: usize,
    /// A bit for each leaf that kept its waker or woke it.
    pub waiting: u32,
}

#[derive(Debug)]
pub(super) enum Event {
    /// With no chance, it counts for nothing until it is reweighed.
    Opened {
        wait: WaitId,
        at: Time,
        chance: Option<Chance>,
        labels: SampleLabels,
    },
    /// With no wait, the poll was not pending, and its stacks are of no use.
    Probed {
        wait: Option<WaitId>,
        findings: Findings,
    },
    /// Its time after `from` has had this chance of being chosen.
    Reweighed {
        wait: WaitId,
        from: Time,
        chance: Chance,
    },
    Woken {
        wait: WaitId,
        at: Time,
        by: Option<LeafIndex>,
    },
    Ended {
        wait: WaitId,
        at: Time,
    },
}

/// Never refuses for want of room, or a wait would stay open for good. The budget bounds their number.
pub(super) fn send(event: Event) {
    EVENTS.send(0, usize::MAX, event);
}
