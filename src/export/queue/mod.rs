//! One sink's queue, and the thread that empties it. The exporter has one for each sink.
//!
//! The [`Queue`] is a handle that any thread may use, to put windows in the inbox and to ask for a
//! flush or a stop. It does no I/O and frees no window, so it keeps its deadline and cannot hurt a
//! host's thread. The worker, on the sink's own thread, moves windows from the inbox to its
//! backlog, offers them to the sink, decides what each answer means, and writes back the status.
//!
//! The folder's and a collector's worker also keep the open windows on disk, and a collector's each
//! closed one until it has been sent. So they outlive a process that is killed.
//!
//! A flush has two steps. First the worker is asked to deliver at once. If it has not answered
//! shortly before the deadline, it is asked to save what it holds to disk, which it does even while
//! it waits for a collector.

mod backlog;
mod backoff;
mod compact;
mod handle;
mod recipient;
mod state;
#[cfg(test)]
mod tests;
mod worker;

pub(super) use handle::{Queue, flush, stop};
pub(super) use recipient::{Disk, QueueSettings, Recipient};
