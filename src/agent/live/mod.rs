//! The running agent: its worker thread, and the host's side of the conversation with it.

mod draft;
mod dump;
mod dump_signal;
mod heap;
mod history;
mod recorder;
mod request;
mod running;
mod sample_labels;
mod samplers;
mod stretch;
mod triggers;
mod worker;
mod writer;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

pub(super) use running::Running;

use super::config::{Config, DumpSignal};
use super::{Error, ErrorKind};
use crate::diagnostics::Notices;
use crate::export::Sinks;
use crate::os::fork::PerProcess;
use crate::os::signal::Signal;
use crate::os::{process, thread};
use crate::profile::Kind;
use crate::sampler::{self, Signals};
use request::Shared;
use stretch::Moment;
use worker::Launch;

/// The agent that a normal exit stops.
static TO_STOP_AT_EXIT: PerProcess<Mutex<Option<Running>>> = PerProcess::new();

/// Does what must be done even if the agent does not start, and is never undone.
pub(super) fn settle_in(config: &Config, notices: &Notices) {
    static SETTLED: AtomicBool = AtomicBool::new(false);
    if !SETTLED.swap(true, Ordering::Relaxed) {
        process::pin_own_library();
        process::at_exit(stop_at_exit);
    }
    dump_signal::catch(config, notices);
    let samples_heap = config.enabled && config.profiles.contains(&Kind::Heap);
    crate::heap::set_interval(samples_heap.then_some(config.heap_interval));
}

/// Installs the handlers and starts the worker, which does all else. Never `Ok(None)`, which means
/// that the platform has no sampler.
pub(super) fn launch(
    mut config: Config,
    sinks: Sinks,
    notices: &Arc<Notices>,
    previous: Option<&Running>,
) -> Result<Option<Running>, Error> {
    let (began, cpu_at_start) = (Moment::now(), sampler::process_cpu());
    if config.profiles.contains(&Kind::Heap) && !crate::heap::is_installed() {
        config.profiles.retain(|&kind| kind != Kind::Heap);
        notices.warn("no heap profiles: the global allocator is not a pilotlight::heap::Allocator");
    }
    let reserved = match config.dump_signal {
        DumpSignal::Explicit(number) => Some(Signal(number)),
        DumpSignal::Default | DumpSignal::None => None,
    };
    let signals =
        Signals::claim(config.sample_signal.map(Signal), reserved, config.process_timer, notices)
            .map_err(|conflict| Error::new(ErrorKind::Conflict, conflict))?;
    dump_signal::take_request();

    let shared = Arc::new(Shared::new(config, notices.clone()));
    let (running, requests, alive) = Running::new(shared.clone());
    let previous = previous.map(Running::worker_ended);
    let writer = writer::Writer::new(&shared.config, notices.clone());
    let launch = Launch { shared, writer, sinks, signals, began, cpu_at_start, requests };
    let body = move || {
        let _alive = alive;
        // The handlers' context is global, so the last worker must have let go of it.
        if let Some(ended) = previous {
            let _ = ended.recv();
        }
        worker::run(launch);
    };
    thread::spawn(c"pilotlight", body).map_err(|error| {
        Error::new(ErrorKind::System, format!("cannot start a thread: {error}"))
    })?;
    *TO_STOP_AT_EXIT.get().lock().unwrap_or_else(PoisonError::into_inner) = Some(running.clone());
    Ok(Some(running))
}

/// Runs after the exiting thread's thread-locals are gone, and in forked children too.
extern "C" fn stop_at_exit() {
    let _ = std::panic::catch_unwind(|| {
        let running = TO_STOP_AT_EXIT.get().lock().unwrap_or_else(PoisonError::into_inner).take();
        // The exporter has told the user of whatever it could not deliver.
        running.map(|running| running.stop())
    });
}
