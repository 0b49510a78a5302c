//! Takes a leaf's stack, and marks where in it the watched future begins.

use std::cell::Cell;
use std::hint::black_box;
use std::ops::Range;

use super::events::{LeafIndex, ProbeId};
use crate::capture::{Capture, Channel, Delivery, Payload};
use crate::image::RuntimeAddress;
use crate::os::task::{self, ThreadId};
use crate::unwind::{Interrupted, LiveStack, StackBounds};

/// Leaves out [`capture`].
pub(super) static CHANNEL: Channel = Channel::skipping_frames(1);

/// Sends the calling thread's stack. False if there was no room for it.
#[inline(never)]
pub(super) fn capture(probe: ProbeId, leaf: LeafIndex) -> bool {
    thread_local! {
        /// With the thread that they are for: a forked child's has another id.
        static BOUNDS: (StackBounds, Cell<ThreadId>) =
            const { (StackBounds::new(), Cell::new(ThreadId(0))) };
    }
    let (registers, thread) = (&Interrupted::here(), ThreadId::current());
    let stack = BOUNDS.with(|(bounds, owner)| {
        if owner.replace(thread) != thread {
            bounds.reset(task::stack_top(thread));
        }
        // SAFETY: the bounds are this thread's own, and have been reset for its top.
        unsafe { LiveStack::within(bounds, registers.stack_pointer()) }
    });
    let payload = [probe.0, leaf.0.into(), 0];
    CHANNEL.capture(&mut Capture { thread, registers, stack, payload }) == Delivery::Sent
}

pub(super) fn read_payload([probe, leaf, _]: Payload) -> (ProbeId, LeafIndex) {
    (ProbeId(probe), LeafIndex(leaf as u8))
}

/// The addresses of the frame at which a chain is cut. They need no symbols to be found.
pub(super) fn root_code() -> Range<RuntimeAddress> {
    as_root(&mut || ())
}

/// Calls `work` from a frame that is in [`root_code`], which it returns.
#[inline(never)]
pub(super) fn as_root(work: &mut dyn FnMut()) -> Range<RuntimeAddress> {
    let before = Interrupted::here().program_counter();
    black_box(work)();
    before..Interrupted::here().program_counter()
}
