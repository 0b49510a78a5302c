//! What the sampling thread hands over, and the profile thread's end of that.

use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

use crate::capture::WAKE_SAMPLING_THREAD;
use crate::os::channel::{Receiver, Sender, TryRecvError};
use crate::profile::{ByKind, Kind};
use crate::sources::{Batch, Counters, Reach, Source};
use crate::tally::ImageSet;

/// The sampling thread keeps it up to date, for the status.
pub(crate) type SourceCounters = Mutex<ByKind<Counters>>;

/// Lengths come from the monotonic clock, so a step of the system clock moves only the timestamp.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub instant: Instant,
    pub time: SystemTime,
}

impl Moment {
    pub(crate) fn now() -> Self {
        Self { instant: Instant::now(), time: SystemTime::now() }
    }
}

/// What the sources have counted since the handover before.
pub(crate) struct Handover {
    pub batch: Batch,
    pub reach: Reach,
    pub taken_at: Moment,
    /// What was loaded then.
    pub images: Arc<ImageSet>,
}

/// Makes a source that runs only while someone wants its samples.
pub(crate) type MakeSource = Box<dyn Fn() -> Box<dyn Source> + Send>;

pub(super) enum Command {
    /// Asks for a [settled](Reach::Settled) handover, by this time if there is one. With no deadline it
    /// waits for the first unwind tables, and leaves the samples of undecided requests unsettled.
    Settle(Option<Instant>),
    Start(Kind, Box<dyn Source>),
    Stop(Kind),
}

/// Dropping it stops the sampling, and waits for the thread's end.
pub(crate) struct SamplingThread {
    pub(super) requests: Option<Sender<Command>>,
    pub(super) handovers: Receiver<Handover>,
}

/// The sampling thread has panicked.
#[derive(Debug)]
pub(crate) struct Ended;

impl SamplingThread {
    /// What has been handed over unasked, if anything.
    pub(crate) fn poll(&self) -> Result<Option<Handover>, Ended> {
        match self.handovers.try_recv() {
            Err(TryRecvError::Disconnected) => Err(Ended),
            handover => Ok(handover.ok()),
        }
    }

    /// Runs one more source, which must have no channel, until it is [stopped](Self::stop_source).
    pub(crate) fn start_source(&self, kind: Kind, source: Box<dyn Source>) {
        self.tell(Command::Start(kind, source));
    }

    pub(crate) fn stop_source(&self, kind: Kind) {
        self.tell(Command::Stop(kind));
    }

    fn tell(&self, command: Command) {
        if let Some(requests) = &self.requests {
            let _ = requests.send(command);
        }
        WAKE_SAMPLING_THREAD.notify();
    }

    /// Everything up to this moment. It waits for the sampling thread, as [`Command::Settle`] says.
    pub(crate) fn settle(&self, deadline: Option<Instant>) -> Vec<Handover> {
        self.tell(Command::Settle(deadline));
        let mut handovers: Vec<Handover> = Vec::new();
        while handovers.last().is_none_or(|last| last.reach == Reach::Partial)
            && let Ok(next) = self.handovers.recv()
        {
            handovers.push(next);
        }
        handovers
    }
}

impl Drop for SamplingThread {
    fn drop(&mut self) {
        self.requests = None;
        WAKE_SAMPLING_THREAD.notify();
        self.handovers.iter().for_each(drop);
    }
}
