//! The signal that asks for a dump.
//!
//! Once caught it stays caught, also while no agent runs, so that it never ends the service.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Release};

use crate::agent::config::{Config, DumpSignal};
use crate::diagnostics::Notices;
use crate::os::signal::{Action, Signal, SignalSet};
use crate::stacks::WAKEUP;

static REQUESTED: AtomicBool = AtomicBool::new(false);

/// By signal number: what each signal did before we caught it.
static BEFORE: [OnceLock<Action>; 65] = [const { OnceLock::new() }; 65];

/// Whether the signal has come since the last call.
pub(super) fn take_request() -> bool {
    REQUESTED.swap(false, AcqRel)
}

pub(super) fn catch(config: &Config, notices: &Notices) {
    let Some(signal) = signal(config) else { return };
    let (Ok(current), Some(before)) = (signal.action(), BEFORE.get(signal.0 as usize)) else {
        return;
    };
    // A handler that the host has put over ours may call ours, which must then not call it.
    if before.get().is_some() {
        return;
    }
    let own = Action::new(on_dump_signal, SignalSet::all_but(0));
    let own = match (current.has_handler(), config.dump_signal) {
        (false, _) => own.signed(),
        (true, DumpSignal::Explicit(_)) => own.in_the_manner_of(&current),
        (true, _) => {
            return notices.note(format!("the program has its own handler for {signal}, so no signal asks for a dump; set PILOTLIGHT_DUMP_SIGNAL to share it or to choose another"));
        }
    };
    before.get_or_init(|| current);
    if let Err(error) = signal.set_action(&own) {
        notices.warn(format!("cannot catch {signal} for dumps: {error}"));
    }
}

/// Notes a handler that the host has put over ours.
pub(super) fn check(config: &Config, notices: &Notices) {
    let was_caught = |signal: &Signal| {
        BEFORE.get(signal.0 as usize).is_some_and(|before| before.get().is_some())
    };
    if let Some(signal) = signal(config).filter(was_caught)
        && signal.action().is_ok_and(|action| !action.runs(on_dump_signal))
    {
        notices.note(format!("the program has installed its own handler for {signal}, so it asks for a dump only if that handler passes it on, as tokio's does; PILOTLIGHT_DUMP_SIGNAL chooses another"));
    }
}

fn signal(config: &Config) -> Option<Signal> {
    match config.dump_signal {
        DumpSignal::Default => Some(Signal(libc::SIGUSR2)),
        DumpSignal::Explicit(number) => Some(Signal(number)),
        DumpSignal::None => None,
    }
}

/// Runs as a signal handler.
unsafe extern "C" fn on_dump_signal(
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    REQUESTED.store(true, Release);
    WAKEUP.notify();
    if let Some(before) = BEFORE.get(signal as usize).and_then(OnceLock::get) {
        // SAFETY: these are the kernel's arguments.
        unsafe { before.call(signal, info, context) };
    }
}
