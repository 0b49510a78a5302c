//! Handing each window to every sink. The agent submits from its own thread, and flushes, stops and
//! reads the status from the host's, where nothing here does I/O.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::folder::{Folder, Piece};
#[cfg(feature = "push")]
use super::push::Collector;
use super::queue::{self, Disk, Queue, QueueSettings, Recipient};
use super::settings::ExportSettings;
use super::{Sink, SinkStatus, Snapshot};
use crate::os::monitor::lock;
use crate::profile::{Kind, Profile};

/// The destinations that were given as values rather than as settings.
#[derive(Default)]
pub(crate) struct Sinks {
    pub(crate) own: Vec<Box<dyn Sink>>,
    #[cfg(feature = "push")]
    pub(crate) collectors: Vec<Collector>,
}

/// A queue and a thread for each sink. Every method may be called from any thread, also in an
/// `atexit` hook. Dropping it ends the threads without waiting for them.
pub(crate) struct Exporter {
    queues: Vec<Queue>,
    folder: Folder,
    /// Whether the first queue is the folder's.
    keeps_snapshots: bool,
    /// The CPU windows of an idle time, merged, which the folder gets once that time is over.
    idle: Mutex<Option<(Profile, u64)>>,
}

impl Exporter {
    /// Starts the threads. It looks at the home folder, so keep it off the host's threads.
    pub(crate) fn start(
        settings: &ExportSettings,
        service: &str,
        window: Duration,
        sinks: Sinks,
    ) -> Self {
        let folder = Folder::new(settings, service);
        let mut queues = Vec::new();
        let mut add = |recipient, name, thread_name, disk| {
            let memory_bytes = settings.queue_bytes;
            let settings = QueueSettings { name, thread_name, memory_bytes, window, disk };
            queues.push(Queue::start(recipient, settings));
        };
        let keeps_snapshots = settings.keeps_snapshots();
        if keeps_snapshots {
            let name = folder.path().display().to_string();
            add(Recipient::Folder, name, c"pilotlight-dir", Some(Disk::Snapshots(folder.clone())));
        }
        #[cfg(feature = "push")]
        for collector in Collector::new(&settings.collector).into_iter().chain(sinks.collectors) {
            let (name, spool) =
                (collector.to_string(), Disk::Spool(folder.clone(), collector.identity()));
            add(Recipient::Collector(collector.into()), name, c"pilotlight-push", Some(spool));
        }
        for sink in sinks.own {
            let name = catch_unwind(AssertUnwindSafe(|| sink.name()));
            let name = name.unwrap_or_else(|_| "sink".into());
            add(Recipient::Sink(sink), name, c"pilotlight-sink", None);
        }
        Self { queues, folder, keeps_snapshots, idle: Mutex::default() }
    }

    /// Has the folder and each collector's spool add to the file of an open window.
    pub(crate) fn append(&self, piece: &Piece) {
        self.end_idle_time(piece.kind);
        self.queues.iter().for_each(|queue| queue.append(piece));
    }

    /// Encodes a window and hands it to every sink, without waiting for any. What is returned
    /// holds only the encoding.
    pub(crate) fn submit(&self, profile: Profile, is_idle: bool) -> Snapshot {
        let mut encoded = Snapshot::new(&profile);
        encoded.is_idle = is_idle;
        let is_held = is_idle && self.keeps_snapshots && self.hold(&profile);
        if !is_held {
            self.end_idle_time(encoded.kind());
        }
        let whole = encoded.with_profile(profile);
        for (index, queue) in self.queues.iter().enumerate() {
            match self.keeps_snapshots && index == 0 {
                true if is_held => {}
                true => queue.submit(encoded.clone()),
                false => queue.submit(whole.clone()),
            }
        }
        encoded
    }

    /// So that an idle process writes nothing. The other kinds have levels or sleepers to tell of.
    fn hold(&self, window: &Profile) -> bool {
        let mut idle = lock(&self.idle);
        let merged = (window.origin().kind == Some(Kind::Cpu))
            .then(|| Profile::merge(idle.iter().map(|(earlier, _)| earlier).chain([window])).ok());
        let Some(merged) = merged.flatten() else { return false };
        *idle = Some((merged, idle.take().map_or(1, |(_, windows)| windows + 1)));
        true
    }

    fn end_idle_time(&self, kind: Kind) {
        let held = lock(&self.idle).take_if(|_| kind == Kind::Cpu);
        if let Some((profile, windows)) = held {
            self.queues[0].submit(Snapshot::covering(&profile, windows));
        }
    }

    /// Returns by `deadline`, and says whether all that was submitted has been delivered. What a
    /// collector has not taken by then is on disk.
    pub(crate) fn flush(&self, deadline: Instant) -> bool {
        queue::flush(&self.queues, deadline)
    }

    /// Flushes, ends the threads, and tells the user what was not delivered. Use it at exit too.
    pub(crate) fn stop(&self, deadline: Instant) -> bool {
        queue::stop(&self.queues, deadline)
    }

    pub(crate) fn status(&self) -> Vec<SinkStatus> {
        let mut status = Vec::from_iter(self.queues.iter().map(Queue::status));
        if self.keeps_snapshots {
            // The folder may have moved.
            status[0].name = self.folder.path().display().to_string();
        }
        status
    }

    /// The service's folder, which takes dumps even when snapshots go elsewhere.
    pub(crate) fn folder(&self) -> &Folder {
        &self.folder
    }
}
