//! What the kernel says that a process has used.

use std::fs;
use std::time::Duration;

/// Resident memory in MiB, mapped file pages included.
#[derive(Clone, Copy)]
pub struct Memory {
    pub now: f64,
    pub peak: f64,
}

pub fn memory(pid: u32) -> Memory {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).expect("the process lives");
    let mebibytes = |field| {
        let line = status.lines().find_map(|line| line.strip_prefix(field)).expect("it lives");
        line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
    };
    Memory { now: mebibytes("VmRSS:"), peak: mebibytes("VmHWM:") }
}

/// The CPU time of a process, with that of its threads that have ended, less its main thread's.
pub fn cpu_beside_main_thread(pid: u32) -> Duration {
    let of_main = || {
        let times = fs::read_to_string(format!("/proc/{pid}/task/{pid}/schedstat")).unwrap();
        Duration::from_nanos(times.split(' ').next().unwrap().parse().unwrap())
    };
    let mut clock = 0;
    // SAFETY: writes `clock`.
    assert_eq!(unsafe { libc::clock_getcpuclockid(pid.cast_signed(), &mut clock) }, 0);
    // The main thread's share moves on at each tick, so it must be the same on both sides.
    loop {
        let (before, all, after) = (of_main(), read(clock), of_main());
        if before == after {
            return all.saturating_sub(before);
        }
    }
}

/// The bytes that a process has passed to `write`, less its main thread's. That must be idle.
pub fn written_beside_main_thread(pid: u32) -> f64 {
    let written = |path: String| {
        let counts = fs::read_to_string(path).unwrap();
        counts.lines().find_map(|line| line.strip_prefix("wchar: ")?.parse::<f64>().ok()).unwrap()
    };
    written(format!("/proc/{pid}/io")) - written(format!("/proc/{pid}/task/{pid}/io"))
}

/// Gives the programs that this thread starts the same addresses. Where a process's memory happens to
/// lie can cost it a few percent for life.
pub fn fix_layout_of_children() {
    // SAFETY: no memory is involved.
    unsafe { libc::personality(libc::ADDR_NO_RANDOMIZE as _) };
}

/// The CPU time of the calling thread.
pub fn thread_cpu() -> Duration {
    read(libc::CLOCK_THREAD_CPUTIME_ID)
}

/// The CPU time of the calling process.
pub fn process_cpu() -> Duration {
    read(libc::CLOCK_PROCESS_CPUTIME_ID)
}

fn read(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: writes `time`.
    assert_eq!(unsafe { libc::clock_gettime(clock, &mut time) }, 0);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Keeps all the threads of a process on one of the first two CPUs.
pub fn pin(pid: u32, cpu: usize) {
    for thread in fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten() {
        let thread = thread.file_name().to_string_lossy().parse().unwrap();
        // SAFETY: zeros are an empty set, which the kernel only reads.
        unsafe {
            let mut set = std::mem::zeroed();
            libc::CPU_SET(cpu % 2, &mut set);
            libc::sched_setaffinity(thread, size_of_val(&set), &set);
        }
    }
}

pub fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}
