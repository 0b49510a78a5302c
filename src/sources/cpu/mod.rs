//! CPU time: samples of every thread, which add up to the kernel's clock for the process.
//!
//! Each thread has a timer on its own CPU [`clock`], so no signal ever goes to a sleeping thread. A
//! new thread sets its timer up as it starts ([`thread_start`]), and the [`census`] finds any other.
//! The timer's signal runs the [`handler`], which finds the thread's entry in [`states`] and captures
//! its stack. The [`CpuSource`] enters the records in the [`ledger`], which books whatever no sample
//! explains as `[unsampled]`.

mod census;
mod clock;
mod handler;
mod ledger;
mod pace;
mod signals;
mod source;
mod states;
#[cfg(target_env = "gnu")]
mod thread_start;

pub(crate) use signals::SampleSignal;
pub(crate) use source::{CpuSettings, CpuSource};
