//! The agent's own threads.
//!
//! They are plain POSIX threads, for two reasons. They must block the host's signals from their
//! first instruction, or one of them could take a SIGTERM that the host waits for with `sigwait`.
//! And the standard library takes a global lock as its threads start and end, which a `fork` at
//! that moment, as in a daemon's start-up, would leave held in the child.

#[cfg(sampling)]
pub(crate) use posix::{are_the_last, between_jobs, cpu_used, is_agents, is_agents_name, spawn};

/// Runs `body` on a detached thread.
#[cfg(not(sampling))]
pub(crate) fn spawn(
    name: &'static std::ffi::CStr,
    body: impl FnOnce() + Send + 'static,
) -> std::io::Result<()> {
    std::thread::Builder::new().name(name.to_string_lossy().into_owned()).spawn(body).map(drop)
}

#[cfg(not(sampling))]
pub(crate) fn between_jobs() {}

#[cfg(sampling)]
mod posix {
    use std::cell::Cell;
    use std::ffi::{CStr, c_void};
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::sync::{Mutex, MutexGuard, PoisonError};
    use std::time::Duration;
    use std::{io, mem, ptr};

    use crate::os::clock::CpuClock;
    use crate::os::fork::PerProcess;
    use crate::os::malloc::{self, Reserve};
    use crate::os::task::{self, ThreadId, ThreadName};
    use crate::os::{pace, signal};

    /// As for Rust's own threads; musl's default is too small for TLS and DWARF.
    const STACK_BYTES: usize = 2 << 20;

    type Body = Box<dyn FnOnce() + Send>;

    thread_local! {
        static IS_AGENTS: Cell<bool> = const { Cell::new(false) };
    }

    /// Whether [`spawn`] started the calling thread. Safe in the allocator.
    pub(crate) fn is_agents() -> bool {
        IS_AGENTS.get()
    }

    /// What one of these threads does after each piece of work: it gives back the pages that it has
    /// freed, and follows the sampling signal if that has moved. Any other thread is left alone.
    pub(crate) fn between_jobs() {
        if is_agents() {
            malloc::release();
            signal::agent_mask().block();
        }
    }

    /// Runs `body` on a detached thread that blocks the host's signals. A panic ends only that
    /// thread. The kernel keeps 15 bytes of `name`.
    pub(crate) fn spawn(
        name: &'static CStr,
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        roster().names.insert(ThreadName::from_bytes(name.to_bytes()));
        let body: Body = Box::new(move || {
            let _reserve = Reserve::new();
            body();
        });
        let body = Box::into_raw(Box::new((name, body)));
        let callers_mask = signal::agent_mask().block();
        // SAFETY: the attributes are initialized before they are used. `body` goes to the new
        // thread or, if there is none, is freed.
        let failure = unsafe {
            let (mut attributes, mut thread) = (mem::zeroed(), mem::zeroed());
            libc::pthread_attr_init(&mut attributes);
            libc::pthread_attr_setstacksize(&mut attributes, STACK_BYTES);
            libc::pthread_attr_setdetachstate(&mut attributes, libc::PTHREAD_CREATE_DETACHED);
            let failure = libc::pthread_create(&mut thread, &attributes, run, body.cast());
            libc::pthread_attr_destroy(&mut attributes);
            if failure != 0 {
                drop(Box::from_raw(body));
            }
            failure
        };
        callers_mask.block();
        if failure == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(failure)) }
    }

    extern "C" fn run(body: *mut c_void) -> *mut c_void {
        // SAFETY: `spawn` made this pointer with `Box::into_raw` and gave it to this thread alone.
        let named = unsafe { Box::from_raw(body.cast::<(&CStr, Body)>()) };
        // Before the first use of `malloc`, whose new arena would be charged to the starting thread's name.
        // SAFETY: the name is a C string, which the kernel copies.
        unsafe { libc::prctl(libc::PR_SET_NAME, named.0.as_ptr()) };
        let body = named.1;
        IS_AGENTS.set(true);
        pace::apply_to_this_thread();
        let own = ThreadId::current();
        roster().running.push(own);
        let _ = catch_unwind(AssertUnwindSafe(body));
        let mut roster = roster();
        roster.running.retain(|&thread| thread != own);
        roster.cpu_of_ended += CpuClock::of_thread(own).read().unwrap_or_default();
        ptr::null_mut()
    }

    #[derive(Default)]
    struct Roster {
        running: Vec<ThreadId>,
        names: foldhash::HashSet<ThreadName>,
        cpu_of_ended: Duration,
        cpu_of_main: Option<Duration>,
    }

    fn roster() -> MutexGuard<'static, Roster> {
        static ROSTER: PerProcess<Mutex<Roster>> = PerProcess::new();
        ROSTER.get().lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether [`spawn`] has started a thread of this name.
    pub(crate) fn is_agents_name(name: ThreadName) -> bool {
        roster().names.contains(&name)
    }

    /// Whether the host's threads have all ended, the main one by `pthread_exit`.
    pub(crate) fn are_the_last() -> bool {
        let mut roster = roster();
        // Its clock is far cheaper to ask than `/proc`.
        let clock = CpuClock::of_thread(ThreadId::main()).read();
        let has_run = mem::replace(&mut roster.cpu_of_main, clock) != clock;
        !has_run && task::count() == Some(roster.running.len() + 1) && ThreadId::main().has_ended()
    }

    /// The CPU time of all the threads that [`spawn`] has started in this process.
    pub(crate) fn cpu_used() -> Duration {
        let roster = roster();
        let running = roster.running.iter().filter_map(|&id| CpuClock::of_thread(id).read());
        roster.cpu_of_ended + running.sum::<Duration>()
    }
}
