//! What makes a thread take samples: a POSIX timer on its CPU clock, or a task clock. The handler
//! knows their signals only as an [`Expiry`].
//!
//! `exec` discards a pending timer signal, while one from `setitimer` or `tgkill` would survive it and
//! kill the new program. The kernel is called directly, as C libraries differ on `SIGEV_THREAD_ID`.
//!
//! The kernel looks at these timers only on its tick. With a first expiry a period away, a thread that
//! lives for less would never be sampled. So the first expiry is at once, and its sample is worth one
//! tick. The timer then restarts at a random phase, which gives each later tick the same chance.

use std::ffi::c_int;
use std::time::Duration;
use std::{io, mem, ptr};

use crate::os::clock::{self, CpuClock, to_timespec};
use crate::os::signal::Signal;
use crate::os::task::ThreadId;
use crate::os::task_clock::{self, TaskClock};
use crate::os::{random, syscall};

/// The longest tick of any kernel.
pub(super) const LONGEST_TICK: Duration = Duration::from_millis(10);

/// All its methods but `new` and the two that create are safe in the signal handler. Times are in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Clock {
    pub signal: Signal,
    pub period: u64,
    pub tick: u64,
    seed: u64,
}

/// A kernel timer's id. Whoever has the thread's state deletes it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Timer(pub c_int);

/// What a signal says.
#[derive(Clone, Copy)]
pub(super) enum Expiry {
    /// `overruns` are the periods that ended while the signal was waiting to be delivered.
    Timer {
        ticket: u64,
        overruns: u32,
    },
    /// The timer of a thread that has a task clock.
    KernelTimer {
        ticket: u64,
    },
    TaskClock(TaskClock),
}

/// Set in the value that the timer of a thread with a task clock sends, and in no ticket.
const FOR_KERNEL_TIME: u64 = 1 << 63;

impl Clock {
    pub(super) fn new(signal: Signal, period: Duration) -> Self {
        let nanos = |time: Duration| (time.as_nanos() as u64).max(1);
        let tick = nanos(clock::tick().unwrap_or(LONGEST_TICK));
        Self { signal, period: nanos(period), tick, seed: (random::fraction() * 1e18) as u64 }
    }

    /// Makes a timer that signals `thread` with `ticket`, once it is [started](Self::start).
    pub(super) fn create(&self, thread: ThreadId, ticket: u64) -> io::Result<Timer> {
        self.create_on(CpuClock::of_thread(thread), thread, ticket)
    }

    /// The same on the thread's count of ticks, where it expires at a tick that can be foreseen.
    pub(super) fn create_for_kernel_time(
        &self,
        thread: ThreadId,
        ticket: u64,
    ) -> io::Result<Timer> {
        self.create_on(CpuClock::ticks_of(thread), thread, ticket | FOR_KERNEL_TIME)
    }

    fn create_on(
        &self,
        CpuClock(clock): CpuClock,
        thread: ThreadId,
        value: u64,
    ) -> io::Result<Timer> {
        // SAFETY: all zeros is a valid `sigevent`.
        let mut event: libc::sigevent = unsafe { mem::zeroed() };
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, self.signal.0);
        event.sigev_notify_thread_id = thread.0 as c_int;
        event.sigev_value.sival_ptr = ptr::without_provenance_mut(value as usize);
        let mut id = 0;
        let arguments = [clock as usize, &raw const event as usize, &raw mut id as usize, 0];
        // SAFETY: the kernel reads `event` and writes `id`.
        match unsafe { syscall::raw(libc::SYS_timer_create, arguments) } {
            0 => Ok(Timer(id)),
            error => Err(io::Error::from_raw_os_error(-error as i32)),
        }
    }

    pub(super) fn start(&self, timer: Timer) {
        self.set(timer, 1);
    }

    /// The CPU time that a timer's first signal stands for. Restarts the timer.
    #[cold]
    pub(super) fn first_worth(&self, timer: Timer, serial: u32, overruns: u32) -> u64 {
        self.set(timer, 1 + self.scatter(serial.into(), self.period));
        self.tick.max(self.period.saturating_mul(overruns.into()))
    }

    /// The same for every later signal.
    #[inline(always)]
    pub(super) fn worth(&self, overruns: u32) -> u64 {
        self.period.saturating_mul(overruns as u64 + 1)
    }

    /// The period of task clocks.
    #[inline(always)]
    pub(super) fn task_period(&self) -> u64 {
        const SHORTEST: u64 = task_clock::SHORTEST_PERIOD.as_nanos() as u64;
        if self.period > SHORTEST { self.period } else { SHORTEST }
    }

    /// A number below `range`. Successive keys, times the golden ratio, spread evenly over it.
    pub(super) fn scatter(&self, key: u64, range: u64) -> u64 {
        let fraction = key.wrapping_add(self.seed).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((u128::from(fraction) * u128::from(range)) >> 64) as u64
    }

    /// Has `timer` expire after `first`, and then after each period.
    pub(super) fn set(&self, timer: Timer, first: u64) {
        let [it_value, it_interval] =
            [first, self.period].map(Duration::from_nanos).map(to_timespec);
        let setting = libc::itimerspec { it_value, it_interval };
        let arguments = [timer.0 as usize, 0, &raw const setting as usize, 0];
        // SAFETY: the kernel reads `setting`. It fails only if the thread has ended.
        unsafe { syscall::raw(libc::SYS_timer_settime, arguments) };
    }
}

impl Timer {
    pub(super) const NONE: Self = Self(-1);

    /// True once its thread has ended, even if a new thread has the same id.
    pub(super) fn has_stopped(self) -> bool {
        let zero = to_timespec(Duration::ZERO);
        let mut setting = libc::itimerspec { it_value: zero, it_interval: zero };
        let arguments = [self.0 as usize, &raw mut setting as usize, 0, 0];
        // SAFETY: the kernel writes `setting`.
        unsafe { syscall::raw(libc::SYS_timer_gettime, arguments) };
        setting.it_interval.tv_sec == 0 && setting.it_interval.tv_nsec == 0
    }

    pub(super) fn delete(self) {
        // SAFETY: no memory is involved, and the kernel refuses `NONE`.
        unsafe { syscall::raw(libc::SYS_timer_delete, [self.0 as usize, 0, 0, 0]) };
    }
}

impl Expiry {
    /// `None` if no clock sent the signal. Safe in the signal handler.
    ///
    /// # Safety
    /// `info` must point to a `siginfo_t`.
    #[inline(always)]
    pub(super) unsafe fn of(info: *const libc::siginfo_t) -> Option<Self> {
        /// How a `siginfo_t` begins. What follows the padding depends on the sender.
        #[repr(C)]
        struct Info {
            _signal_and_errno: [c_int; 2],
            code: c_int,
            _padding_and_timer: [c_int; 2],
            overruns: u32,
            value: u64,
        }
        const POLL_IN: c_int = 1;
        // SAFETY: the caller's promise.
        let Info { code, overruns, value, .. } = unsafe { info.cast::<Info>().read() };
        match code {
            POLL_IN => Some(Self::TaskClock(TaskClock(value as c_int))),
            libc::SI_TIMER if value & FOR_KERNEL_TIME == 0 => {
                Some(Self::Timer { ticket: value, overruns })
            }
            libc::SI_TIMER => Some(Self::KernelTimer { ticket: value & !FOR_KERNEL_TIME }),
            _ => None,
        }
    }
}
