//! Asks for a dump when the process runs hot, or its memory runs short. The profile thread calls it.

#[cfg(sampling)]
mod cpu;
#[cfg(sampling)]
mod memory;
#[cfg(sampling)]
mod schedule;
mod settings;

#[cfg(sampling)]
pub(crate) use schedule::Triggers;
pub(crate) use settings::{MemoryThreshold, TriggerSettings};
