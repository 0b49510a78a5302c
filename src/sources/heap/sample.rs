//! What the allocator calls. All of it keeps the rules of [`capture`](crate::capture), except that it
//! may call the maths library. So the CPU source's handler may interrupt it anywhere. Its thread-locals have no destructors, so they work
//! while a thread is torn down.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::countdown;
use super::marks::{self, FreeCount};
use super::table::{BlockId, Detached, Fate, Table};
use crate::capture::{Capture, Channel, Delivery, Payload};
use crate::os::fork::{self, Incarnation};
use crate::os::task::{self, ThreadId};
use crate::os::thread;
use crate::tally::Weight;
use crate::unwind::{Interrupted, LiveStack, StackBounds};

const NO_BLOCK: u64 = u64::MAX;

/// Leaves out [`sample`], and the allocator's slow path that calls it.
pub(super) static CHANNEL: Channel = Channel::skipping_frames(2);
/// Room for 57,344 blocks.
pub(super) static TABLE: Table<8192> = Table::new();
/// Samples that found the table full.
pub(super) static UNTRACKED: AtomicU64 = AtomicU64::new(0);

/// False for nearly every block that was not sampled, and never for one that was.
#[inline(always)]
pub(crate) fn may_be_sampled(block: *mut u8) -> bool {
    TABLE.may_hold(block.addr())
}

/// Takes hold of the block's entry, if it was sampled.
pub(crate) fn detach(block: *mut u8) -> Option<Detached<'static, 8192>> {
    TABLE.detach(block.addr())
}

/// The block is being freed.
pub(crate) fn release(entry: Detached<'static, 8192>) {
    let (block, bytes) = entry.describe();
    marks::note_free(block, bytes);
    entry.release();
}

/// Follows an allocation that was due, whether it failed or not.
#[inline(never)]
pub(crate) fn sample(address: *mut u8, size: usize) {
    let Some(weight) = countdown::weigh(size).filter(|_| !address.is_null()) else { return };
    let block = TABLE.insert(address.addr(), weight);
    let fate = match thread::is_agents() {
        true => Fate::Agent,
        false => send(&Interrupted::here(), block, weight),
    };
    if fate != Fate::Sent {
        let [bytes, objects] = unrecorded(fate);
        bytes.fetch_add(weight.amount, Relaxed);
        objects.fetch_add(weight.objects, Relaxed);
    }
    match block {
        Some(block) => {
            TABLE.set_fate(block, fate);
            marks::note_allocation(weight.amount, fate != Fate::Agent);
        }
        None => _ = UNTRACKED.fetch_add(1, Relaxed),
    }
}

fn send(registers: &Interrupted, block: Option<BlockId>, weight: Weight) -> Fate {
    thread_local! {
        static BOUNDS: StackBounds = const { StackBounds::new() };
        static HAS_TOP: Cell<bool> = const { Cell::new(false) };
        /// This thread's id, which costs a system call, and the count of forks for which it holds.
        static ID: Cell<(ThreadId, Option<u32>)> = const { Cell::new((ThreadId(0), None)) };
    }
    let forks = fork::count();
    if forks.is_none() || ID.get().1 != forks {
        ID.set((ThreadId::current(), forks));
    }
    let thread = ID.get().0;
    let stack = BOUNDS.with(|bounds| {
        if !HAS_TOP.replace(true) {
            bounds.reset(task::stack_top(thread));
        }
        // SAFETY: the bounds are this thread's own, and have been reset for its top.
        unsafe { LiveStack::within(bounds, registers.stack_pointer()) }
    });
    let objects = FreeCount::now().low_bits() << 32 | weight.objects.min(u32::MAX.into());
    let payload = [weight.amount, objects, block.map_or(NO_BLOCK, BlockId::to_word)];
    match CHANNEL.capture(&mut Capture { thread, registers, stack, payload }) {
        Delivery::Sent => Fate::Sent,
        Delivery::RingFull => Fate::Lost,
        Delivery::NoAgent => Fate::Unsampled,
    }
}

/// A sample's weight and, unless the table was full, its block and when that was allocated.
pub(super) fn read_payload(
    [amount, objects, block]: Payload,
) -> (Weight, Option<(BlockId, FreeCount)>) {
    let tracked = (BlockId::from_word(block), FreeCount::from_low_bits(objects >> 32));
    (Weight { amount, objects: objects as u32 as u64 }, (block != NO_BLOCK).then_some(tracked))
}

/// What has been allocated with this fate, and so without a record, since the last call.
pub(super) fn take_unrecorded(fate: Fate) -> Weight {
    let [amount, objects] = unrecorded(fate).each_ref().map(|sum| sum.swap(0, Relaxed));
    Weight { amount, objects }
}

/// Bytes and objects. What a parent left in them is its own to report, or each child would too.
fn unrecorded(fate: Fate) -> &'static [AtomicU64; 2] {
    static SUMS: [[AtomicU64; 2]; 4] = [const { [const { AtomicU64::new(0) }; 2] }; 4];
    static OWNER: AtomicU64 = AtomicU64::new(0);
    let process = Incarnation::current().to_word();
    if ![0, process].contains(&OWNER.swap(process, Relaxed)) {
        SUMS.as_flattened().iter().for_each(|sum| sum.store(0, Relaxed));
    }
    &SUMS[fate as usize % SUMS.len()]
}
