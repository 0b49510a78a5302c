//! Signals, their handlers and their masks.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fmt, io, mem, ptr};

use libc::c_int;

use super::syscall;

/// A handler installed with `SA_SIGINFO`.
pub(crate) type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// Flags that the kernel stores for any signal, but that mean something only for SIGCHLD.
const SIGNATURE: c_int = libc::SA_NOCLDSTOP | libc::SA_NOCLDWAIT;

/// A signal number from 1 to 64.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Signal(pub c_int);

impl Signal {
    /// Its place in the kernel's masks. Safe in a signal handler.
    #[inline(always)]
    pub(crate) fn bit(self) -> u64 {
        1_u64.wrapping_shl(self.0.wrapping_sub(1) as u32)
    }

    fn all() -> impl Iterator<Item = Self> {
        (1..=libc::SIGRTMAX()).map(Self)
    }

    /// Whether the kernel sends it for a faulting instruction. These are never blocked: the kernel
    /// would kill the process instead of running the host's handler.
    fn is_fault(self) -> bool {
        use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
        matches!(self.0, SIGBUS | SIGFPE | SIGILL | SIGSEGV | SIGSYS | SIGTRAP)
    }

    /// What the process does on this signal now.
    pub(crate) fn action(self) -> io::Result<Action> {
        self.exchange(None)
    }

    /// Installs `action`, and returns what it replaced.
    pub(crate) fn set_action(self, action: &Action) -> io::Result<Action> {
        self.exchange(Some(action))
    }

    fn exchange(self, action: Option<&Action>) -> io::Result<Action> {
        let new = action.map_or(ptr::null(), |action| &raw const action.0);
        // SAFETY: all zeros is a valid `sigaction`. An `Action` holds what the kernel gave out or
        // a `Handler` with `SA_SIGINFO`.
        unsafe {
            let mut previous = mem::zeroed();
            if libc::sigaction(self.0, new, &mut previous) != 0 {
                return Err(io::Error::last_os_error());
            }
            Ok(Action(previous))
        }
    }

    /// The C library's code that its handler returns to, if the kernel does not supply that code.
    pub(crate) fn restorer(self) -> Option<u64> {
        const SA_RESTORER: u64 = 0x0400_0000;
        // The kernel's own layout, as musl does not pass the field on.
        let mut action = [0_u64; 4];
        let arguments = [self.0 as usize, 0, action.as_mut_ptr() as usize, 8];
        // SAFETY: the kernel writes four words.
        unsafe { syscall::raw(libc::SYS_rt_sigaction, arguments) };
        let [_handler, flags, restorer, _mask] = action;
        (flags & SA_RESTORER != 0).then_some(restorer)
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&super::signal_names::name(self.0))
    }
}

/// What a process does on a signal.
#[derive(Clone, Copy)]
pub(crate) struct Action(libc::sigaction);

impl Action {
    /// Runs `handler` on the thread's alternate stack, if it has one, with all other signals blocked
    /// so that nothing lands on top of it. System calls that can be restarted are.
    pub(crate) fn new(handler: Handler) -> Self {
        // SAFETY: all zeros is a valid `sigaction`.
        let mut action: libc::sigaction = unsafe { mem::zeroed() };
        action.sa_sigaction = handler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
        action.sa_mask = SignalSet::all_but(0).0;
        Self(action)
    }

    /// Marks it as pilotlight's, for other copies of the crate in this process to see.
    pub(crate) fn signed(mut self) -> Self {
        self.0.sa_flags |= SIGNATURE;
        self
    }

    pub(crate) fn is_signed(&self) -> bool {
        self.has_handler() && self.0.sa_flags & SIGNATURE == SIGNATURE
    }

    /// The same handler, with the stack and the mask that `other` asked for.
    pub(crate) fn in_the_manner_of(mut self, other: &Self) -> Self {
        let copied = libc::SA_ONSTACK | libc::SA_RESTART;
        self.0.sa_flags = self.0.sa_flags & !copied | other.0.sa_flags & copied;
        self.0.sa_mask = other.0.sa_mask;
        self
    }

    pub(crate) fn has_handler(&self) -> bool {
        !matches!(self.0.sa_sigaction, libc::SIG_DFL | libc::SIG_IGN)
    }

    pub(crate) fn runs(&self, handler: Handler) -> bool {
        self.0.sa_sigaction == handler as usize
    }

    /// Calls the handler, if there is one. Safe in a signal handler.
    ///
    /// # Safety
    /// The arguments must be those that the kernel gave to the running handler.
    pub(crate) unsafe fn call(
        &self,
        signal: c_int,
        info: *mut libc::siginfo_t,
        context: *mut c_void,
    ) {
        if !self.has_handler() {
            return;
        }
        // SAFETY: the flag says which signature the host's handler has.
        unsafe {
            if self.0.sa_flags & libc::SA_SIGINFO != 0 {
                mem::transmute::<usize, Handler>(self.0.sa_sigaction)(signal, info, context);
            } else {
                mem::transmute::<usize, extern "C" fn(c_int)>(self.0.sa_sigaction)(signal);
            }
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct SignalSet(libc::sigset_t);

impl SignalSet {
    /// Every signal but the faults and those in the mask `spared`.
    fn all_but(spared: u64) -> Self {
        // SAFETY: the functions write only the set, for which all zeros is valid.
        unsafe {
            let mut set = mem::zeroed();
            libc::sigfillset(&mut set);
            for signal in Signal::all().filter(|s| s.is_fault() || spared & s.bit() != 0) {
                libc::sigdelset(&mut set, signal.0);
            }
            Self(set)
        }
    }

    /// Makes this the calling thread's mask, and returns the one before.
    pub(crate) fn block(&self) -> Self {
        let mut previous = *self;
        // SAFETY: reads one set and writes the other.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, &mut previous.0) };
        previous
    }
}

static TIMER_SIGNAL: AtomicU64 = AtomicU64::new(0);
static TASK_CLOCK_SIGNAL: AtomicU64 = AtomicU64::new(0);

/// Says which signal of timers the agent's threads take, from the next one that starts.
pub(crate) fn set_sampling_signal(signal: Option<Signal>) {
    TIMER_SIGNAL.store(signal.map_or(0, Signal::bit), Ordering::Relaxed);
}

/// The same for the signal of task clocks.
pub(crate) fn set_task_clock_signal(signal: Option<Signal>) {
    TASK_CLOCK_SIGNAL.store(signal.map_or(0, Signal::bit), Ordering::Relaxed);
}

/// What the agent's threads block: they take none of the host's signals, yet are sampled.
pub(crate) fn agent_mask() -> SignalSet {
    SignalSet::all_but(
        TIMER_SIGNAL.load(Ordering::Relaxed) | TASK_CLOCK_SIGNAL.load(Ordering::Relaxed),
    )
}

/// Runs `write` on any thread without SIGPIPE or SIGXFSZ, which would end the host. It returns
/// whether it has failed.
pub(crate) fn without_write_signals(write: impl FnOnce() -> bool) {
    let before = SignalSet::all_but(0).block();
    if write() {
        // The host may have blocked one so as to wait for it, and then it is left pending.
        // SAFETY: all zeros is an empty set and no time, and the calls use only these values.
        unsafe {
            let (mut ours, at_once) = mem::zeroed();
            for signal in [libc::SIGPIPE, libc::SIGXFSZ] {
                if libc::sigismember(&before.0, signal) == 0 {
                    libc::sigaddset(&mut ours, signal);
                }
            }
            libc::sigtimedwait(&ours, ptr::null_mut(), &at_once);
        }
    }
    before.block();
}
