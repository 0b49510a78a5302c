//! The sources of samples. Each decides when to take a stack, and says what it is worth.
//!
//! The sampling thread drives them all through [`Source`]. A source knows nothing of pprof, windows
//! or sinks.

pub(crate) mod awaits;
pub(crate) mod cpu;
pub(crate) mod heap;
mod source;
pub(crate) mod wall;

pub(crate) use source::{Batch, Counters, Reach, Source};
