//! Follows the code in the process: which images are loaded, and the tables that unwind through them.
//!
//! The sampling thread looks at the loader. What has gone leaves the tables at once. What is new goes
//! to the table thread, and is unknown code until that sends new tables back.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::timeline::Timeline;
use crate::capture::{
    LoadedCode, MET_UNKNOWN_CODE, Record, WAKE_SAMPLING_THREAD, confirmed, saved,
};
use crate::diagnostics;
use crate::image::{Loader, PerfMap, RuntimeAddress};
use crate::os::channel::{self, Receiver, Sender, TryRecvError};
use crate::os::monitor::lock;
use crate::os::thread;
use crate::tally::{ImageSet, Stack};
use crate::unwind::{Method, Tables};

/// When a library makes way for another, its samples since the last look cannot be named. So for a while
/// after a change, looks are this far apart.
const BETWEEN_QUICK_LOOKS: Duration = Duration::from_millis(200);
const QUICK_FOR: Duration = Duration::from_secs(60);
/// Unknown code wakes the sampling thread, but not again for this long after it has found a change,
/// since libraries may come and go without end.
const MUTED_AFTER_A_CHANGE: Duration = BETWEEN_QUICK_LOOKS;
/// Nor for this long after it has found none: generated code is in no image.
const MUTED_AFTER_NO_CHANGE: Duration = Duration::from_secs(10);

/// The ways to and from the thread that compiles tables. It ends when they are dropped.
type TableThread = (Sender<Arc<ImageSet>>, Receiver<(Arc<ImageSet>, Arc<Tables>)>);

pub(super) struct CodeWatch {
    loader: Loader,
    timeline: Timeline,
    code: LoadedCode,
    restorer: Option<RuntimeAddress>,
    table_thread: Option<TableThread>,
    has_tables: bool,
    has_passed_over_tables: bool,
    muted_until: Option<Instant>,
    changed_at: Option<Instant>,
}

impl CodeWatch {
    /// Knows no code yet.
    pub(super) fn new(method: Method, restorer: Option<RuntimeAddress>) -> Self {
        let tables = Arc::new(Tables::empty(method));
        let generated = Arc::new(Mutex::new(PerfMap::of_this_process()));
        let (generation, images) = Default::default();
        let code = LoadedCode { generation, images, tables, generated };
        let (loader, timeline, table_thread, muted_until, changed_at) = Default::default();
        Self {
            loader,
            timeline,
            code,
            restorer,
            table_thread,
            has_tables: false,
            has_passed_over_tables: false,
            muted_until,
            changed_at,
        }
    }

    /// From now on, tables are compiled for whatever is loaded.
    pub(super) fn start_compiling(&mut self) {
        if self.is_compiling() {
            return;
        }
        let ((to_compile, jobs), (results, compiled)) =
            (channel::unbounded(), channel::unbounded());
        let (mut tables, restorer) = (self.code.tables.clone(), self.restorer);
        let _ = to_compile.send(self.code.images.clone());
        self.table_thread = Some((to_compile, compiled));
        let started = thread::spawn(c"pilotlight-cfi", move || {
            while let Ok(images) = jobs.recv() {
                let images: Arc<ImageSet> = jobs.try_iter().last().unwrap_or(images);
                tables = Arc::new(tables.updated(images.images(), restorer));
                let _ = results.send((images, tables.clone()));
                WAKE_SAMPLING_THREAD.notify();
                thread::between_jobs();
            }
        });
        if let Err(error) = started {
            diagnostics::warn(format_args!(
                "cannot start a thread ({error}), so samples have no callers"
            ));
        }
    }

    pub(super) fn is_compiling(&self) -> bool {
        self.table_thread.is_some()
    }

    /// Tables that are good for these stacks, if not for others.
    pub(super) fn tables_for(&self, saved: &saved::Entries) -> Arc<Tables> {
        let LoadedCode { tables, images, .. } = &self.code;
        match self.has_tables {
            true => tables.clone(),
            false => Arc::new(tables.for_stacks(images.images(), self.restorer, saved.words())),
        }
    }

    pub(super) fn current(&self) -> &LoadedCode {
        &self.code
    }

    /// Whether the first tables have come, or never will.
    pub(super) fn has_tables(&self) -> bool {
        self.has_tables
    }

    /// Looks at the loader, and picks up new tables. Returns whether the code has changed.
    pub(super) fn follow(&mut self) -> bool {
        lock(&self.code.generated).begin_round();
        let change = self.loader.poll().filter(|change| self.timeline.is_news(change));
        let mut has_changed = change.is_some();
        if let Some(change) = change {
            // The first look finds the program itself.
            self.changed_at = (!self.code.images.images().is_empty()).then(Instant::now);
            (self.code.generation, self.code.images) = self.timeline.advance(change);
            self.table_thread.iter().for_each(|(jobs, _)| _ = jobs.send(self.code.images.clone()));
            self.muted_until = Some(Instant::now() + MUTED_AFTER_A_CHANGE);
        } else if self.muted_until.take_if(|until| *until <= Instant::now()).is_some() {
            MET_UNKNOWN_CODE.store(false, Relaxed);
        } else if MET_UNKNOWN_CODE.load(Relaxed) {
            self.muted_until.get_or_insert_with(|| Instant::now() + MUTED_AFTER_NO_CHANGE);
        }
        while let Some((_, compiled)) = &self.table_thread {
            match compiled.try_recv() {
                // The first tables walk the saved stacks, so they wait for a library that came
                // meanwhile. Only once, since libraries may come without end.
                Ok((images, _))
                    if !(self.has_tables
                        || self.has_passed_over_tables
                        || Arc::ptr_eq(&images, &self.code.images)) =>
                {
                    self.has_passed_over_tables = true
                }
                Ok((_, tables)) => {
                    (self.code.tables, self.has_tables, has_changed) = (tables, true, true)
                }
                Err(TryRecvError::Disconnected) => {
                    self.has_tables = true;
                    break;
                }
                Err(TryRecvError::Empty) => break,
            }
        }
        if has_changed && let Some(fewer) = self.code.tables.limited_to(self.code.images.images()) {
            self.code.tables = Arc::new(fewer);
        }
        has_changed
    }

    /// When to follow the loader again, if that is to be soon.
    pub(super) fn next_look(&self) -> Option<Instant> {
        let is_changing = self.changed_at.is_some_and(|at| at.elapsed() < QUICK_FOR);
        (is_changing || self.muted_until.is_some()).then(|| Instant::now() + BETWEEN_QUICK_LOOKS)
    }

    /// The loader must have been followed since the record was taken.
    pub(super) fn resolve(&self, record: &Record) -> Stack {
        confirmed(&record.frames, &self.code.generated, &|frames| {
            self.timeline.resolve(record.generation, frames, record.marker)
        })
    }
}
