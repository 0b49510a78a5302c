//! The host's end of a channel. All of it runs in the signal handler or in the allocator.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::hints::Hints;
use super::published::Published;
use super::record::{self, Generation, HEADER_WORDS, Payload, marker_for};
use super::ring::Producer;
use super::saved;
use crate::image::RuntimeAddress;
use crate::label_store;
use crate::os::prefetch::Hint;
use crate::os::task::ThreadId;
use crate::os::wakeup::Wakeup;
use crate::unwind::{Interrupted, LiveStack, Tables, walk};

/// Wakes the sampling thread.
pub(crate) static WAKE_SAMPLING_THREAD: Wakeup = Wakeup::new();

/// A walk has met code that the tables lack, and has woken the sampling thread to look for a new
/// library. Until that thread clears it, no other walk does.
pub(crate) static MET_UNKNOWN_CODE: AtomicBool = AtomicBool::new(false);

/// About the size of a record.
const RECORD_BYTES: usize = 512;

/// A source's way to the sampling thread. Each source has one, in a static.
pub(crate) struct Channel {
    pub(super) hints: Hints,
    pub(super) setup: Published<CaptureSetup>,
    /// Samples that found the ring full.
    pub(super) lost: AtomicU64,
    /// The innermost frames, which are the source's own and are left out.
    pub(super) own_frames: usize,
}

/// What a capture needs from the agent. It is replaced whenever the tables change.
pub(super) struct CaptureSetup {
    pub ring: Producer,
    pub tables: Arc<Tables>,
    pub generation: Generation,
    pub max_stack: usize,
    pub wants_cpu: bool,
}

/// What to capture.
pub(crate) struct Capture<'a> {
    /// The calling thread.
    pub thread: ThreadId,
    pub registers: &'a Interrupted,
    pub stack: LiveStack,
    pub payload: Payload,
}

/// What became of a capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Delivery {
    Sent,
    RingFull,
    NoAgent,
}

impl Channel {
    pub(crate) const fn skipping_frames(own_frames: usize) -> Self {
        let (hints, lost) = (Hints::new(), AtomicU64::new(0));
        Self { hints, setup: Published::empty(), lost, own_frames }
    }

    /// Leaves the parent's agent, in a forked child.
    ///
    /// # Safety
    /// No thread may be capturing.
    pub(crate) unsafe fn forget(&self) {
        // SAFETY: the caller's promise.
        unsafe { self.setup.forget() };
    }

    /// Asks the CPU for the memory that a capture at `leaf` will use.
    #[inline(always)]
    pub(crate) fn prefetch(&self, leaf: RuntimeAddress) {
        Hint::of(&self.setup).fetch();
        self.hints.fetch(leaf);
    }

    #[cfg_attr(not(unoptimized), inline(always))]
    pub(crate) fn capture(&'static self, capture: &mut Capture<'_>) -> Delivery {
        label_store::hint_for(capture.thread).fetch();
        let delivery = self.setup.read(capture.thread.0 as usize, |setup| {
            if setup.tables.is_empty() && self.save(capture, setup.generation) {
                Delivery::Sent
            } else {
                self.send(setup, capture)
            }
        });
        match delivery {
            Some(delivery) => delivery,
            None if self.save(capture, Generation(0)) => Delivery::Sent,
            None => Delivery::NoAgent,
        }
    }

    #[cfg_attr(not(unoptimized), inline(always))]
    fn send(&self, setup: &CaptureSetup, capture: &mut Capture<'_>) -> Delivery {
        let claim = setup.ring.claim();
        let parts = claim.as_ref().and_then(|claim| claim.words.split_first_chunk());
        let (Some(claim), Some((header, frames))) = (claim, parts) else {
            self.lost.fetch_add(1, Relaxed);
            return Delivery::RingFull;
        };
        Hint::of(header).fetch_to_write(RECORD_BYTES);
        let (skipped, bound) = (self.own_frames, setup.max_stack.wrapping_add(self.own_frames));
        let (depth, outcome) =
            walk(&setup.tables, capture.registers, &mut capture.stack, bound, |index, address| {
                if let Some(frame) = frames.get(index.wrapping_sub(skipped)) {
                    frame.store(address.0, Relaxed);
                }
            });
        let walked = (setup.generation, marker_for(outcome));
        record::write_header(header, (capture.thread, setup.wants_cpu), walked, &capture.payload);
        claim.publish(HEADER_WORDS.wrapping_add(depth.saturating_sub(skipped)));
        if setup.ring.is_half_full()
            || outcome.met_unknown_code && !MET_UNKNOWN_CODE.swap(true, Relaxed)
        {
            WAKE_SAMPLING_THREAD.notify();
        }
        Delivery::Sent
    }

    #[cold]
    #[inline(never)]
    fn save(&'static self, capture: &mut Capture<'_>, generation: Generation) -> bool {
        let Capture { thread, registers, stack, payload } = capture;
        let Some(header) = saved::reserve(self.id(), registers, stack) else { return false };
        record::write_header(header.words, (*thread, true), (generation, None), payload);
        header.publish();
        if saved::is_filling() {
            WAKE_SAMPLING_THREAD.notify();
        }
        true
    }

    pub(super) fn id(&'static self) -> saved::ChannelId {
        saved::ChannelId(std::ptr::from_ref(self).addr() as u64)
    }
}
