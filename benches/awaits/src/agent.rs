//! The agent as every section runs it.

use std::time::Duration;

use pilotlight::agent::Agent;
use pilotlight::profile::Kind;

/// With CPU profiles in any case. Returns once its unwind tables are ready.
pub fn start(with_awaits: bool) -> Agent {
    let kinds = [Kind::Cpu].into_iter().chain(with_awaits.then_some(Kind::Await));
    let agent = pilotlight::agent::builder().profiles(kinds).start().unwrap();
    agent.profile(Kind::Cpu, Duration::ZERO).unwrap();
    agent
}

/// Of all threads, so that a profiler's own count too.
pub fn process_cpu() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: writes `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
