//! CPU time: samples of every thread, which add up to the kernel's clock for the process.
//!
//! Each thread has a timer on its own CPU [`clock`], so no signal ever goes to a sleeping thread. A
//! new thread sets its timer up as it starts ([`thread_start`]), and the [`census`] finds any other.
//! The timer's signal runs the [`handler`], which finds the thread's entry in [`states`] and captures
//! its stack. The [`CpuSource`] enters the records in the [`ledger`], which books whatever no sample
//! explains as `[unsampled]`.
//!
//! Timers fire only on the kernel's tick, which misjudges work that keeps in step with it. So where
//! it can, the sampling thread moves each thread on to one of the [`task_clocks`], which have no
//! tick. Those see only user time, and a second timer finds the [`kernel_time`]. For the threads
//! that stay on their timers, [`lockstep`] tells which samples cannot be trusted.

mod census;
mod clock;
mod descriptors;
mod handler;
mod kernel_time;
mod ledger;
mod lockstep;
mod long_polls;
mod pace;
mod restless;
mod signals;
mod source;
mod states;
mod task_clocks;
mod thread_start;

pub(crate) use signals::SampleSignal;
pub(crate) use source::{CpuSettings, CpuSource};
pub(crate) use task_clocks::TaskClockUse;
