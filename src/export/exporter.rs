//! Handing each snapshot to every sink.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use super::folder::Folder;
#[cfg(feature = "push")]
use super::push::Collector;
use super::queue::{self, Destination, Plan, Queue};
use super::settings::ExportSettings;
use super::{Sink, SinkStatus, Snapshot};
use crate::profile::Profile;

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
        let mut add = |destination: Box<dyn Destination>, name, thread_name, spool| {
            let plan =
                Plan { name, thread_name, memory_bytes: settings.queue_bytes, window, spool };
            queues.push(Queue::start(destination, plan));
        };
        if settings.keeps_snapshots() {
            let sink: Box<dyn Sink> = Box::new(folder.clone());
            add(Box::new(sink), folder.name(), c"pilotlight-dir", None);
        }
        #[cfg(feature = "push")]
        for collector in Collector::new(&settings.collector).into_iter().chain(sinks.collectors) {
            let (name, spool) = (collector.to_string(), (folder.clone(), collector.identity()));
            add(Box::new(collector), name, c"pilotlight-push", Some(spool));
        }
        for sink in sinks.own {
            let name = catch_unwind(AssertUnwindSafe(|| sink.name()));
            add(Box::new(sink), name.unwrap_or_else(|_| "sink".into()), c"pilotlight-sink", None);
        }
        Self { queues, folder }
    }

    /// Encodes a window and hands it to every sink, without waiting for any. What is returned
    /// holds only the encoding.
    pub(crate) fn submit(&self, profile: Profile) -> Snapshot {
        let encoded = Snapshot::new(&profile);
        let whole = encoded.with_profile(profile);
        self.queues.iter().for_each(|queue| queue.submit(whole.clone()));
        encoded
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
        self.queues.iter().map(Queue::status).collect()
    }

    /// The service's folder, which takes dumps even when snapshots go elsewhere.
    pub(crate) fn folder(&self) -> &Folder {
        &self.folder
    }
}
