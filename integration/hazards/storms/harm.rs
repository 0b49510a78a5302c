//! Ordinary programs that a sampler's signals, timers or files can kill or disturb.

use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{mem, thread};

use pilotlight::agent::{self, ErrorKind};
use pilotlight::profile::Kind;

use crate::argument;
use crate::stacks::signal_frame;
use crate::system::{self, beside, in_a_fork, install, map_with_guard, use_alternate_stack};
use crate::work::{burn, burners, fact, profiled, repeat_for, spin, start_and_wait};

crate::scenarios![
    exit_from_another_thread,
    signals_on_one_frame,
    overflow_the_stack,
    read_the_process_clock,
    small_file_limit,
    fork_beside_callers,
];

burners!(computing, in_fault_handler, briefly);

/// The agent is started on the `main` thread or on the `other`.
fn exit_from_another_thread() {
    let on_main = argument::<String>(0) == "main";
    on_main.then(agent::start);
    thread::spawn(move || {
        (!on_main).then(agent::start);
        burn(0.3);
        std::process::exit(0);
    });
    computing(100.0);
}

/// Threads of a millisecond, each with an alternate stack that holds one signal's frame and a small
/// handler. With `fault`, they spend their time in a SIGSEGV handler that returns.
fn signals_on_one_frame() {
    static PAGE: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn on_fault(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
        in_fault_handler(0.001);
        // SAFETY: the page is this scenario's own.
        unsafe { libc::mprotect(PAGE.load(Relaxed) as _, 1, libc::PROT_READ) };
    }
    let (faults, size) = (argument::<String>(0) == "fault", signal_frame() + 1024);
    PAGE.store(map_with_guard(system::GUARD) as usize, Relaxed);
    install(libc::SIGSEGV, on_fault, libc::SA_ONSTACK);
    // Binds the handler's symbols now: the loader needs kilobytes for that.
    on_fault(0, std::ptr::null_mut(), std::ptr::null_mut());
    let short_thread = move || {
        let _ = use_alternate_stack(size.next_multiple_of(64));
        if !faults {
            return briefly(0.001);
        }
        // SAFETY: the handler makes the page readable again.
        unsafe {
            libc::mprotect(PAGE.load(Relaxed) as _, 1, libc::PROT_NONE);
            black_box((PAGE.load(Relaxed) as *const u8).read_volatile());
        }
    };
    profiled(|_| {
        for round in 0..800 {
            let thread = thread::spawn(short_thread);
            (round % 200 == 0).then(|| system::raise(libc::SIGUSR2));
            thread.join().unwrap();
        }
    });
}

/// Rust's own message must come, though its handler now runs on our stack.
fn overflow_the_stack() {
    start_and_wait();
    let overflow = || crate::stacks::recurse::<1024>(u32::MAX, &|| ());
    match &*argument::<String>(0) {
        "main" => overflow(),
        _ => thread::spawn(overflow).join().unwrap(),
    }
}

/// Prints the share of pairs of readings, some work apart, between which the clock stood still.
fn read_the_process_clock() {
    let read = || {
        // SAFETY: zeros are a valid time, which the call overwrites.
        unsafe {
            let mut time: libc::timespec = mem::zeroed();
            libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time);
            (time.tv_sec, time.tv_nsec)
        }
    };
    let (mut pairs, mut still) = (0, 0);
    profiled(|_| {
        beside(&[&|| thread::spawn(|| briefly(0.001)).join().unwrap()], || {
            repeat_for(1.0, || {
                let (before, ()) = (read(), spin(5000));
                (pairs, still) = (pairs + 1, still + u32::from(read() == before));
            });
        });
    });
    fact("still", f64::from(still) / f64::from(pairs));
}

/// As under `ulimit -f`, with no room at all: standard error is a file too, and there is a warning for it.
fn small_file_limit() {
    let limit = |bytes| {
        let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: reads the limit.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &limit) }, 0);
    };
    limit(0);
    let agent = start_and_wait();
    agent::builder().start().unwrap();
    computing(0.3);
    let [dump, flush] = [agent.dump().map(drop), agent.flush()].map(Result::unwrap_err);
    limit(libc::RLIM_INFINITY);
    assert_eq!((dump.kind(), flush.kind()), (ErrorKind::System, ErrorKind::Undelivered));
    println!("{dump}");
    computing(0.1);
    agent.dump().unwrap();
}

/// Forks while other threads fight over every lock behind the handle, and over `parking_lot`'s table.
/// Each child then fights over those of an agent of its own.
fn fork_beside_callers() {
    let use_locks = |agent: &agent::Agent| (0..20).for_each(|_| drop(agent.status()));
    profiled(|agent| {
        let callers = || use_locks(agent);
        let stopped = || drop(agent::start().profile(Kind::Cpu, Duration::ZERO));
        let locks = crate::survival::contend;
        beside(&[&callers, &callers, &stopped, &locks, &locks], || {
            for _ in 0..20 {
                in_a_fork(|| {
                    use_locks(agent);
                    assert_eq!(agent.stop(), Ok(()));
                    let own = agent::builder().unwind(agent::Unwind::Fp).start().unwrap();
                    // Raw threads, since the standard library's own locks may be held here.
                    extern "C" fn caller(_: *mut c_void) -> *mut c_void {
                        (0..200).for_each(|_| drop(agent::start().status()));
                        std::ptr::null_mut()
                    }
                    // SAFETY: the thread takes no argument, and is joined once.
                    unsafe {
                        let (mut thread, none) = (mem::zeroed(), std::ptr::null_mut());
                        assert_eq!(
                            libc::pthread_create(&mut thread, std::ptr::null(), caller, none),
                            0
                        );
                        caller(none);
                        libc::pthread_join(thread, std::ptr::null_mut());
                    }
                    assert_eq!(own.status().state, agent::State::Running);
                });
            }
        });
        computing(0.1);
    });
}
