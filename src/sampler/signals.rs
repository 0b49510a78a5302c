//! Choosing the sampling signals, and giving way to a host that wants them.
//!
//! The two kinds of timer have a signal each, so that the masks alone bound how deep handlers nest.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

use super::handler::{CONTEXT, THREAD_SIGNAL, on_process_timer, on_thread_timer};
use crate::diagnostics::Notices;
use crate::image::RuntimeAddress;
use crate::os::fork::ChildHook;
use crate::os::process;
use crate::os::signal::{self, Action, Handler, Signal, SignalSet};

/// Why there is no signal to sample with.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Conflict {
    OtherCopy(Signal),
    Taken(Signal),
    NoneFree,
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OtherCopy(signal) => write!(f, "another copy of pilotlight in this process has {signal}, so this one stays off"),
            Self::Taken(signal) => write!(f, "the program has its own handler for {signal}; choose another PILOTLIGHT_SAMPLE_SIGNAL, or unset it"),
            Self::NoneFree => f.write_str("the program has handlers for SIGPROF and for every real-time signal that could stand in for it"),
        }
    }
}

/// The signals whose handlers are ours.
#[derive(Debug)]
pub(crate) struct Signals {
    pub(super) thread: Signal,
    pub(super) process: Option<Signal>,
    reserved: Option<Signal>,
    held: bool,
}

impl Signals {
    /// Installs the handlers: on `chosen`, or else on SIGPROF or a free real-time signal. `reserved`
    /// is left alone. The process timer gets a signal if it is wanted and the kernel is fit for it.
    pub(crate) fn claim(
        chosen: Option<Signal>,
        reserved: Option<Signal>,
        wants_process_timer: bool,
        notices: &Notices,
    ) -> Result<Self, Conflict> {
        let first_choice = chosen.unwrap_or(Signal(libc::SIGPROF));
        let thread = match first_choice.action() {
            _ if Some(first_choice) != reserved && take(first_choice, on_thread_timer) => {
                first_choice
            }
            Ok(action) if action.is_signed() => return Err(Conflict::OtherCopy(first_choice)),
            _ if chosen.is_some() => return Err(Conflict::Taken(first_choice)),
            _ => {
                let spare = take_spare(on_thread_timer, reserved).ok_or(Conflict::NoneFree)?;
                notices.note(format!(
                    "{first_choice} is in use by the program, so sampling uses {spare}"
                ));
                spare
            }
        };
        // Before Linux 6.4 a process timer's signal goes to the main thread, even while it sleeps.
        let kernel_is_fit = process::kernel_version() >= Some((6, 4));
        if wants_process_timer && !kernel_is_fit {
            notices.note("before Linux 6.4 a process timer would wake the main thread, so short-lived threads show as [unsampled]");
        }
        let mut signals = Self { thread, process: None, reserved, held: true };
        if wants_process_timer && kernel_is_fit {
            let usual = Some(Signal(libc::SIGVTALRM))
                .filter(|&usual| Some(usual) != reserved && take(usual, on_process_timer));
            signals.process = usual.or_else(|| take_spare(on_process_timer, reserved));
        }
        signals.announce();
        forget_context_after_forks();
        Ok(signals)
    }

    /// Where the C library has handlers return to, if it says.
    pub(crate) fn restorer(&self) -> Option<RuntimeAddress> {
        self.thread.restorer().map(RuntimeAddress)
    }

    /// False once the host has left no signal for the threads' timers.
    pub(super) fn is_held(&self) -> bool {
        self.held
    }

    /// Checks that the handlers are still ours. True if the timers must be made anew.
    pub(super) fn renew(&mut self, notices: &Notices) -> bool {
        let reserved = self.reserved;
        let replacement = |signal: Signal, handler: Handler| {
            if signal.action().is_ok_and(|action| action.runs(handler)) || take(signal, handler) {
                return Some(signal);
            }
            let spare = take_spare(handler, reserved);
            notices.warn(match spare {
                Some(spare) => format!("the program has installed its own handler for {signal}, so sampling has moved to {spare}"),
                None => format!("the program has installed its own handler for {signal}, and no other signal is free to sample with"),
            });
            spare
        };
        let was_reset = self.held && self.thread.action().is_ok_and(|action| !action.has_handler());
        let thread = if self.held { replacement(self.thread, on_thread_timer) } else { None };
        let process = self.process.and_then(|signal| replacement(signal, on_process_timer));
        if !was_reset && (thread, process) == (self.held.then_some(self.thread), self.process) {
            return false;
        }
        (self.thread, self.held, self.process) =
            (thread.unwrap_or(self.thread), thread.is_some(), process);
        self.announce();
        signal::agent_mask().block();
        true
    }

    /// Why the process timer must not be armed now, if it must not.
    ///
    /// When both timers expire on one tick, its signal lands on top of the other's handler. Were it
    /// blocked there, the kernel would give it to a sleeping thread, and interrupt its system call.
    /// So an alternate stack must hold two signals, and nothing of the host's besides.
    pub(super) fn bar_to_process_timer(&self, small_stacks: bool) -> Option<&'static str> {
        let hosts_on_alternate_stack = |signal: Signal| {
            let is_hosts = |action: Action| action.uses_alternate_stack() && !action.is_signed();
            !signal.is_fault() && signal.action().is_ok_and(is_hosts)
        };
        if cfg!(unoptimized) {
            Some("the build is not optimized")
        } else if small_stacks {
            Some("an alternate signal stack is too small")
        } else {
            Signal::all()
                .any(hosts_on_alternate_stack)
                .then_some("the program has a signal handler with SA_ONSTACK")
        }
    }

    /// Tells the handlers and the agent's threads which signals are ours, now that both are known.
    fn announce(&self) {
        THREAD_SIGNAL.store(self.thread.0, Relaxed);
        if let Some(process) = self.process.filter(|_| self.held) {
            take_blocking(self.thread, on_thread_timer, SignalSet::all_but(process.bit()));
        }
        let thread = if self.held { self.thread.bit() } else { 0 };
        signal::set_sampling_signals(thread | self.process.map_or(0, Signal::bit));
    }
}

/// Makes `signal` run `handler`, unless the host has a handler for it.
fn take(signal: Signal, handler: Handler) -> bool {
    take_blocking(signal, handler, SignalSet::all_but(0))
}

/// The host's signals must be among the `blocked`: on an alternate stack there is no room for them.
fn take_blocking(signal: Signal, handler: Handler, blocked: SignalSet) -> bool {
    let is_free = |action: &Action| !action.has_handler() || action.runs(handler);
    if !signal.action().is_ok_and(|action| is_free(&action)) {
        return false;
    }
    match signal.set_action(&Action::new(handler, blocked).signed()) {
        Ok(previous) if is_free(&previous) => true,
        // The host got in between the look and the change.
        Ok(previous) => {
            let _ = signal.set_action(&previous);
            false
        }
        Err(_) => false,
    }
}

/// Programs count real-time signals up from the lowest, and tools such as Valgrind take the highest.
fn take_spare(handler: Handler, reserved: Option<Signal>) -> Option<Signal> {
    let spares = (libc::SIGRTMIN() + 8..libc::SIGRTMAX() - 4).rev().map(Signal);
    spares.filter(|&spare| Some(spare) != reserved).find(|&spare| take(spare, handler))
}

fn forget_context_after_forks() {
    extern "C" fn in_child() {
        // SAFETY: the child's one thread is here, and not in a handler of ours, which never forks.
        unsafe { CONTEXT.forget() };
    }
    static HOOK: ChildHook = ChildHook::new(in_child);
    HOOK.register();
}
