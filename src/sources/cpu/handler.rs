//! The handler of the sampling signal. Everything in this file runs in it, under the rules of
//! [`capture`](crate::capture).
//!
//! The walk starts from the interrupted registers, so no frame of ours is in a stack. The handler stays
//! installed for good, and does nothing while no clock is published: with the default action back, a
//! late signal would kill the host.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::clock::{Clock, Expiry};
use super::states::{CLOCK, FIRST_TICKS, ThreadState, Ticket};
use crate::capture::{Capture, Channel, Delivery, Payload};
use crate::os::prefetch::Hint;
use crate::os::task;
use crate::unwind::{Interrupted, LiveStack};

/// The stack that taking a sample needs, with a margin; a test measures it.
const STACK_NEEDED: usize = if cfg!(unoptimized) { 4096 } else { 1024 };

/// About the size of `sample`, with all that is inlined into it.
const CODE_BYTES: usize = 2560;

pub(super) static CHANNEL: Channel = Channel::skipping_frames(0);
/// The nanoseconds of the samples that found the ring full.
pub(super) static LOST_TIME: AtomicU64 = AtomicU64::new(0);

/// What a sample stands for.
pub(super) struct Worth {
    pub nanos: u64,
    /// It is a thread's first, and its worth is only an estimate: see [`FIRST_TICKS`].
    pub is_first_tick: bool,
    pub ticket: Ticket,
}

impl Worth {
    #[inline(always)]
    fn to_payload(&self) -> Payload {
        [self.nanos, self.is_first_tick as u64, self.ticket.0]
    }

    pub(super) fn from_payload([nanos, is_first_tick, ticket]: Payload) -> Self {
        Self { nanos, is_first_tick: is_first_tick != 0, ticket: Ticket(ticket) }
    }
}

/// How a `ucontext_t` begins.
#[repr(C)]
struct ContextHead {
    _flags_and_link: [u64; 2],
    alternate_stack: libc::stack_t,
}

/// # Safety
/// Only the kernel may call it, or a handler that passes the kernel's arguments on.
pub(super) unsafe extern "C" fn on_timer(
    _: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    // A host that chains to us as to a handler of one argument passes whatever was in the
    // registers. The kernel's structures are just above us on the stack.
    const NEAR: usize = 256 << 10;
    let here = &raw const info as usize;
    let is_near = |address: usize| address.wrapping_sub(here) < NEAR && address & 7 == 0;
    if !is_near(info as usize) || !is_near(context as usize) {
        return;
    }
    // SAFETY: both structures are the kernel's, and last as long as the handler.
    let (expiry, registers, head) = unsafe {
        (Expiry::of(info), Interrupted::from_context(context), &*context.cast::<ContextHead>())
    };
    // A handler of the host's may have nearly filled the alternate stack. The time then shows as
    // unsampled. On any other stack, `room` is huge.
    let room = here.wrapping_sub(head.alternate_stack.ss_sp as usize);
    let (Some(expiry), STACK_NEEDED..) = (expiry, room) else { return };
    let ticket = Ticket(expiry.ticket);
    ticket.hint().fetch();
    Hint(sample as *const () as usize).fetch_all(CODE_BYTES);
    CHANNEL.prefetch(registers.program_counter());
    CLOCK.read(ticket.place(), |clock| {
        if let Some(state) = ticket.state() {
            sample(clock, state, expiry, registers);
        }
    });
}

#[inline(never)]
fn sample(clock: &Clock, state: &ThreadState, expiry: Expiry, registers: &Interrupted) {
    let mut worth = if state.has_sampled.load(Relaxed) {
        Worth { nanos: clock.worth(expiry), is_first_tick: false, ticket: Ticket(expiry.ticket) }
    } else {
        begin(clock, state, expiry)
    };
    // A late signal's overruns may cover time that the census has booked as unsampled.
    if state.written_off.load(Relaxed) != 0 {
        let overrun = worth.nanos.saturating_sub(clock.period.max(clock.tick));
        worth.nanos -= state.written_off.swap(0, Relaxed).min(overrun);
    }
    state.booked_to.fetch_add(worth.nanos, Relaxed);
    // SAFETY: only this thread gets the ticket's signals, and its first one reset the bounds.
    let stack = unsafe { LiveStack::within(&state.bounds, registers.stack_pointer()) };
    let mut capture =
        Capture { thread: state.thread(), registers, stack, payload: worth.to_payload() };
    if !matches!(CHANNEL.capture(&mut capture), Delivery::Sent) {
        LOST_TIME.fetch_add(worth.nanos, Relaxed);
        FIRST_TICKS.fetch_sub(if worth.is_first_tick { worth.nanos as i64 } else { 0 }, Relaxed);
    }
}

/// For a timer's first signal.
#[cold]
#[inline(never)]
fn begin(clock: &Clock, state: &ThreadState, expiry: Expiry) -> Worth {
    state.has_sampled.store(true, Relaxed);
    state.bounds.reset(task::stack_top(state.thread()));
    let nanos = clock.first_worth(state.timer(), expiry);
    let is_first_tick = nanos == clock.tick;
    FIRST_TICKS.fetch_add(if is_first_tick { nanos as i64 } else { 0 }, Relaxed);
    Worth { nanos, is_first_tick, ticket: Ticket(expiry.ticket) }
}
