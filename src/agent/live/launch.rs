//! What `start` does on the host's thread, and the hook that stops the agent at exit.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::kinds;
use super::running::{Running, dump_signal_of};
use crate::agent::config::{Config, DumpSignal, Unwind};
use crate::agent::error::{Error, ErrorKind};
use crate::capture::{StackOptions, saved};
use crate::collect::{Moment, Sampling, Sources};
use crate::diagnostics::Notices;
use crate::export::Sinks;
use crate::os::fork::PerProcess;
use crate::os::monitor::lock;
use crate::os::signal::Signal;
use crate::os::{clock, pace, process, signal_stack};
use crate::profile::Kind;
use crate::sources::cpu::SampleSignal;
use crate::sources::heap;
use crate::symbolize::Symbolizer;
use crate::tally::Distinctions;
use crate::triggers::TriggerSettings;
use crate::unwind::Method;
use crate::windows::{self, Launch, WindowSettings, dump_signal};

/// The agent that a normal exit stops.
static TO_STOP_AT_EXIT: PerProcess<Mutex<Option<Running>>> = PerProcess::new();

/// Does what must be done even if the agent does not start, and is never undone.
pub(in crate::agent) fn prepare_process(config: &Config, notices: &Notices) {
    static IS_PREPARED: AtomicBool = AtomicBool::new(false);
    if !IS_PREPARED.swap(true, Ordering::Relaxed) {
        process::pin_own_library();
        process::at_exit(stop_at_exit);
    }
    signal_stack::set_wanted(config.enabled);
    if let Some(signal) = dump_signal_of(config) {
        dump_signal::catch(signal, config.dump_signal != DumpSignal::Default, notices);
    }
    let samples_heap = config.enabled && config.profiles.contains(&Kind::Heap);
    heap::set_interval(samples_heap.then_some(config.heap_interval));
}

/// Installs the handlers and starts the profile thread, which does all else. Never `Ok(None)`, which
/// means that the platform has no sampler.
pub(in crate::agent) fn launch(
    mut config: Config,
    sinks: Sinks,
    notices: &Arc<Notices>,
    previous: Option<&Running>,
) -> Result<Option<Running>, Error> {
    let (began, cpu_at_start) = (Moment::now(), clock::process_cpu());
    if config.profiles.contains(&Kind::Heap) && !heap::is_installed() {
        config.profiles.retain(|&kind| kind != Kind::Heap);
        notices.warn("no heap profiles: the global allocator is not a pilotlight::heap::Allocator");
    }
    let reserved = dump_signal_of(&config).filter(|_| config.dump_signal != DumpSignal::Default);
    let signal = SampleSignal::claim(config.sample_signal.map(Signal), reserved, notices)
        .map_err(|conflict| Error::new(ErrorKind::Conflict, conflict))?;
    dump_signal::take_request();
    pace::begin();

    let config = Arc::new(config);
    let separate = Distinctions { threads: config.separate_tid, cpus: config.separate_cpu };
    let options = StackOptions { max_stack: config.max_stack, separate };
    let restorer = signal.restorer();
    let mut sources: Box<dyn FnOnce() -> Sources + Send> = Box::new({
        let (config, notices) = (config.clone(), notices.clone());
        move || {
            saved::reopen();
            kinds::sources(&config, options, (signal, cpu_at_start), &notices)
        }
    });
    // Sampling begins here, unless an earlier agent that missed its deadline is still at it.
    if previous.is_none_or(|previous| previous.thread().has_ended()) {
        let started = sources();
        sources = Box::new(move || started);
    }
    let method = match config.unwind {
        Unwind::Dwarf => Method::Cfi,
        Unwind::Fp => Method::FramePointers,
    };
    let sampling = Sampling { sources, options, method, restorer, counters: Arc::default() };
    let counters = sampling.counters.clone();
    let launch = Launch {
        sampling,
        windows: window_settings(&config, options, notices),
        triggers: TriggerSettings {
            cpu: config.trigger_cpu.zip(Some(config.trigger_cpu_for)),
            memory: config.trigger_memory,
            cooldown: config.trigger_cooldown,
        },
        export: config.export.clone(),
        sinks,
        notices: notices.clone(),
        began,
    };
    let thread = windows::start(launch, previous.map(Running::thread)).map_err(|error| {
        Error::new(ErrorKind::System, format!("cannot start a thread: {error}"))
    })?;
    let running = Running::new(thread, config, counters, notices.clone());
    *lock(TO_STOP_AT_EXIT.get()) = Some(running.clone());
    Ok(Some(running))
}

fn window_settings(
    config: &Config,
    options: StackOptions,
    notices: &Arc<Notices>,
) -> WindowSettings {
    WindowSettings {
        kinds: config.profiles.iter().map(|&kind| kinds::recorded(kind, config)).collect(),
        on_demand: kinds::on_demand(config, options, notices),
        service: config.service.clone(),
        labels: config.labels.clone(),
        window: config.window,
        history: config.history,
        history_bytes: config.history_bytes,
        pruner: config.pruner.clone(),
        // Made before `start()` returns, since it opens files that a `chroot` would hide.
        symbolizer: Symbolizer::new(config.symbols, config.memory_budget as u64),
    }
}

/// Runs after the exiting thread's thread-locals are gone, and in forked children too.
extern "C" fn stop_at_exit() {
    let _ = std::panic::catch_unwind(|| {
        let running = lock(TO_STOP_AT_EXIT.get()).take();
        // The exporter has told the user of whatever it could not deliver.
        running.map(|running| running.stop())
    });
}
