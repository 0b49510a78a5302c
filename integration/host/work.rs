//! Measured amounts of work, and the means to report on them.

use std::hint::black_box;
use std::time::{Duration, Instant};

use pilotlight::agent::Agent;
use pilotlight::profile::Kind;

/// Starts the agent, and returns once its unwind tables are ready.
pub fn start_and_wait() -> Agent {
    let agent = pilotlight::agent::start();
    agent.profile(Kind::Cpu, Duration::ZERO).unwrap();
    agent
}

/// Uses `seconds` of this thread's CPU time.
#[inline(never)]
pub fn burn(seconds: f64) {
    repeat_for(seconds, || spin(20_000));
}

/// Repeats `step` for `seconds` of this thread's CPU time.
///
/// It seldom reads the CPU clock. Each reading is a chance for the scheduler to switch threads between
/// two ticks, and on a crowded machine a thread can then run for long without meeting one.
#[inline(always)]
pub fn repeat_for(seconds: f64, mut step: impl FnMut()) {
    let end = thread_cpu() + seconds;
    while let Ok(left) = Duration::try_from_secs_f64(end - thread_cpu()) {
        let began = Instant::now();
        while began.elapsed() <= left {
            step();
        }
    }
}

#[inline(never)]
pub fn spin(rounds: u32) {
    let mut value = 1_u64;
    for _ in 0..rounds {
        value = black_box(value.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    }
}

/// Defines functions that burn CPU time under their own names.
macro_rules! burners {
    ($($name:ident),*) => {$(
        #[inline(never)]
        fn $name(seconds: f64) {
            $crate::work::burn(seconds);
            // Keeps the call from becoming a jump, and the functions from being merged.
            std::hint::black_box(stringify!($name));
        }
    )*};
}
pub(crate) use burners;

/// Defines functions that call a closure under their own names.
macro_rules! callers {
    ($($name:ident),*) => {$(
        #[inline(never)]
        fn $name(work: impl FnOnce()) {
            work();
            std::hint::black_box(stringify!($name));
        }
    )*};
}
pub(crate) use callers;

fn read_clock(clock: libc::clockid_t) -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: writes `time`.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

pub fn thread_cpu() -> f64 {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID)
}

/// Prints a share of a core, and how often a second it would pay for waking to read every thread's clock.
/// That is the least that a look at every thread costs, and so a unit that follows the machine's speed.
pub fn report_share(share: f64) {
    const READINGS: u32 = 10;
    let names = std::fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().file_name());
    // The kernel's id for a thread's scheduler clock.
    let clock = |thread: libc::pid_t| !thread << 3 | 6;
    let clocks = Vec::from_iter(names.map(|name| clock(name.to_str().unwrap().parse().unwrap())));
    let before = thread_cpu();
    for _ in 0..READINGS {
        std::thread::sleep(Duration::from_millis(100));
        clocks.iter().for_each(|&clock| _ = read_clock(clock));
    }
    let each = (thread_cpu() - before) / f64::from(READINGS);
    fact("share of a core", share);
    fact("readings a second", share / each);
}

/// By `getrusage`.
pub fn process_cpu() -> f64 {
    // SAFETY: all zeros is a valid `rusage`, which the call fills.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime]
        .iter()
        .map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6)
        .sum()
}

pub fn fact(name: &str, value: impl std::fmt::Display) {
    println!("{name} = {value}");
}

/// Prints the seconds that `work` takes as `name`.
pub fn timed(name: &str, work: &dyn Fn()) {
    let began = Instant::now();
    work();
    fact(name, began.elapsed().as_secs_f64());
}

/// Runs `work` under the agent. Prints the CPU time that it all took as `cpu`, and the status.
pub fn profiled(work: impl FnOnce(&Agent)) {
    let before = process_cpu();
    let agent = start_and_wait();
    work(&agent);
    // Names are found now, so that little is left to do after the last window has closed.
    agent.history(Kind::Cpu).unwrap();
    fact("cpu", process_cpu() - before);
    agent.stop().unwrap();
    println!("{}", agent.status());
}

/// Returns when the test closes standard input.
pub fn wait_for_the_test() {
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink()).unwrap();
}
