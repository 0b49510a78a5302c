//! What a queue delivers to, and how it is set up.

use std::ffi::CStr;
use std::time::Duration;

use crate::export::folder::Folder;
#[cfg(feature = "push")]
use crate::export::push::Collector;
use crate::export::sink::Sink;

pub(in crate::export) enum Recipient {
    /// Its call blocks the queue's thread.
    Sink(Box<dyn Sink>),
    /// The queue's thread stays free while it waits for the answer.
    #[cfg(feature = "push")]
    Collector(Box<Collector>),
}

pub(in crate::export) struct QueueSettings {
    pub(in crate::export) name: String,
    pub(in crate::export) thread_name: &'static CStr,
    /// For the encodings of the windows that wait in memory.
    pub(in crate::export) memory_bytes: u64,
    pub(in crate::export) window: Duration,
    /// For a collector: where its windows wait on disk, and which collector it is.
    pub(in crate::export) spool: Option<(Folder, u32)>,
}
