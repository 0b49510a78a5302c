//! What a source says about one sample: a header, and then one word a frame, the leaf first.
//!
//! | word | low half | high half |
//! |---|---|---|
//! | 0 | thread id | CPU |
//! | 1 | generation | marker |
//! | 2, 3 | thread name | |
//! | 4 to 6 | the source's payload | |
//! | 7 on | labels | |

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::image::RuntimeAddress;
use crate::label_store::{self, PollNumber, STAMP_WORDS, SampleLabels, Stamp};
use crate::os::task::{self, ThreadId, ThreadName};
use crate::profile::Marker;
use crate::unwind::{End, Outcome};

pub(super) const HEADER_WORDS: usize = 7 + STAMP_WORDS;

/// What a sample is worth, in words that only its source reads.
pub(crate) type Payload = [u64; 3];

/// Numbers the successive sets of loaded images.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Generation(pub u32);

/// The root that a stack gets when its walk has ended in this way.
#[inline(always)]
pub(crate) fn marker_for(outcome: Outcome) -> Option<Marker> {
    match outcome.end {
        End::Root => None,
        End::Truncated => Some(Marker::Truncated),
        End::Failed => Some(Marker::UnwindFailed),
    }
}

/// Writes a header for the calling thread, which is `thread`. It owns a reference to the labels, so
/// it must be [read](Record::read). Safe in a signal handler.
#[inline(always)]
pub(super) fn write_header(
    header: &[AtomicU64; HEADER_WORDS],
    (thread, wants_cpu): (ThreadId, bool),
    (generation, marker): (Generation, Option<Marker>),
    payload: &Payload,
) {
    let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
    let [ids, walk, name_low, name_high, first, second, third, labels @ ..] = header;
    ids.store(pair(thread.0, if wants_cpu { task::current_cpu() } else { 0 }), Relaxed);
    walk.store(pair(generation.0, marker.map_or(u32::MAX, |marker| marker as u32)), Relaxed);
    // Read for each sample, since a pool's thread may take a new name for each job.
    let ThreadName([low, high]) = ThreadName::current();
    name_low.store(low, Relaxed);
    name_high.store(high, Relaxed);
    first.store(payload[0], Relaxed);
    second.store(payload[1], Relaxed);
    third.store(payload[2], Relaxed);
    let (stamp, mut index) = (label_store::stamp(thread), 0);
    while index < STAMP_WORDS {
        labels[index].store(stamp[index], Relaxed);
        index += 1;
    }
}

#[derive(Debug)]
pub(crate) struct Record {
    pub thread: ThreadId,
    pub thread_name: ThreadName,
    pub cpu: u32,
    pub labels: SampleLabels,
    pub poll: Option<PollNumber>,
    pub payload: Payload,
    /// That of the tables which the walk used.
    pub generation: Generation,
    pub frames: std::sync::Arc<[RuntimeAddress]>,
    pub marker: Option<Marker>,
    /// It was taken in the parent of this process, before the fork.
    pub is_inherited: bool,
}

impl Record {
    /// # Safety
    /// The header must come from [`write_header`], and be read only once.
    pub(super) unsafe fn read(header: [u64; HEADER_WORDS], frames: &[u64]) -> Self {
        let [ids, walk, name_low, name_high, first, second, third, labels @ ..] = header;
        let labels: Stamp = labels;
        Self {
            thread: ThreadId(ids as u32),
            thread_name: ThreadName([name_low, name_high]),
            cpu: (ids >> 32) as u32,
            // SAFETY: the caller's promise.
            labels: unsafe { SampleLabels::of_stamp(labels) },
            poll: label_store::poll_of(&labels),
            payload: [first, second, third],
            generation: Generation(walk as u32),
            frames: frames.iter().copied().map(RuntimeAddress).collect(),
            marker: Marker::ALL.iter().copied().find(|&marker| marker as u64 == walk >> 32),
            is_inherited: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_reads_back_as_written() {
        for marker in [None, Some(Marker::Truncated), Some(Marker::UnwindFailed)] {
            let (header, thread) = (Default::default(), ThreadId::current());
            crate::labels::scope([("route", "/cart")], || {
                write_header(&header, (thread, false), (Generation(9), marker), &[1, 2, u64::MAX]);
            });
            // SAFETY: the header is fresh.
            let read = unsafe { Record::read(header.map(AtomicU64::into_inner), &[10]) };
            assert_eq!((read.thread, read.thread_name), (thread, ThreadName::current()));
            assert_eq!((read.generation, read.marker), (Generation(9), marker));
            assert_eq!(
                (read.payload, &*read.frames),
                ([1, 2, u64::MAX], &[RuntimeAddress(10)][..])
            );
            assert!(read.labels.iter().eq([("route", "/cart")]));
        }
    }
}
