//! The signal handlers. Everything in this file runs in them, and keeps these rules:
//!
//! 1. Nothing is allocated, no lock is taken and nothing can panic. The C library is not called, so
//!    `errno` stays as it was and the loader is never entered.
//! 2. The walk starts from the interrupted registers, so no frame of ours is in a stack.
//! 3. Memory is read only once it is proven readable, and an image's pages never.
//! 4. Frames go straight into the ring's slot, so a few hundred bytes of stack are enough.
//! 5. A full ring costs a counted loss, never a wait.
//! 6. The handlers stay installed for good, and do nothing when no context is published: with the
//!    default action back, a late signal would kill the host.

use std::ffi::{c_int, c_void};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64};

use super::hints;
use super::thread_state::{ThreadState, ThreadStates, Ticket};
use crate::label_store;
use crate::os::prefetch::Hint;
use crate::os::signal::Signal;
use crate::os::task::{self, ThreadId, ThreadName};
use crate::ring::{Generation, HEADER_WORDS, Header, Origin, Producer};
use crate::stacks::{Published, WAKEUP, conclude};
use crate::unwind::{Interrupted, LiveStack, StackBounds, Tables, walk};

/// The stack that taking a sample needs, with a margin; a test measures it.
const STACK_NEEDED: u64 = if cfg!(unoptimized) { 4096 } else { 1024 };

/// About the size of `sample_known_thread`, with all that is inlined into it.
const CODE_BYTES: usize = 2560;
/// About the size of a record.
const RECORD_BYTES: usize = 512;

/// A thread's name costs a system call, so it is read once in this many samples.
const SAMPLES_PER_NAME: u32 = 64;

pub(super) static CONTEXT: Published<Context> = Published::empty();

/// The number of the threads' timers' signal.
pub(super) static THREAD_SIGNAL: AtomicI32 = AtomicI32::new(0);

/// All that a handler uses. It is replaced whenever the loaded images change.
pub(super) struct Context {
    pub shared: Arc<Shared>,
    pub tables: Arc<Tables>,
    pub generation: Generation,
}

impl Context {
    /// Tells the handler where the parts of this context are. The worker calls it.
    pub(super) fn set_hints(&self) {
        let (shared, (rules, tables)) = (&*self.shared, self.tables.hints());
        let own = [
            Hint::of(self),
            Hint::of(&shared.ring),
            Hint::of(&shared.max_stack),
            Hint::of(&shared.probes_work),
        ];
        let parts = [
            &own[..],
            &shared.threads.hints(),
            &shared.ring.hints(),
            &tables,
            &label_store::hints(),
        ];
        hints::set(rules, parts.concat());
    }
}

/// The part that lasts from start to stop.
pub(super) struct Shared {
    pub ring: Producer,
    pub threads: ThreadStates,
    pub max_stack: usize,
    pub records_cpu: bool,
    pub probes_work: bool,
    pub main_thread: ThreadId,
    pub main_stack_top: u64,
    /// Samples of the threads' timers that found the ring full.
    pub lost: AtomicU64,
    /// Likewise for the process timer.
    pub lost_strays: AtomicU64,
    /// Some thread's alternate stack has no room for two signals at once.
    pub met_small_stack: AtomicBool,
}

impl Shared {
    #[inline]
    fn stack_top_of_current(&self, thread: ThreadId) -> u64 {
        if thread == self.main_thread { self.main_stack_top } else { task::thread_pointer() }
    }

    /// # Safety
    /// As for [`LiveStack::within`].
    #[inline]
    unsafe fn stack_within(&self, bounds: &StackBounds, signal: &Delivery<'_>) -> LiveStack {
        if !self.probes_work {
            return LiveStack::unreadable();
        }
        // SAFETY: the caller's promise.
        unsafe { LiveStack::within(bounds, signal.interrupted.stack_pointer()) }
    }
}

/// How a `siginfo_t` begins when a timer sent it.
#[repr(C)]
struct TimerInfo {
    _signal_and_errno: [c_int; 2],
    code: c_int,
    _padding_and_timer: [c_int; 2],
    overrun: u32,
    ticket: u64,
}

/// How a `ucontext_t` begins.
#[repr(C)]
struct ContextHead {
    _flags_and_link: [u64; 2],
    alternate_stack: libc::stack_t,
}

/// Handles the signal of a thread's own timer.
///
/// # Safety
/// Only the kernel may call it, or a handler that passes the kernel's arguments on.
pub(super) unsafe extern "C" fn on_thread_timer(
    _: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    // SAFETY: the caller's promise.
    let Some(signal) = (unsafe { Delivery::of_our_timer(info, context) }) else { return };
    Hint::of(&CONTEXT).fetch();
    Hint(sample_known_thread as *const () as usize).fetch_all(CODE_BYTES);
    hints::fetch(signal.interrupted.program_counter());
    CONTEXT.read(usize::from(signal.ticket.slot().0), |context| {
        if let Some(state) = context.shared.threads.get(signal.ticket)
            && signal.has_room(&context.shared)
        {
            sample_known_thread(context, state, &signal);
        }
    });
}

