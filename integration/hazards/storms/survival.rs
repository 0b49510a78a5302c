//! Hosts that are busy with what a signal handler must not touch.

use std::backtrace::Backtrace;
use std::hint::black_box;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{fs, panic, thread};

use pilotlight::agent::{self, State, Symbols, Unwind};
use pilotlight::profile::Kind;

use crate::allocator::{ABORTS_ON_ALTERNATE_STACK, LIVE_BYTES};
use crate::argument;
use crate::inject::{Ticket, count_timers};
use crate::system::{Library, beside, raise};
use crate::work::{burn, fact, profiled, repeat_for, spin};

crate::scenarios![
    backtraces_and_panics,
    malloc_and_dlopen,
    watched_allocator,
    contended_locks,
    starts_and_stops,
    stall_the_sampling_thread,
    unsupported
];

/// Far more often than any kernel ticks, so that a rare coincidence becomes a certainty.
pub const FLOOD: Duration = Duration::from_micros(100);

#[inline(never)]
pub fn capture_backtrace() {
    drop(black_box(Backtrace::force_capture()));
}

#[inline(never)]
pub fn catch_a_panic() {
    black_box(panic::catch_unwind(|| panic::resume_unwind(Box::new(()))).is_err());
}

#[inline(never)]
pub fn allocate() {
    let blocks: Vec<Vec<u8>> = (0..18).map(|bits| Vec::with_capacity(1 << bits)).collect();
    black_box(blocks);
}

#[inline(never)]
pub fn load_and_unload(path: &str) {
    let library = Library::open(path);
    library.run();
}

#[inline(never)]
pub fn contend() {
    static LOCKS: (parking_lot::Mutex<()>, std::sync::RwLock<()>) =
        (parking_lot::Mutex::new(()), std::sync::RwLock::new(()));
    drop((LOCKS.0.lock(), spin(200)));
    drop((LOCKS.1.write(), spin(200)));
}

/// Repeats each step on a thread of its own, under a flood of samples.
fn storm(steps: &[&(dyn Fn() + Sync)]) {
    thread::scope(|scope| {
        for step in steps {
            scope.spawn(move || {
                let _flood = Ticket::of_this_thread().flood(FLOOD);
                repeat_for(0.3, step);
            });
        }
    });
}

fn backtraces_and_panics() {
    profiled(|_| storm(&[&capture_backtrace, &capture_backtrace, &catch_a_panic, &catch_a_panic]));
}

fn malloc_and_dlopen() {
    let paths: [String; 2] = [argument(0), argument(1)];
    profiled(|_| {
        storm(&[&allocate, &|| load_and_unload(&paths[0]), &|| load_and_unload(&paths[1])])
    });
}

fn watched_allocator() {
    ABORTS_ON_ALTERNATE_STACK.store(true, Relaxed);
    // Busy before the agent starts, so that the very first sample, with no tables, is watched too.
    beside(&[&allocate, &|| thread::spawn(|| burn(0.002)).join().unwrap()], || {
        profiled(|_| repeat_for(0.6, allocate));
    });
}

fn contended_locks() {
    profiled(|agent| {
        let build = || drop(agent.history(Kind::Cpu).unwrap());
        beside(&[&build], || storm(&[&contend, &contend, &contend]));
    });
}

fn starts_and_stops() {
    let count = |folder| fs::read_dir(folder).unwrap().count();
    let resources = || (count("/proc/self/task"), count("/proc/self/fd"), count_timers("id."));
    let (before, mut samples, mut bytes_early) = (resources(), 0, 0);
    beside(&[&|| spin(10_000)], || {
        for round in 0..1000 {
            // Compiling tables and indexing symbols is all but the whole cost, so only one round in
            // twenty has the default settings.
            let quick = || agent::builder().unwind(Unwind::Fp).symbols(Symbols::None);
            let agent = if round % 20 == 0 { agent::builder() } else { quick() }.start().unwrap();
            agent.stop().unwrap();
            samples += agent.status().samples_taken;
            if round == 99 {
                bytes_early = LIVE_BYTES.load(Relaxed);
            }
        }
    });
    [libc::SIGPROF, libc::SIGURG, libc::SIGUSR2].into_iter().for_each(raise);
    // A thread is still listed for a moment after it has done its last work.
    let began = Instant::now();
    while resources() != before && began.elapsed() < Duration::from_secs(20) {
        thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(resources(), before, "threads, descriptors and timers");
    fact("samples", samples);
    fact("growth", LIVE_BYTES.load(Relaxed) as i64 - bytes_early as i64);
}

/// Holds the loader's lock, so that the sampling thread waits and the ring fills.
fn stall_the_sampling_thread() {
    unsafe extern "C" fn hold_the_lock(
        _: *mut libc::dl_phdr_info,
        _: usize,
        _: *mut libc::c_void,
    ) -> libc::c_int {
        burn(0.6);
        black_box(1)
    }
    profiled(|_| {
        let ticket = Ticket::of_this_thread();
        let _flood = ticket.flood(FLOOD);
        // SAFETY: the callback reads none of its arguments.
        unsafe { libc::dl_iterate_phdr(Some(hold_the_lock), std::ptr::null_mut()) };
    });
}

/// For a build with `--cfg pilotlight_unsupported`.
fn unsupported() {
    let agent = agent::start();
    assert_eq!(agent::start().status().state, State::Unsupported);
    assert_eq!(agent.dump().unwrap_err().kind(), agent::ErrorKind::NotRunning);
    assert_eq!((agent.flush(), agent.stop()), (Ok(()), Ok(())));
    assert_eq!(agent::builder().max_stack(0).start().unwrap_err().kind(), agent::ErrorKind::Config);
    println!("{}", agent.status());
}
