//! What the allocator tells the worker about a sample: a header, and then its stack.
//!
//! | word | low half | high half |
//! |---|---|---|
//! | 0 | thread id | CPU |
//! | 1, 2 | thread name | |
//! | 3, 4 | objects; bytes | |
//! | 5 | slot, or all ones | serial number |
//! | 6 to 10 | labels | |
//! | 11 | generation | ending |

use super::Weight;
use super::table::BlockId;
use crate::label_store::{STAMP_WORDS, Stamp};
use crate::os::task::{ThreadId, ThreadName};
use crate::ring::{Ending, Generation};

pub(super) const HEADER_WORDS: usize = 7 + STAMP_WORDS;
const NO_BLOCK: u64 = u64::MAX;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Header {
    pub thread: ThreadId,
    pub cpu: u32,
    pub name: ThreadName,
    pub weight: Weight,
    /// `None` if the table was full.
    pub block: Option<BlockId>,
    pub labels: Stamp,
    pub generation: Generation,
    pub ending: Ending,
}

impl Header {
    /// The words own the labels from now on.
    pub(super) fn encode(self) -> [u64; HEADER_WORDS] {
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let labels = self.labels;
        [
            pair(self.thread.0, self.cpu),
            self.name.0[0],
            self.name.0[1],
            self.weight.objects,
            self.weight.bytes,
            self.block.map_or(NO_BLOCK, |block| pair(block.slot, block.serial)),
            labels[0],
            labels[1],
            labels[2],
            labels[3],
            labels[4],
            pair(self.generation.0, self.ending as u32),
        ]
    }

    /// Splits a record into its header and the rest.
    ///
    /// # Safety
    /// The record must begin with words from [`encode`](Self::encode), which are decoded only once.
    pub(super) unsafe fn decode(record: &[u64]) -> Option<(Self, &[u64])> {
        let (&[place, name_low, name_high, objects, bytes, block, labels @ .., walk], rest) =
            record.split_first_chunk::<HEADER_WORDS>()?;
        let high = |word: u64| (word >> 32) as u32;
        let header = Self {
            thread: ThreadId(place as u32),
            cpu: high(place),
            name: ThreadName([name_low, name_high]),
            weight: Weight { objects, bytes },
            block: (block != NO_BLOCK).then(|| BlockId { slot: block as u32, serial: high(block) }),
            labels,
            generation: Generation(walk as u32),
            ending: *[Ending::Root, Ending::Truncated, Ending::Failed].get(high(walk) as usize)?,
        };
        Some((header, rest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_reads_back_as_written() {
        let labelled = [1, 2, 3, 4, 5];
        for (block, labels, ending) in [
            (None, Stamp::default(), Ending::Failed),
            (Some(BlockId { slot: 3, serial: 4 }), labelled, Ending::Truncated),
        ] {
            let header = Header {
                thread: ThreadId(u32::MAX),
                cpu: 7,
                name: ThreadName::from_bytes(b"fifteen letters"),
                weight: Weight { objects: 5, bytes: 1 << 40 },
                block,
                labels,
                generation: Generation(9),
                ending,
            };
            let record = [&header.clone().encode()[..], &[10, 20]].concat();
            // SAFETY: the words are fresh from `encode`.
            assert_eq!(unsafe { Header::decode(&record) }, Some((header, &[10, 20][..])));
        }
    }
}
