//! The program that the tests of kills and hangs run. Its first argument picks what it does.
//!
//! It stands in for the calls by which the agent changes files, so that it can die inside any of them.

use std::alloc::System;
use std::ffi::{c_char, c_int, c_void};
use std::hint::black_box;
use std::io::Read;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use pilotlight::heap::Allocator;
use pilotlight::profile::Kind;
use pilotlight::{agent, labels};

#[global_allocator]
static ALLOCATOR: Allocator<System> = Allocator::new(System);

/// Far above the sampling interval, so that each block is sampled and counts as itself.
const BLOCK: usize = 16 << 20;

/// The change to a file at which the process dies.
static CHANGES_LEFT: AtomicI64 = AtomicI64::new(i64::MAX);
static DISK_HANGS: AtomicBool = AtomicBool::new(false);
static BYTES_WRITTEN: AtomicU64 = AtomicU64::new(0);

/// `last_words` is what is still done of the change.
fn change_a_file(last_words: impl FnOnce()) {
    while DISK_HANGS.load(Relaxed) {
        thread::sleep(Duration::from_secs(1));
    }
    if CHANGES_LEFT.fetch_sub(1, Relaxed) <= 0 {
        last_words();
        // SAFETY: no memory is involved.
        unsafe { libc::kill(libc::getpid(), libc::SIGKILL) };
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn write(file: c_int, bytes: *const c_void, length: usize) -> isize {
    // SAFETY: the caller's arguments, or a shorter length.
    let write =
        |length: usize| unsafe { libc::syscall(libc::SYS_write, file, bytes, length) as isize };
    // SAFETY: all zeroes is a valid `stat`, which the call fills in.
    let is_regular = unsafe {
        let mut found: libc::stat = std::mem::zeroed();
        libc::fstat(file, &mut found) == 0 && found.st_mode & libc::S_IFMT == libc::S_IFREG
    };
    if file > libc::STDERR_FILENO && is_regular {
        BYTES_WRITTEN.fetch_add(length as u64, Relaxed);
        change_a_file(|| _ = write(length / 2));
    }
    write(length)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rename(from: *const c_char, to: *const c_char) -> c_int {
    change_a_file(|| ());
    // SAFETY: the caller's arguments.
    unsafe { libc::renameat(libc::AT_FDCWD, from, libc::AT_FDCWD, to) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn unlink(path: *const c_char) -> c_int {
    change_a_file(|| ());
    // SAFETY: the caller's argument.
    unsafe { libc::unlinkat(libc::AT_FDCWD, path, 0) }
}

#[inline(never)]
fn hoard() -> Vec<u8> {
    black_box(Vec::with_capacity(BLOCK))
}

#[inline(never)]
fn scratch() -> Vec<u8> {
    black_box(Vec::with_capacity(BLOCK + 1))
}

#[inline(never)]
fn compute(length: Duration) {
    let clock = || {
        let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the call writes `now`.
        unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut now) };
        Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
    };
    let until = clock() + length;
    // That clock is a system call, so it is read seldom.
    while let Some(left) = until.checked_sub(clock()) {
        let began = Instant::now();
        while began.elapsed() <= left {
            black_box((0..20_000_u64).fold(0_u64, |sum, n| black_box(sum ^ n)));
        }
    }
}

#[inline(never)]
fn rest() {
    thread::sleep(Duration::from_millis(30));
    black_box(());
}

/// Each round keeps one more block, replaces another, computes for 20 ms and rests. It prints its time.
fn grow() {
    let (began, mut kept, mut replaced) = (Instant::now(), Vec::new(), scratch());
    thread::spawn(|| {
        let _ = std::io::stdin().read(&mut [0]);
        std::process::abort();
    });
    loop {
        kept.push(hoard());
        drop(std::mem::replace(&mut replaced, scratch()));
        compute(Duration::from_millis(20));
        rest();
        println!("round {}", began.elapsed().as_secs_f64());
    }
}

/// Allocates a block under a label of its own in each step, and brings about many pieces and windows.
fn steps(run: &str) {
    let agent = agent::start();
    for step in 0.. {
        labels::scope([("step", format!("{run}-{step}"))], hoard);
        let _ = agent.profile(Kind::Heap, Duration::from_millis(10));
        if step % 4 == 3 && agent.flush().is_ok() {
            println!("flushed {}", step + 1);
        }
    }
}

#[inline(never)]
fn wait_for_ever() {
    loop {
        thread::park();
    }
}

/// One thread is stuck and one spins, until standard input closes.
fn hang() {
    let agent = agent::start();
    let named = |name: &str| thread::Builder::new().name(name.into());
    named("stuck").spawn(wait_for_ever).unwrap();
    named("spinning").spawn(|| compute(Duration::from_secs(600))).unwrap();
    println!("pid {}", std::process::id());
    while agent.status().listening.inspect(|address| println!("listening {address}")).is_none() {
        rest();
    }
    let _ = std::io::stdin().read(&mut [0]);
}

/// Three threads share one CPU. Prints what the kernel says that they waited.
fn crowded() {
    let agent = agent::start();
    agent.flush().unwrap();
    // SAFETY: all zeroes is an empty set, which outlives the call.
    unsafe {
        let mut one: libc::cpu_set_t = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut one);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&one), &one), 0);
    }
    let (done, waits) = std::sync::mpsc::channel();
    for done in vec![done; 3] {
        thread::spawn(move || {
            compute(Duration::from_millis(300));
            let stat = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap();
            done.send(stat.split(' ').nth(1).unwrap().parse::<u64>().unwrap()).unwrap();
            wait_for_ever();
        });
    }
    println!("waited = {}", waits.iter().take(3).sum::<u64>());
    agent.stop().unwrap();
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["grow"] => {
            // SAFETY: no handler is set. A shell's background job inherits this signal as ignored.
            unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
            agent::start();
            grow();
        }
        ["steps", run, changes] => {
            CHANGES_LEFT.store(changes.parse().unwrap(), Relaxed);
            steps(run);
        }
        ["hang"] => hang(),
        ["crowded"] => crowded(),
        ["once"] => drop(agent::start()),
        ["idle"] => {
            let _kept = hoard();
            agent::start().flush().unwrap();
            // What the flush itself did on this thread may be news.
            thread::sleep(Duration::from_millis(2000));
            let before = BYTES_WRITTEN.load(Relaxed);
            thread::sleep(Duration::from_millis(3000));
            println!("before = {before}\nidle = {}", BYTES_WRITTEN.load(Relaxed) - before);
        }
        ["hung-disk"] => {
            DISK_HANGS.store(true, Relaxed);
            let agent = agent::start();
            compute(Duration::from_millis(2000));
            let history = agent.history(Kind::Cpu).unwrap();
            let sampled = pilotlight_integration::Recorded::of([&history]).under("compute");
            println!("sampled = {sampled}\nlost = {}", agent.status().samples_lost);
        }
        ref other => panic!("unknown scenario {other:?}"),
    }
}
