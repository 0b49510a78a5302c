//! Hosts that have their own uses for signals, or are hurt by ours.

use std::ffi::{c_int, c_void};
use std::io::{ErrorKind, Read};
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;
use std::{mem, ptr, thread};

use pilotlight::agent;
use pilotlight::profile::Kind;

use crate::argument;
use crate::inject::{SAMPLING_SIGNALS, Ticket};
use crate::survival::FLOOD;
use crate::system::{self, beside, block, install, raise, signal_set};
use crate::work::{burn, burners, fact, profiled, repeat_for, spin, start_and_wait};

crate::scenarios![
    own_sigprof,
    swallow_signals,
    chain_with_one_argument,
    own_dump_signal,
    wait_for_sigterm,
    keep_errno,
    sleepers,
    block_everything,
    few_pending_signals,
    timers_come_late,
];

burners!(afterwards, with_a_timer);

static CALLS: AtomicU32 = AtomicU32::new(0);

extern "C" fn count_calls(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
    CALLS.fetch_add(1, Relaxed);
}

/// Installs a handler `before` or `after` the agent starts.
fn own_sigprof() {
    let is_before = argument::<String>(0) == "before";
    if is_before {
        install(libc::SIGPROF, count_calls, 0);
    }
    let agent = agent::start();
    if !is_before {
        agent.profile(Kind::Cpu, Duration::ZERO).unwrap();
        install(libc::SIGPROF, count_calls, 0);
    }
    // By its end the agent has looked at the signal again.
    let _ = agent.profile(Kind::Cpu, Duration::from_millis(1));
    CALLS.store(0, Relaxed);
    afterwards(0.3);
    raise(libc::SIGPROF);
    assert_eq!(CALLS.load(Relaxed), 1, "the host's handler gets its own signals, and none of ours");
    println!("{}", agent.status());
}

/// Takes some of the agent's signals away, as a `signalfd` would, and then works on.
fn swallow_signals() {
    profiled(|agent| {
        repeat_for(0.3, || _ = Ticket::of_this_thread());
        agent.flush().unwrap();
        SAMPLING_SIGNALS.into_iter().for_each(system::unblock);
        afterwards(0.3);
    });
}

fn chain_with_one_argument() {
    profiled(|_| {
        // SAFETY: a zeroed `sigaction` is valid. The arguments are what such a host would leave.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(libc::SIGPROF, ptr::null(), &mut action);
            let handler = mem::transmute::<usize, system::Handler>(action.sa_sigaction);
            [0, 27, 4096].into_iter().for_each(|junk| handler(libc::SIGPROF, junk as _, junk as _));
        }
        afterwards(0.1);
    });
}

/// Registers for SIGUSR2 as `tokio::signal` does, `before` or `after` the agent starts.
fn own_dump_signal() {
    // SAFETY: the action only touches an atomic.
    let register = || unsafe {
        signal_hook_registry::register(libc::SIGUSR2, || _ = CALLS.fetch_add(1, Relaxed)).unwrap()
    };
    let is_before = argument::<String>(0) == "before";
    is_before.then(register);
    // A restart must not chain the handlers in a circle.
    start_and_wait().stop().unwrap();
    (!is_before).then(register);
    profiled(|_| {
        afterwards(0.2);
        raise(libc::SIGUSR2);
        assert_eq!(CALLS.load(Relaxed), 1);
    });
}

fn wait_for_sigterm() {
    profiled(|agent| {
        agent.flush().unwrap();
        block([libc::SIGTERM]);
        for _ in 0..20 {
            // SAFETY: the calls read the set, and write nothing.
            unsafe {
                libc::kill(libc::getpid(), libc::SIGTERM);
                afterwards(0.01);
                assert_eq!(
                    libc::sigwaitinfo(&signal_set([libc::SIGTERM]), ptr::null_mut()),
                    libc::SIGTERM
                );
            }
        }
    });
}

