//! Choosing the sampling signals, and giving way to a host that wants them.

use std::fmt;

use super::handler::on_signal;
use crate::diagnostics::Notices;
use crate::image::RuntimeAddress;
use crate::os::signal::{self, Action, Signal};
use crate::os::task_clock;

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

/// The signal whose handler is ours.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SampleSignal {
    signal: Signal,
    reserved: Option<Signal>,
}

impl SampleSignal {
    /// Installs the handler: on `chosen`, or else on SIGPROF or a free real-time signal. `reserved` is
    /// left alone.
    pub(crate) fn claim(
        chosen: Option<Signal>,
        reserved: Option<Signal>,
        notices: &Notices,
    ) -> Result<Self, Conflict> {
        let first_choice = chosen.unwrap_or(Signal(libc::SIGPROF));
        let signal = match first_choice.action() {
            _ if Some(first_choice) != reserved && take(first_choice) => first_choice,
            Ok(action) if action.is_signed() => return Err(Conflict::OtherCopy(first_choice)),
            _ if chosen.is_some() => return Err(Conflict::Taken(first_choice)),
            _ => {
                let spare = take_spare(reserved).ok_or(Conflict::NoneFree)?;
                notices.note(format!(
                    "{first_choice} is in use by the program, so sampling uses {spare}"
                ));
                spare
            }
        };
        signal::set_sampling_signal(Some(signal));
        Ok(Self { signal, reserved })
    }

    pub(super) fn get(&self) -> Signal {
        self.signal
    }

    /// Where the C library has handlers return to, if it says.
    pub(crate) fn restorer(&self) -> Option<RuntimeAddress> {
        self.signal.restorer().map(RuntimeAddress)
    }

    pub(super) fn is_intact(&self) -> bool {
        self.signal.action().is_ok_and(|action| action.runs(on_signal))
    }

    /// Takes the signal back if the host has only reset it, and otherwise another, if one is free.
    pub(super) fn renew(&mut self, notices: &Notices) -> Option<Signal> {
        let old = self.signal;
        let new = if take(old) { Some(old) } else { take_spare(self.reserved) };
        match new {
            Some(new) if new == old => {}
            Some(new) => notices.warn(format!("the program has installed its own handler for {old}, so sampling has moved to {new}")),
            None => notices.warn(format!("the program has installed its own handler for {old}, and no other signal is free to sample with")),
        }
        self.signal = new.unwrap_or(old);
        signal::set_sampling_signal(new);
        signal::agent_mask().block();
        new
    }
}

/// Whether the task clocks' signal runs our handler, which it does unless the host has one for it.
pub(super) fn take_for_task_clocks() -> bool {
    let signal = task_clock::SIGNAL;
    let is_ours = signal.action().is_ok_and(|action| action.runs(on_signal)) || take(signal);
    signal::set_task_clock_signal(is_ours.then_some(signal));
    is_ours
}

/// Makes `signal` run our handler, unless the host has one for it.
fn take(signal: Signal) -> bool {
    let is_free = |action: &Action| !action.has_handler() || action.runs(on_signal);
    if !signal.action().is_ok_and(|action| is_free(&action)) {
        return false;
    }
    match signal.set_action(&Action::new(on_signal).signed()) {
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
fn take_spare(reserved: Option<Signal>) -> Option<Signal> {
    let spares = (libc::SIGRTMIN() + 8..libc::SIGRTMAX() - 4).rev().map(Signal);
    spares.filter(|&spare| Some(spare) != reserved).find(|&spare| take(spare))
}
