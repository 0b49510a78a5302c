//! The sampling thread's end of a channel: it publishes what a capture needs, and takes the records.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::channel::{CaptureSetup, Channel};
use super::published::Publisher;
use super::record::{Generation, HEADER_WORDS, Record, marker_for};
use super::ring::{self, Consumer, Producer};
use super::saved;
use crate::image::PerfMap;
use crate::label_store;
use crate::os::prefetch::Hint;
use crate::os::{pace, process};
use crate::tally::{Distinctions, ImageSet};
use crate::unwind::{Tables, walk};

/// The most memory of one ring.
const RING_BYTES: usize = 4 << 20;

/// What the user wants of every stack.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StackOptions {
    pub max_stack: usize,
    pub separate: Distinctions,
}

/// The code in the process. The tables cover those of the images that have been compiled so far.
#[derive(Clone)]
pub(crate) struct LoadedCode {
    pub generation: Generation,
    pub images: Arc<ImageSet>,
    pub tables: Arc<Tables>,
    pub generated: Arc<Mutex<PerfMap>>,
}

/// Captures are taken from the first [`publish`](Self::publish) until this is dropped.
pub(crate) struct Drain {
    channel: &'static Channel,
    options: StackOptions,
    publisher: Publisher<'static, CaptureSetup>,
    producer: Producer,
    consumer: Consumer,
}

impl Drain {
    /// The ring has room for `slots` records, if that is not too much memory.
    pub(crate) fn new(channel: &'static Channel, slots: usize, options: StackOptions) -> Self {
        let slot_words = HEADER_WORDS + options.max_stack;
        // The ring rounds up to a power of two.
        let most_slots = 1 << (RING_BYTES / (slot_words * 8)).ilog2();
        let (producer, consumer) = ring::ring(slots.min(most_slots), slot_words);
        process::release_pages(consumer.words());
        channel.lost.store(0, Relaxed);
        Self { channel, options, publisher: Publisher::new(&channel.setup), producer, consumer }
    }

    pub(crate) fn publish(&mut self, code: &LoadedCode) {
        self.publisher.publish(Some(CaptureSetup {
            ring: self.producer.clone(),
            tables: code.tables.clone(),
            generation: code.generation,
            max_stack: self.options.max_stack,
            wants_cpu: self.options.separate.cpus,
        }));
        self.channel.setup.read(0, |setup| {
            let (rules, tables) = setup.tables.hints();
            let lines = [Hint::of(setup)].into_iter().chain(setup.ring.hints()).chain(tables);
            self.channel.hints.set(rules, lines.chain(label_store::hints()));
        });
    }

    /// Empties the ring. Also frees the tables that no capture can be reading any more.
    pub(crate) fn take(&mut self) -> Vec<Record> {
        let mut records = Vec::new();
        self.consumer.drain(|words| {
            // SAFETY: only `Channel::send` writes to the ring, and a drain gives out each record once.
            let read = |(&header, frames)| unsafe { Record::read(header, frames) };
            records.extend(words.split_first_chunk().map(read));
        });
        self.publisher.collect();
        records
    }

    /// How many samples have found the ring full.
    pub(crate) fn lost(&self) -> u64 {
        self.channel.lost.load(Relaxed)
    }

    /// Walks saved stacks with `tables`. Each record comes with the index
    /// of its drain; those of other channels are dropped.
    pub(crate) fn take_saved(
        entries: saved::Entries,
        drains: &[Option<&Self>],
        tables: &Tables,
    ) -> Vec<(usize, Record)> {
        let mut records = Vec::new();
        entries.take(|channel, record, mut stack| {
            pace::step();
            let mut numbered = drains.iter().enumerate().filter_map(|(at, it)| Some((at, (*it)?)));
            let Some((index, drain)) = numbered.find(|(_, it)| it.channel.id() == channel) else {
                return;
            };
            let (skipped, mut frames) = (drain.channel.own_frames, Vec::new());
            let bound = drain.options.max_stack + skipped;
            let (depth, outcome) =
                walk(tables, &stack.registers(), &mut stack, bound, |at, frame| {
                    frames.truncate(at);
                    frames.push(frame);
                });
            let frames = frames.get(skipped..depth).unwrap_or_default().into();
            records.push((index, Record { frames, marker: marker_for(outcome), ..record }));
        });
        records
    }
}

impl Drop for Drain {
    fn drop(&mut self) {
        self.publisher.withdraw();
        // The last records hold labels, which must be let go.
        self.take();
    }
}
