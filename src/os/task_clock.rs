//! The task clock of `perf_event_open`: a high-resolution timer that runs while one thread does, and
//! signals that thread after each period. It needs no privileges.
//!
//! - A period that ends in the kernel sends nothing, so the signal never cuts a sleep short.
//! - The signal is SIGURG, which is ignored by default. One that a thread has blocked survives `exec`,
//!   and any other would then kill the new program. Nor does it queue.
//! - `PERF_EVENT_IOC_REFRESH` is not used, and no period is short enough to be throttled: both stop
//!   the timer from inside its own interrupt, which hangs some kernels.

use std::ffi::c_int;
use std::time::Duration;
use std::{fmt, io};

use super::signal::Signal;
use super::syscall;
use super::task::{self, ThreadId};

pub(crate) const SIGNAL: Signal = Signal(libc::SIGURG);
pub(crate) const SHORTEST_PERIOD: Duration = Duration::from_millis(1);

const F_SETSIG: c_int = 10;
const F_GETSIG: c_int = 11;
const F_SETOWN_EX: c_int = 15;
const F_OWNER_TID: c_int = 0;
const IOC_ENABLE: usize = 0x2400;
const IOC_PERIOD: usize = 0x4008_2404;

/// Why a process cannot have task clocks.
#[derive(Debug)]
pub(crate) enum Obstacle {
    /// A filter may kill the process for the call, and there is no way to ask it.
    Seccomp,
    NoProc,
    Refused(io::Error),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const INSIST: &str = "allows perf_event_open, set PILOTLIGHT_CPU_CLOCK=task";
        match self {
            Self::Seccomp => write!(f, "the process has a seccomp filter; if that {INSIST}"),
            Self::NoProc => {
                write!(f, "/proc cannot say if there is a seccomp filter; if the process {INSIST}")
            }
            Self::Refused(error) if error.kind() == io::ErrorKind::PermissionDenied => write!(
                f,
                "perf_event_open is denied; it needs kernel.perf_event_paranoid at 2 or less, and a seccomp filter that allows it"
            ),
            Self::Refused(error) => write!(f, "perf_event_open fails: {error}"),
        }
    }
}

/// Whether the calling thread is sure to survive [`TaskClock::open`].
pub(crate) fn check_harmless() -> Result<(), Obstacle> {
    match task::seccomp_mode() {
        Some(0) => Ok(()),
        Some(_) => Err(Obstacle::Seccomp),
        None => Err(Obstacle::NoProc),
    }
}

/// A descriptor. The host may close it and reuse its number, so it is never closed by a drop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TaskClock(pub c_int);

impl TaskClock {
    /// A clock that has not started, and sends no signal yet. `period` is in nanoseconds. The first
    /// one on a machine takes the kernel tens of milliseconds.
    pub(crate) fn open(thread: ThreadId, period: u64) -> io::Result<Self> {
        const SOFTWARE: u64 = 1;
        const TASK_CLOCK: u64 = 1;
        const DISABLED: u64 = 1;
        const EXCLUDE_KERNEL_AND_HYPERVISOR: u64 = 3 << 5;
        const CLOSE_ON_EXEC: libc::c_ulong = 8;
        // The first version of `perf_event_attr`, which every kernel takes.
        let flags = DISABLED | EXCLUDE_KERNEL_AND_HYPERVISOR;
        let attributes: [u64; 8] = [SOFTWARE | 64 << 32, TASK_CLOCK, period, 0, 0, flags, 0, 0];
        let (any_cpu, no_group): (c_int, c_int) = (-1, -1);
        // SAFETY: the kernel reads the 64 bytes of `attributes`.
        let number = unsafe {
            let (call, attributes) = (libc::SYS_perf_event_open, attributes.as_ptr());
            libc::syscall(call, attributes, thread.0, any_cpu, no_group, CLOSE_ON_EXEC)
        };
        checked(number as c_int).map(Self)
    }

    /// Moves it to the first free number from `lowest` on. It is closed if there is none.
    pub(crate) fn moved_to(self, lowest: c_int) -> io::Result<Self> {
        // SAFETY: no memory is involved.
        let moved = checked(unsafe { libc::fcntl(self.0, libc::F_DUPFD_CLOEXEC, lowest) });
        self.close();
        moved.map(Self)
    }

    /// Directs its signals, which carry its present number, to `thread`. It is closed if that fails.
    pub(crate) fn aim_at(self, thread: ThreadId) -> io::Result<Self> {
        let owner = [F_OWNER_TID, thread.0 as c_int];
        // SAFETY: the kernel reads `owner`. The signal is chosen before any can be sent.
        let aim = || unsafe {
            checked(libc::fcntl(self.0, F_SETSIG, SIGNAL.0))?;
            checked(libc::fcntl(self.0, F_SETOWN_EX, owner.as_ptr()))?;
            checked(libc::fcntl(self.0, libc::F_SETFL, libc::O_ASYNC))
        };
        aim().inspect_err(|_| self.close()).map(|_| self)
    }

    pub(crate) fn start(self) {
        // SAFETY: no memory is involved.
        unsafe { syscall::raw(libc::SYS_ioctl, [self.0 as usize, IOC_ENABLE, 0, 0]) };
    }

    /// Begins a period of this many nanoseconds. Safe in a signal handler.
    pub(crate) fn set_period(self, period: u64) {
        let arguments = [self.0 as usize, IOC_PERIOD, &raw const period as usize, 0];
        // SAFETY: the kernel reads `period`. Any other kind of file refuses the request.
        unsafe { syscall::raw(libc::SYS_ioctl, arguments) };
    }

    /// Whether its number is still that of a clock that was [aimed](Self::aim_at).
    pub(crate) fn is_open(self) -> bool {
        // SAFETY: no memory is involved, and any number may be asked about.
        unsafe { libc::fcntl(self.0, F_GETSIG) == SIGNAL.0 }
    }

    pub(crate) fn close(self) {
        // SAFETY: no memory is involved.
        unsafe { libc::close(self.0) };
    }
}

fn checked(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
