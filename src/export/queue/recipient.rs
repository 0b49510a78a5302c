//! What a queue delivers to, and how it is set up.

use std::ffi::CStr;
use std::time::Duration;

use crate::export::folder::Folder;
#[cfg(feature = "push")]
use crate::export::push::Collector;
use crate::export::sink::Sink;

pub(in crate::export) enum Recipient {
    /// The service's folder.
    Folder,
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
    pub(in crate::export) disk: Option<Disk>,
}

/// Where a queue keeps its open windows.
pub(in crate::export) enum Disk {
    /// Beside the snapshots.
    Snapshots(Folder),
    /// Where the windows wait for the collector that this number stands for.
    #[cfg_attr(not(feature = "push"), allow(dead_code))]
    Spool(Folder, u32),
}
