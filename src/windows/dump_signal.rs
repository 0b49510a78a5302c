//! The signal that asks for a dump.
//!
//! Once caught it stays caught, also while no agent runs, so that it never ends the service.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Release};

use super::request::WAKE_PROFILE_THREAD;
use crate::diagnostics::Notices;
use crate::os::signal::{Action, Signal};

static REQUESTED: AtomicBool = AtomicBool::new(false);

/// By signal number: what each signal did before we caught it.
static BEFORE: [OnceLock<Action>; 65] = [const { OnceLock::new() }; 65];

/// Whether the signal has come since the last call.
pub(crate) fn take_request() -> bool {
    REQUESTED.swap(false, AcqRel)
}

/// If the host has a handler for it, both run if `is_shared`, and otherwise only the host's.
pub(crate) fn catch(signal: Signal, is_shared: bool, notices: &Notices) {
    let (Ok(current), Some(before)) = (signal.action(), BEFORE.get(signal.0 as usize)) else {
        return;
    };
    // A handler that the host has put over ours may call ours, which must then not call it.
    if before.get().is_some() {
        return;
    }
    let own = Action::new(on_dump_signal);
    let own = match (current.has_handler(), is_shared) {
        (false, _) => own.signed(),
        (true, true) => own.in_the_manner_of(&current),
        (true, false) => {
            return notices.note(format!("the program has its own handler for {signal}, so no signal asks for a dump; set PILOTLIGHT_DUMP_SIGNAL to share it or to choose another"));
        }
    };
    before.get_or_init(|| current);
    if let Err(error) = signal.set_action(&own) {
        notices.warn(format!("cannot catch {signal} for dumps: {error}"));
    }
}

/// Notes a handler that the host has put over ours.
pub(crate) fn check(signal: Signal, notices: &Notices) {
    if BEFORE.get(signal.0 as usize).is_some_and(|before| before.get().is_some())
        && signal.action().is_ok_and(|action| !action.runs(on_dump_signal))
    {
        notices.note(format!("the program has installed its own handler for {signal}, so it asks for a dump only if that handler passes it on, as tokio's does; PILOTLIGHT_DUMP_SIGNAL chooses another"));
    }
}

/// Runs as a signal handler.
unsafe extern "C" fn on_dump_signal(
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    REQUESTED.store(true, Release);
    WAKE_PROFILE_THREAD.notify();
    if let Some(before) = BEFORE.get(signal as usize).and_then(OnceLock::get) {
        // SAFETY: these are the kernel's arguments.
        unsafe { before.call(signal, info, context) };
    }
}
