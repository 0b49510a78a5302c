//! Writing dumps, and pacing those that signals and triggers ask for.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam::channel::{self, Receiver, Sender, TryRecvError};

use super::dump_signal;
use super::history::Recent;
use super::request::Shared;
use crate::agent::{Error, ErrorKind};
use crate::diagnostics;
use crate::export::Snapshot;
use crate::os::thread;

/// Signals this close to the first are answered by the same dump.
const BURST: Duration = Duration::from_millis(100);
/// An endless stream of signals gets a dump this often, which still answers each within a second.
const SPACING: Duration = Duration::from_millis(500);

/// Writes a file for each kind. One that fails does not keep the others from being written.
pub(super) fn write(
    shared: &Shared,
    recent: Vec<Recent>,
    reason: &str,
) -> Result<Vec<PathBuf>, Error> {
    let written: Vec<_> = recent.into_iter().map(|one| write_one(shared, one, reason)).collect();
    written.into_iter().collect()
}

fn write_one(shared: &Shared, recent: Recent, reason: &str) -> Result<PathBuf, Error> {
    let mut profile = recent.merge()?;
    let mut origin = profile.origin();
    origin.dump = Some(reason.to_owned());
    profile.set_origin(&origin);
    // The worker, which gave us `recent`, has made the exporter.
    let written = shared.exporter.wait().folder().write_dump(&Snapshot::new(&profile));
    written.map_err(|error| Error::new(ErrorKind::System, format!("cannot write a dump: {error}")))
}

/// Decides when the signals and triggers that have come get their dump. One is written at a time.
#[derive(Default)]
pub(super) struct Dumps {
    due: Option<Instant>,
    reasons: Vec<String>,
    last: Option<Instant>,
    /// Closes when the dump has been written.
    writing: Option<Receiver<()>>,
    scribe: Scribe,
}

impl Dumps {
    /// Asks for a dump, not before `earliest`.
    pub(super) fn ask(&mut self, reason: String, earliest: Instant) {
        self.due = self.due.or(Some(earliest).max(self.last.map(|last| last + SPACING)));
        if !self.reasons.contains(&reason) {
            self.reasons.push(reason);
        }
    }

    /// When the next dump is due, if one has been asked for.
    pub(super) fn due(&mut self, now: Instant) -> Option<Instant> {
        if dump_signal::take_request() {
            self.ask("signal".into(), now + BURST);
        }
        let is_writing = self
            .writing
            .as_ref()
            .is_some_and(|writing| writing.try_recv() == Err(TryRecvError::Empty));
        self.due.map(|due| if is_writing { due.max(now + BURST) } else { due })
    }

    /// Writes on a thread of its own, so that a slow disk does not hold up the worker.
    pub(super) fn write(&mut self, shared: &Arc<Shared>, recent: Vec<Recent>) {
        let (shared, (alive, writing)) = (shared.clone(), channel::bounded(1));
        let reason = std::mem::take(&mut self.reasons).join("; ");
        (self.due, self.last, self.writing) = (None, Some(Instant::now()), Some(writing));
        let body = move || {
            let _alive = alive;
            match write(&shared, recent, &reason) {
                Ok(paths) => {
                    for path in paths {
                        diagnostics::inform(format_args!("wrote {} ({reason})", path.display()));
                    }
                }
                Err(error) => {
                    shared.notices.note(&error);
                    diagnostics::warn(error);
                }
            }
        };
        if let Err(error) = self.scribe.run(Box::new(body)) {
            diagnostics::warn(format_args!("cannot start a thread to write a dump: {error}"));
        }
    }

    pub(super) fn wait(&self, deadline: Instant) {
        if let Some(writing) = &self.writing {
            let _ = writing.recv_deadline(deadline);
        }
    }
}

type Job = Box<dyn FnOnce() + Send>;

/// The thread that writes dumps, from the first one until this is dropped. A thread for each dump
/// would leave megabytes behind in each of the C library's arenas in turn.
#[derive(Default)]
struct Scribe(Option<Sender<Job>>);

impl Scribe {
    fn run(&mut self, job: Job) -> std::io::Result<()> {
        let unsent = match &self.0 {
            Some(jobs) => jobs.send(job).err().map(|refused| refused.0),
            None => Some(job),
        };
        let Some(first) = unsent else { return Ok(()) };
        let (jobs, later) = channel::unbounded::<Job>();
        self.0 = Some(jobs);
        thread::spawn(c"pilotlight-dump", move || {
            [first].into_iter().chain(later).for_each(|job| job())
        })
    }
}
