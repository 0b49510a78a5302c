//! Takes a sample. Everything here runs inside the allocator, and keeps these rules:
//!
//! 1. Nothing is allocated or freed, no lock is taken, and nothing can panic.
//! 2. Thread-locals have no destructors, so they work while a thread is torn down.
//! 3. All that is shared with the CPU sampler's handler is lock-free, so it may interrupt anywhere.
//! 4. A full ring or table costs a counted loss, never a wait.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use super::record::{HEADER_WORDS, Header};
use super::table::{BlockId, Fate};
use super::weight::SharedWeight;
use super::{TABLE, Weight, countdown, early};
use crate::label_store;
use crate::os::task::{self, ThreadId, ThreadName};
use crate::os::{probe, process, thread};
use crate::ring::{Ending, Generation, Producer};
use crate::stacks::{Published, WAKEUP, conclude};
use crate::unwind::{Interrupted, LiveStack, Stack, StackBounds, Tables, walk};

/// [`sample`], and the allocator's slow path that calls it.
const OWN_FRAMES: usize = 2;

pub(super) static CONTEXT: Published<Context> = Published::empty();
/// What was allocated and has no record, by [`Fate`].
static UNRECORDED: [SharedWeight; 4] = [const { SharedWeight::new() }; 4];
/// Samples that found the ring full.
pub(super) static LOST: AtomicU64 = AtomicU64::new(0);
/// Samples that found the table full.
pub(super) static UNTRACKED: AtomicU64 = AtomicU64::new(0);

/// What a sample needs from the agent. It is replaced whenever the loaded images change.
pub(super) struct Context {
    pub ring: Producer,
    pub tables: Arc<Tables>,
    pub generation: Generation,
    pub max_stack: usize,
    pub records_thread: bool,
    pub records_cpu: bool,
}

/// What a parent left in the sums is its own to report, or each of its children would too.
pub(super) fn unrecorded(fate: Fate) -> &'static SharedWeight {
    static OWNER: AtomicU32 = AtomicU32::new(0);
    let process = std::process::id();
    if ![0, process].contains(&OWNER.swap(process, Relaxed)) {
        UNRECORDED.iter().for_each(|sum| _ = sum.take());
    }
    &UNRECORDED[fate as usize % UNRECORDED.len()]
}

/// Follows an allocation that was due, whether it failed or not.
#[inline(never)]
pub(in crate::heap) fn sample(address: *mut u8, size: usize) {
    let Some(weight) = countdown::weigh(size).filter(|_| !address.is_null()) else { return };
    let block = TABLE.insert(address.addr(), weight);
    let fate = match thread::is_agents() {
        true => Fate::Agent,
        false => send(&Interrupted::here(), block, weight),
    };
    if fate != Fate::Sent {
        unrecorded(fate).add(weight);
    }
    match block {
        Some(block) => TABLE.set_fate(block, fate),
        None => _ = UNTRACKED.fetch_add(1, Relaxed),
    }
}

fn send(here: &Interrupted, block: Option<BlockId>, weight: Weight) -> Fate {
    let header = |records_thread: bool, records_cpu: bool| Header {
        thread: if records_thread { ThreadId::current() } else { ThreadId(0) },
        cpu: if records_cpu { task::current_cpu() } else { 0 },
        name: ThreadName::current(),
        weight,
        block,
        labels: label_store::stamp(ThreadId::current()),
        generation: Generation::default(),
        ending: Ending::Failed,
    };
    let mut fate = None;
    CONTEXT.read(here.stack_pointer() as usize >> 12, |context| {
        let Some(claim) = context.ring.claim() else {
            LOST.fetch_add(1, Relaxed);
            return fate = Some(Fate::Lost);
        };
        let (header_words, frames) = claim.words.split_at_checked(HEADER_WORDS).unwrap_or_default();
        let store = |index: usize, address| {
            if let Some(frame) = frames.get(index) {
                frame.store(address, Relaxed);
            }
        };
        let (depth, ending) =
            walk_callers(&context.tables, here, &mut own_stack(here), context.max_stack, store);
        let header = header(context.records_thread, context.records_cpu);
        let header = Header { generation: context.generation, ending, ..header };
        for (word, value) in header_words.iter().zip(header.encode()) {
            word.store(value, Relaxed);
        }
        claim.publish(HEADER_WORDS + depth);
        if context.ring.is_half_full() {
            WAKEUP.notify();
        }
        fate = Some(Fate::Sent);
    });
    fate.unwrap_or_else(|| match early::save(|| header(true, true), here, own_stack(here)) {
        true => Fate::Sent,
        false => Fate::Unsampled,
    })
}

/// Like [`walk`], from registers taken in [`sample`], and without the allocator's frames.
pub(super) fn walk_callers(
    tables: &Tables,
    here: &Interrupted,
    stack: &mut impl Stack,
    max_stack: usize,
    mut record: impl FnMut(usize, u64),
) -> (usize, Ending) {
    let (depth, outcome) = walk(tables, here, stack, max_stack + OWN_FRAMES, |index, address| {
        if let Some(index) = index.checked_sub(OWN_FRAMES) {
            record(index, address.0);
        }
    });
    (depth.saturating_sub(OWN_FRAMES), conclude(outcome))
}

fn own_stack(here: &Interrupted) -> LiveStack {
    thread_local! {
        static BOUNDS: StackBounds = const { StackBounds::new() };
        static HAS_TOP: Cell<bool> = const { Cell::new(false) };
    }
    if !probes_work() {
        return LiveStack::unreadable();
    }
    BOUNDS.with(|bounds| {
        if !HAS_TOP.replace(true) {
            let is_main = ThreadId::current() == ThreadId::main();
            bounds.reset(if is_main { process::main_stack_top() } else { task::thread_pointer() });
        }
        // SAFETY: the bounds are this thread's own, and have been reset for its top.
        unsafe { LiveStack::within(bounds, here.stack_pointer()) }
    })
}

/// Samples begin before the agent does, so the first one finds out.
fn probes_work() -> bool {
    const UNKNOWN: u8 = 2;
    static ANSWER: AtomicU8 = AtomicU8::new(UNKNOWN);
    if ANSWER.load(Relaxed) == UNKNOWN {
        ANSWER.store(probe::works().into(), Relaxed);
    }
    ANSWER.load(Relaxed) == 1
}
