//! The sampling thread. It drains the sources' rings, has each source count its records, keeps their
//! timers and unwind tables up to date, and hands the counts to the profile thread.
//!
//! It only ever takes short steps, so the rings are drained in time. Compiling
//! tables is long work, and has a thread of its own ([`code`]).
//!
//! Counts go out about once a second. If the last ones have not been picked up, new ones go on merging
//! in the sources' tallies, which are bounded. So this thread never waits for the profile thread.

mod code;
mod handover;
mod slow_requests;
mod thread;
mod timeline;

pub(crate) use handover::MakeSource;
pub(crate) use handover::{Handover, Moment, SamplingThread, SourceCounters};
pub(crate) use slow_requests::SlowRequests;
pub(crate) use thread::{Sampling, Sources, start};
