//! What the benchmarks share: the service, and what they read from `/proc`.

#[path = "../../../examples/service/load.rs"]
mod load;
#[path = "../../../examples/service/shop.rs"]
mod shop;

use std::fs;
use std::time::Duration;

/// Resident memory in MiB, mapped file pages included.
#[derive(Clone, Copy)]
pub struct Memory {
    pub now: f64,
    pub peak: f64,
}

pub fn memory(pid: u32) -> Memory {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).expect("the process has ended");
    let mebibytes = |field| {
        let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
    };
    Memory { now: mebibytes("VmRSS:"), peak: mebibytes("VmHWM:") }
}

/// The CPU time of those threads of a process whose name is `wanted`.
pub fn cpu(pid: u32, wanted: impl Fn(&str) -> bool) -> Duration {
    let of_thread = |thread: fs::DirEntry| {
        let read = |file| fs::read_to_string(thread.path().join(file)).ok();
        let nanos = read("schedstat")?.split(' ').next()?.parse().ok()?;
        wanted(read("comm")?.trim()).then(|| Duration::from_nanos(nanos))
    };
    fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten().filter_map(of_thread).sum()
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

/// The name of the service's one worker. Every other thread works for the profiler.
pub const SERVICE_THREAD: &str = "service";

/// Keeps the example service busy, and calls `start` when a line comes on standard input.
pub fn serve<T>(start: impl FnOnce() -> T) {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime =
        builder.worker_threads(1).thread_name(SERVICE_THREAD).enable_all().build().unwrap();
    runtime.spawn(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, shop::router()).into_future());
        load::run(address, Duration::MAX).await.unwrap();
    });
    let mut lines = std::io::stdin().lines();
    let _profiler = lines.next().map(|_| start());
    lines.for_each(drop);
    std::process::exit(0);
}
