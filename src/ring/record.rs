//! What a slot holds: a header, and then one word a frame, the leaf first.
//!
//! | word | low half | high half |
//! |---|---|---|
//! | 0 | thread id | CPU |
//! | 1 | periods | generation |
//! | 2 | origin | ending |
//! | 3, 4 | thread name | |
//! | 5 to 9 | labels | |

use crate::label_store::{STAMP_WORDS, Stamp};
use crate::os::task::{ThreadId, ThreadName};

pub(crate) const HEADER_WORDS: usize = 5 + STAMP_WORDS;

/// Numbers the sets of loaded images that the handler has been given, one after the other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Generation(pub u32);

/// Which timer asked for a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    ThreadTimer,
    ProcessTimer,
}

/// Why a stack has no more frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Root,
    Truncated,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub thread: ThreadId,
    pub name: ThreadName,
    pub cpu: u32,
    /// How often the timer expired for this one signal.
    pub periods: u32,
    pub generation: Generation,
    pub origin: Origin,
    pub ending: Ending,
    pub labels: Stamp,
}

impl Header {
    /// Safe in a signal handler.
    #[inline]
    pub(crate) fn encode(&self) -> [u64; HEADER_WORDS] {
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        [
            pair(self.thread.0, self.cpu),
            pair(self.periods, self.generation.0),
            pair(self.origin as u32, self.ending as u32),
            self.name.0[0],
            self.name.0[1],
            self.labels[0],
            self.labels[1],
            self.labels[2],
            self.labels[3],
            self.labels[4],
        ]
    }

    /// Takes the first record off what a drain has collected: its header and its frames.
    pub(crate) fn take<'a>(drained: &mut &'a [u64]) -> Option<(Self, &'a [u64])> {
        let (&length, rest) = drained.split_first()?;
        let (record, rest) = rest.split_at_checked(length as usize)?;
        let (&[place, weight, kind, name_low, name_high, labels @ ..], frames) =
            record.split_first_chunk::<HEADER_WORDS>()?;
        *drained = rest;
        let header = Self {
            thread: ThreadId(place as u32),
            name: ThreadName([name_low, name_high]),
            cpu: (place >> 32) as u32,
            periods: weight as u32,
            generation: Generation((weight >> 32) as u32),
            origin: *[Origin::ThreadTimer, Origin::ProcessTimer].get(kind as u32 as usize)?,
            ending: *[Ending::Root, Ending::Truncated, Ending::Failed]
                .get((kind >> 32) as usize)?,
            labels,
        };
        Some((header, frames))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_reads_back_as_written() {
        for origin in [Origin::ThreadTimer, Origin::ProcessTimer] {
            for ending in [Ending::Root, Ending::Truncated, Ending::Failed] {
                let header = Header {
                    thread: ThreadId(u32::MAX),
                    name: ThreadName::from_bytes(b"fifteen letters"),
                    cpu: 7,
                    periods: u32::MAX - 1,
                    generation: Generation(9),
                    origin,
                    ending,
                    labels: [1, 2, 3, 4, 5],
                };
                let drained =
                    [&[HEADER_WORDS as u64 + 2], &header.encode()[..], &[10, 20]].concat();
                let mut rest = &drained[..];
                assert_eq!(Header::take(&mut rest), Some((header, &[10, 20][..])));
                assert_eq!(Header::take(&mut rest), None);
            }
        }
    }
}
