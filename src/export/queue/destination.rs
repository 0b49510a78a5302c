//! What a queue delivers to.

use std::ffi::CStr;
use std::ops::ControlFlow;
use std::task::Waker;
use std::time::Duration;

use crate::export::folder::Folder;
use crate::export::{Sink, SinkError, Snapshot};

/// A sink as its courier sees it.
pub(in crate::export) trait Destination: Send {
    /// Tries once. One that waits without blocking calls `attend` whenever it is woken, and
    /// abandons the attempt if that says to.
    fn attempt(&mut self, snapshot: &Snapshot, attend: Attend<'_>) -> Result<(), SinkError>;
}

/// Lets the courier look at its mail during an attempt. New mail wakes the given waker.
pub(in crate::export) type Attend<'a> = &'a mut dyn FnMut(&Waker) -> ControlFlow<()>;

impl Destination for Box<dyn Sink> {
    fn attempt(&mut self, snapshot: &Snapshot, _: Attend<'_>) -> Result<(), SinkError> {
        self.deliver(snapshot)
    }
}

/// How a queue is to treat its sink.
pub(in crate::export) struct Plan {
    pub(in crate::export) name: String,
    pub(in crate::export) thread_name: &'static CStr,
    pub(in crate::export) memory_bytes: u64,
    pub(in crate::export) window: Duration,
    /// For a collector: where its windows wait on disk, and which collector it is.
    pub(in crate::export) spool: Option<(Folder, u32)>,
}