fn keep_errno() {
    #[inline(never)]
    fn check_errno() {
        // SAFETY: the location is this thread's own.
        unsafe {
            libc::__errno_location().write_volatile(4242);
            spin(20_000);
            assert_eq!(libc::__errno_location().read_volatile(), 4242);
        }
    }
    extern "C" fn on_probed_stack() {
        repeat_for(0.15, check_errno);
    }
    profiled(|_| {
        let _flood = Ticket::of_this_thread().flood(FLOOD);
        repeat_for(0.15, check_errno);
        crate::awkward::on_own_stack(on_probed_stack);
    });
}

/// The main thread sleeps in `epoll_wait` and another on a socket, beside two busy threads of which
/// the second is `steady`, `blocks` every signal, or is a `churn` of short-lived ones.
fn sleepers() {
    let (interruptions, done) = (AtomicU32::new(0), AtomicBool::new(false));
    let (socket, _silent) = UnixStream::pair().unwrap();
    socket.set_read_timeout(Some(Duration::from_millis(50))).unwrap();
    let read = || {
        let interrupted = (&socket).read(&mut [0]).unwrap_err().kind() == ErrorKind::Interrupted;
        interruptions.fetch_add(interrupted.into(), Relaxed);
    };
    let second: &(dyn Fn() + Sync) = match &*argument::<String>(0) {
        "steady" => &|| burn(0.002),
        "blocks" => &|| (block(1..=64), burn(0.002)).1,
        _ => &|| thread::spawn(|| burn(0.002)).join().unwrap(),
    };
    profiled(|_| {
        beside(&[&read, second, &|| (afterwards(1.0), done.store(true, Relaxed)).0], || {
            // SAFETY: the kernel writes at most one event.
            unsafe {
                let epoll = libc::epoll_create1(0);
                while !done.load(Relaxed) {
                    let interrupted = libc::epoll_wait(epoll, &mut mem::zeroed(), 1, 50) < 0;
                    interruptions.fetch_add(interrupted.into(), Relaxed);
                }
            }
        });
    });
    fact("interruptions", interruptions.into_inner());
}

fn block_everything() {
    profiled(|agent| {
        let deaf = thread::Builder::new().name("deaf".into()).spawn({
            let agent = agent.clone();
            move || {
                block(1..=64);
                burn(0.8);
                agent.flush().unwrap();
            }
        });
        afterwards(0.8);
        deaf.unwrap().join().unwrap();
    });
}

/// 64 busy threads, and 8 more places in the signal queue than are taken already.
fn few_pending_signals() {
    system::become_nobody();
    let queue = system::status_field("/proc/self/status", "SigQ:");
    let places = queue.split('/').next().unwrap().parse::<u64>().unwrap() + 8;
    // SAFETY: reads the limit.
    unsafe {
        libc::setrlimit(
            libc::RLIMIT_SIGPENDING,
            &libc::rlimit { rlim_cur: places, rlim_max: places },
        )
    };
    install(libc::SIGRTMIN(), count_calls, 0);
    profiled(|agent| {
        thread::scope(|scope| {
            (0..64).for_each(|_| _ = scope.spawn(|| afterwards(0.03)));
            agent.profile(Kind::Cpu, Duration::from_millis(300)).unwrap();
            let value = libc::sigval { sival_ptr: ptr::null_mut() };
            // SAFETY: no memory is involved.
            assert_eq!(unsafe { libc::sigqueue(libc::getpid(), libc::SIGRTMIN(), value) }, 0);
            with_a_timer(0.5);
        });
    });
    assert_eq!(CALLS.load(Relaxed), 1);
}

/// This thread has a long past, and can have a timer only some time after the agent has started.
fn timers_come_late() {
    let limit = |places| {
        // SAFETY: a zeroed limit is valid, and the calls read or write only that.
        unsafe {
            let mut limit = mem::zeroed();
            libc::getrlimit(libc::RLIMIT_SIGPENDING, &mut limit);
            limit.rlim_cur = limit.rlim_max.min(places);
            libc::setrlimit(libc::RLIMIT_SIGPENDING, &limit);
        }
    };
    burn(0.5);
    limit(0);
    profiled(|agent| {
        burn(0.3);
        agent.flush().unwrap();
        limit(u64::MAX);
        // The agent tries again within a second.
        afterwards(1.1);
        with_a_timer(0.5);
    });
}