/// Handles the signal of the process timer.
///
/// # Safety
/// As for [`on_thread_timer`].
pub(super) unsafe extern "C" fn on_process_timer(
    _: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    /// Where a `ucontext_t` has the interrupted code's signal mask, in words.
    const MASK_WORD: usize = if cfg!(target_arch = "x86_64") { 37 } else { 5 };
    // SAFETY: the caller's promise.
    let Some(signal) = (unsafe { Delivery::of_our_timer(info, context) }) else { return };
    // When both timers expire on one tick, this lands on top of the other handler. That thread is
    // known, so there is nothing to do, and little stack to do it with.
    // SAFETY: the word lies within the context.
    let blocked = unsafe { *context.cast::<u64>().add(MASK_WORD) };
    if blocked & Signal(THREAD_SIGNAL.load(Relaxed)).bit() != 0
        || signal.ticket != Ticket::PROCESS_TIMER
    {
        return;
    }
    CONTEXT.read(context as usize >> 12, |context| {
        if signal.has_room(&context.shared) {
            sample_stray(context, &signal);
        }
    });
}

/// One signal from one of our timers.
struct Delivery<'a> {
    ticket: Ticket,
    periods: u32,
    interrupted: &'a Interrupted,
    alternate_stack: &'a libc::stack_t,
}

impl Delivery<'_> {
    /// # Safety
    /// The pointers must be the arguments of the running handler.
    #[inline]
    unsafe fn of_our_timer(info: *mut libc::siginfo_t, context: *mut c_void) -> Option<Self> {
        // A host that chains to us as to a handler of one argument passes whatever was in the
        // registers. The kernel's structures are just above us on the stack.
        const NEAR: usize = 256 << 10;
        let here = &raw const info as usize;
        let is_near =
            |address: usize| address.wrapping_sub(here) < NEAR && address.is_multiple_of(8);
        if !is_near(info as usize) || !is_near(context as usize) {
            return None;
        }
        // SAFETY: both structures begin as described, and last as long as the handler.
        unsafe {
            let (info, head) = (&*info.cast::<TimerInfo>(), &*context.cast::<ContextHead>());
            let ticket = Ticket(info.ticket);
            (info.code == libc::SI_TIMER && ticket.is_ours()).then(|| Self {
                ticket,
                periods: info.overrun.saturating_add(1),
                interrupted: Interrupted::from_context(context),
                alternate_stack: &head.alternate_stack,
            })
        }
    }

    /// False when a handler of the host's has nearly filled the alternate stack. The time then shows
    /// as unsampled.
    #[inline]
    fn has_room(&self, shared: &Shared) -> bool {
        let (bottom, size) =
            (self.alternate_stack.ss_sp as u64, self.alternate_stack.ss_size as u64);
        let room = (self as *const Self as u64).wrapping_sub(bottom);
        if room >= size {
            return true;
        }
        if room < (size - room).saturating_add(STACK_NEEDED) {
            shared.met_small_stack.store(true, Relaxed);
        }
        room >= STACK_NEEDED
    }
}

#[inline(never)]
fn sample_known_thread(context: &Context, state: &ThreadState, signal: &Delivery<'_>) {
    let shared = &*context.shared;
    let thread = ThreadId(state.thread.load(Relaxed));
    let samples = state.samples.load(Relaxed);
    state.samples.store(samples.wrapping_add(1), Relaxed);
    if samples == 0 {
        state.bounds.reset(shared.stack_top_of_current(thread));
    }
    if samples.is_multiple_of(SAMPLES_PER_NAME) {
        let ThreadName([low, high]) = ThreadName::current();
        state.name[0].store(low, Relaxed);
        state.name[1].store(high, Relaxed);
    }
    let name = ThreadName([state.name[0].load(Relaxed), state.name[1].load(Relaxed)]);
    // SAFETY: only this thread gets the ticket's signals, and its first one reset the bounds.
    let mut stack = unsafe { shared.stack_within(&state.bounds, signal) };
    if !record(context, signal, &mut stack, (thread, name), Origin::ThreadTimer) {
        state.lost_periods.fetch_add(signal.periods, Relaxed);
        shared.lost.fetch_add(1, Relaxed);
    }
}

#[inline(never)]
fn sample_stray(context: &Context, signal: &Delivery<'_>) {
    let (thread, bounds) = ((ThreadId::current(), ThreadName::current()), StackBounds::default());
    bounds.reset(context.shared.stack_top_of_current(thread.0));
    // SAFETY: the bounds have just been reset for this thread.
    let mut stack = unsafe { context.shared.stack_within(&bounds, signal) };
    if !record(context, signal, &mut stack, thread, Origin::ProcessTimer) {
        context.shared.lost_strays.fetch_add(1, Relaxed);
    }
}

/// False if the ring was full.
#[cfg_attr(not(unoptimized), inline(always))]
fn record(
    context: &Context,
    signal: &Delivery<'_>,
    stack: &mut LiveStack,
    (thread, name): (ThreadId, ThreadName),
    origin: Origin,
) -> bool {
    let shared = &*context.shared;
    label_store::hint_for(thread).fetch();
    let Some(claim) = shared.ring.claim() else { return false };
    Hint::of(claim.words).fetch_to_write(RECORD_BYTES);
    let (header_words, frames) = claim.words.split_at_checked(HEADER_WORDS).unwrap_or_default();
    let (depth, outcome) =
        walk(&context.tables, signal.interrupted, stack, shared.max_stack, |index, address| {
            if let Some(frame) = frames.get(index) {
                frame.store(address.0, Relaxed);
            }
        });
    let header = Header {
        thread,
        name,
        cpu: if shared.records_cpu { task::current_cpu() } else { 0 },
        periods: signal.periods,
        generation: context.generation,
        origin,
        ending: conclude(outcome),
        labels: label_store::stamp(thread),
    };
    for (word, value) in header_words.iter().zip(&header.encode()) {
        word.store(*value, Relaxed);
    }
    claim.publish(HEADER_WORDS.wrapping_add(depth));
    if shared.ring.is_half_full() {
        WAKEUP.notify();
    }
    true
}
