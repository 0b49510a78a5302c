//! The kernel's CPU clocks.

use std::time::{Duration, SystemTime};

use super::syscall;
use super::task::ThreadId;

/// Counts the time that a thread, or the whole process, has spent on a CPU.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CpuClock(pub libc::clockid_t);

impl CpuClock {
    /// Threads that have ended stay counted. A reading costs time for each live thread.
    const PROCESS: Self = Self(libc::CLOCK_PROCESS_CPUTIME_ID);
    pub(crate) const THIS_THREAD: Self = Self(libc::CLOCK_THREAD_CPUTIME_ID);

    /// Exact. Like the next two, it is safe in a signal handler.
    #[inline(always)]
    pub(crate) fn of_thread(thread: ThreadId) -> Self {
        Self::encode(thread, 2)
    }

    /// Moves on by a whole tick at each tick that finds the thread running.
    #[inline(always)]
    pub(crate) fn ticks_of(thread: ThreadId) -> Self {
        Self::encode(thread, 0)
    }

    /// The same, for the ticks that find it in user mode.
    #[inline(always)]
    pub(crate) fn user_ticks_of(thread: ThreadId) -> Self {
        Self::encode(thread, 1)
    }

    /// The kernel's encoding, which C libraries offer only for a `pthread_t`.
    #[inline(always)]
    fn encode(thread: ThreadId, kind: libc::clockid_t) -> Self {
        const PER_THREAD: libc::clockid_t = 4;
        Self((!(thread.0 as libc::clockid_t) << 3) | PER_THREAD | kind)
    }

    /// 0 once the thread has ended. Safe in a signal handler.
    #[inline(always)]
    pub(crate) fn nanos(self) -> u64 {
        read_raw(self.0)
    }

    /// `None` once the thread has ended.
    pub(crate) fn read(self) -> Option<Duration> {
        query(libc::clock_gettime, self.0)
    }
}

/// The CPU time that the process has used.
pub(crate) fn process_cpu() -> Duration {
    CpuClock::PROCESS.read().unwrap_or_default()
}

/// The kernel's tick, the only moment at which CPU timers fire.
pub(crate) fn tick() -> Option<Duration> {
    query(libc::clock_getres, libc::CLOCK_MONOTONIC_COARSE)
}

/// A little before the process began. `None` if `/proc` does not say.
pub(crate) fn process_start() -> Option<SystemTime> {
    /// Files' times are behind by up to a tick.
    const MARGIN: Duration = Duration::from_millis(20);
    let stat = std::fs::read("/proc/self/stat").ok()?;
    let fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    let hundredths: u64 = fields.split_ascii_whitespace().nth(19)?.parse().ok()?;
    let age = query(libc::clock_gettime, libc::CLOCK_BOOTTIME)?
        .checked_sub(Duration::from_millis(hundredths.checked_mul(10)?))?;
    SystemTime::now().checked_sub(age + MARGIN)
}

/// The monotonic clock, in nanoseconds. Safe in a signal handler.
#[inline(always)]
pub(crate) fn monotonic_nanos() -> u64 {
    read_raw(libc::CLOCK_MONOTONIC)
}

#[inline(always)]
fn read_raw(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the kernel writes `time`, or refuses.
    unsafe {
        syscall::raw(libc::SYS_clock_gettime, [clock as usize, &raw mut time as usize, 0, 0])
    };
    (time.tv_sec as u64).wrapping_mul(1_000_000_000).wrapping_add(time.tv_nsec as u64)
}

type Query = unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> libc::c_int;

fn query(function: Query, clock: libc::clockid_t) -> Option<Duration> {
    let mut time = to_timespec(Duration::ZERO);
    // SAFETY: both functions write one `timespec`, and refuse a clock that does not exist.
    let failed = unsafe { function(clock, &mut time) } != 0;
    (!failed).then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

/// Safe in a signal handler.
#[inline(always)]
pub(crate) fn to_timespec(time: Duration) -> libc::timespec {
    libc::timespec {
        tv_sec: i64::try_from(time.as_secs()).unwrap_or(i64::MAX),
        tv_nsec: time.subsec_nanos().into(),
    }
}
