//! The handler of the sampling signals. Everything in this file runs in it, under the rules of
//! [`capture`](crate::capture).
//!
//! The walk starts from the interrupted registers, so no frame of ours is in a stack. The handler stays
//! installed for good, and does nothing while no clock is published: with the default action back, a
//! late signal would kill the host.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::clock::{Clock, Expiry};
use super::descriptors;
use super::kernel_time::{KernelTick, KernelTime};
use super::states::{CLOCK, FIRST_TICKS, Mode, ThreadState, Ticket};
use crate::capture::{Capture, Channel, Delivery, Payload};
use crate::os::clock::monotonic_nanos;
use crate::os::prefetch::Hint;
use crate::os::task::{self, ThreadId};
use crate::os::task_clock::TaskClock;
use crate::unwind::{Interrupted, LiveStack};

/// The stack that taking a sample needs, with a margin for generated code and other compilers; a test measures it.
const STACK_NEEDED: usize = if cfg!(unoptimized) { 4096 } else { 1280 };

/// About the size of `sample`, with all that is inlined into it.
const CODE_BYTES: usize = 2560;

pub(super) static CHANNEL: Channel = Channel::skipping_frames(0);
/// The nanoseconds of the samples that found the ring full.
pub(super) static LOST_TIME: AtomicU64 = AtomicU64::new(0);

/// What a sample stands for.
pub(super) struct Worth {
    pub nanos: u64,
    pub cause: Cause,
    pub ticket: Ticket,
}

/// What took a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    /// A timer's first signal, whose worth is only an estimate: see [`FIRST_TICKS`].
    FirstTick,
    /// A later one, at this time on the monotonic clock.
    Timer {
        at: u64,
    },
    FirstPeriod,
    TaskClock,
    /// A [`KernelTick`].
    Kernel {
        stands_for: u64,
    },
}

impl Worth {
    #[inline(always)]
    fn to_payload(&self) -> Payload {
        let cause = match self.cause {
            Cause::FirstTick => 0,
            Cause::FirstPeriod => 1,
            Cause::TaskClock => 2,
            Cause::Timer { at } => at << 3 | 3,
            Cause::Kernel { stands_for } => stands_for << 3 | 4,
        };
        [self.nanos, cause, self.ticket.0]
    }

    pub(super) fn from_payload([nanos, cause, ticket]: Payload) -> Self {
        let cause = match cause & 7 {
            0 => Cause::FirstTick,
            1 => Cause::FirstPeriod,
            2 => Cause::TaskClock,
            3 => Cause::Timer { at: cause >> 3 },
            _ => Cause::Kernel { stands_for: cause >> 3 },
        };
        Self { nanos, cause, ticket: Ticket(ticket) }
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
pub(super) unsafe extern "C" fn on_signal(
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
    let ticket = match expiry {
        Expiry::Timer { ticket, .. } | Expiry::KernelTimer { ticket } => Ticket(ticket),
        Expiry::TaskClock(clock) => match descriptors::place_of(clock) {
            Some(place) => Ticket::at(place),
            None => return,
        },
    };
    ticket.hint().fetch();
    Hint(sample as *const () as usize).fetch_all(CODE_BYTES);
    CHANNEL.prefetch(registers.program_counter());
    CLOCK.read(ticket.place(), |clock| {
        if let Some(state) = ticket.state() {
            sample(clock, (ticket, state), expiry, registers);
        }
    });
}

#[inline(never)]
fn sample(
    clock: &Clock,
    (ticket, state): (Ticket, &ThreadState),
    expiry: Expiry,
    registers: &Interrupted,
) {
    let (nanos, cause) = match expiry {
        // A signal that was blocked may have outlived its clock, whose number is now another thread's.
        Expiry::TaskClock(_) if !is_own(state, registers) => return,
        Expiry::TaskClock(task_clock) => by_task_clock(clock, (ticket, state), task_clock),
        Expiry::Timer { overruns, .. } => by_timer(clock, (ticket, state), overruns),
        Expiry::KernelTimer { .. } if state.mode() == Mode::Timer => return,
        Expiry::KernelTimer { .. } => match KernelTime::of(ticket).on_signal(state, clock) {
            Some(KernelTick { paid, stands_for }) => (paid, Cause::Kernel { stands_for }),
            None => return,
        },
    };
    if !state.has_sampled.load(Relaxed) {
        state.has_sampled.store(true, Relaxed);
        state.bounds.reset(task::stack_top(state.thread()));
    }
    state.booked_to.fetch_add(nanos, Relaxed);
    // SAFETY: only this thread gets the ticket's samples, and its first one reset the bounds.
    let stack = unsafe { LiveStack::within(&state.bounds, registers.stack_pointer()) };
    let payload = Worth { nanos, cause, ticket }.to_payload();
    let mut capture = Capture { thread: state.thread(), registers, stack, payload };
    if !matches!(CHANNEL.capture(&mut capture), Delivery::Sent) {
        LOST_TIME.fetch_add(nanos, Relaxed);
        FIRST_TICKS
            .fetch_sub(if matches!(cause, Cause::FirstTick) { nanos as i64 } else { 0 }, Relaxed);
    }
}

/// Whether `state` is the calling thread's. Its stack usually says so, without a system call.
#[cfg_attr(not(unoptimized), inline(always))]
fn is_own(state: &ThreadState, registers: &Interrupted) -> bool {
    state.has_sampled.load(Relaxed) && state.bounds.holds(registers.stack_pointer())
        || state.thread().0 == ThreadId::current().0
}

#[cfg_attr(not(unoptimized), inline(always))]
fn by_task_clock(
    clock: &Clock,
    (ticket, state): (Ticket, &ThreadState),
    task_clock: TaskClock,
) -> (u64, Cause) {
    let period = clock.task_period();
    if matches!(state.mode(), Mode::TaskClockStarting) {
        state.end_first_period();
        task_clock.set_period(period);
        return (period, Cause::FirstPeriod);
    }
    // No sample is made worthless, so that its stack is still seen.
    let made_up = (state.ahead.load(Relaxed) as u64).min(period - period / 8);
    if made_up != 0 {
        state.ahead.fetch_sub(made_up as u32, Relaxed);
    }
    ((period - made_up).saturating_add(KernelTime::of(ticket).take_extra()), Cause::TaskClock)
}

#[cfg_attr(not(unoptimized), inline(always))]
fn by_timer(clock: &Clock, (ticket, state): (Ticket, &ThreadState), overruns: u32) -> (u64, Cause) {
    let is_first = !state.has_sampled.load(Relaxed) && matches!(state.mode(), Mode::Timer);
    let mut nanos = match is_first {
        true => clock.first_worth(state.timer(), ticket.serial(), overruns),
        false => clock.worth(overruns),
    };
    if is_first && nanos == clock.tick {
        FIRST_TICKS.fetch_add(nanos as i64, Relaxed);
        return (nanos, Cause::FirstTick);
    }
    // A late signal's overruns may cover time that the census has booked as unsampled.
    if state.written_off.load(Relaxed) != 0 {
        let overrun = nanos.saturating_sub(clock.period.max(clock.tick));
        nanos -= state.written_off.swap(0, Relaxed).min(overrun);
    }
    (nanos, Cause::Timer { at: monotonic_nanos() })
}
