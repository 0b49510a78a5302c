//! Merges the history and writes dumps, on a thread of its own so that a slow disk holds up no window.
//! Also paces the dumps that signals and triggers ask for.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::dump_signal;
use super::history::Recent;
use super::request::Progress;
use crate::diagnostics::{self, Notices};
use crate::export::Snapshot;
use crate::os::channel::{self, Receiver, Sender, TryRecvError};
use crate::os::pace::Hurry;
use crate::os::thread;
use crate::profile::Profile;

/// Signals this close to the first are answered by the same dump.
const BURST: Duration = Duration::from_millis(100);
/// An endless stream of signals gets a dump this often, which still answers each within a second.
const SPACING: Duration = Duration::from_millis(500);

type Job = Box<dyn FnOnce() + Send>;

pub(super) struct Dumps {
    progress: Arc<Progress>,
    notices: Arc<Notices>,
    /// To the thread, which runs from the first job until this is dropped. A thread for each job would
    /// leave megabytes behind in each of the C library's arenas in turn.
    jobs: Option<Sender<Job>>,
    due: Option<Instant>,
    reasons: Vec<String>,
    last: Option<Instant>,
    /// Closes when the dump that was due has been written.
    writing: Option<Receiver<()>>,
}

impl Dumps {
    pub(super) fn new(progress: Arc<Progress>, notices: Arc<Notices>) -> Self {
        let (jobs, due, reasons, last, writing) = Default::default();
        Self { progress, notices, jobs, due, reasons, last, writing }
    }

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
        let is_writing =
            self.writing.as_ref().is_some_and(|it| it.try_recv() == Err(TryRecvError::Empty));
        self.due.map(|due| if is_writing { due.max(now + BURST) } else { due })
    }

    /// Writes the dump that is due, and tells the user how it went.
    pub(super) fn write(&mut self, recent: Vec<Recent>) {
        let (progress, notices) = (self.progress.clone(), self.notices.clone());
        let (reason, (alive, writing)) =
            (std::mem::take(&mut self.reasons).join("; "), channel::unbounded());
        (self.due, self.last, self.writing) = (None, Some(Instant::now()), Some(writing));
        self.run(move || {
            let _alive = alive;
            match write(&progress, recent, &reason) {
                Ok(paths) => paths.iter().for_each(|path| {
                    diagnostics::inform(format_args!("wrote {} ({reason})", path.display()));
                }),
                Err(error) => notices.warn(error),
            }
        });
    }

    /// Writes a dump for a caller who waits.
    pub(super) fn write_for(
        &mut self,
        recent: Vec<Recent>,
        done: Sender<Result<Vec<PathBuf>, String>>,
    ) {
        let progress = self.progress.clone();
        self.run(move || _ = done.send(write(&progress, recent, "call")));
    }

    /// Merges one kind's history for a caller who waits.
    pub(super) fn merge_for(
        &mut self,
        recent: Option<Recent>,
        done: Sender<Result<Profile, String>>,
    ) {
        self.run(move || recent.into_iter().for_each(|recent| _ = done.send(recent.merge())));
    }

    pub(super) fn wait(&self, deadline: Instant) {
        self.writing.iter().for_each(|writing| _ = writing.recv_deadline(deadline));
    }

    fn run(&mut self, job: impl FnOnce() + Send + 'static) {
        let unsent: Option<Job> = match &self.jobs {
            Some(jobs) => jobs.send(Box::new(job)).err().map(|refused| refused.0),
            None => Some(Box::new(job)),
        };
        let Some(first) = unsent else { return };
        let (jobs, later) = channel::unbounded::<Job>();
        self.jobs = Some(jobs);
        let run_all = move || {
            [first]
                .into_iter()
                .chain(later.iter())
                .for_each(|job| (job(), thread::between_jobs()).0)
        };
        if let Err(error) = thread::spawn(c"pilotlight-dump", run_all) {
            self.notices.warn(format_args!("cannot start a thread to merge the history: {error}"));
        }
    }
}

/// Writes a file for each kind. One that fails does not keep the others from being written.
fn write(progress: &Progress, recent: Vec<Recent>, reason: &str) -> Result<Vec<PathBuf>, String> {
    let _hurry = Hurry::new();
    let write_one = |recent: Recent| {
        let mut profile = recent.with_open_part_marked().merge()?;
        let mut origin = profile.origin();
        origin.dump = Some(reason.to_owned());
        profile.set_origin(&origin);
        let written = progress.exporter.wait().folder().write_dump(&Snapshot::new(&profile));
        written.map_err(|error| format!("cannot write a dump: {error}"))
    };
    Vec::from_iter(recent.into_iter().map(write_one)).into_iter().collect()
}
