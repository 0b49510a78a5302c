//! Measures what each profiler adds to the example service, one after the other.
//!
//! ```sh
//! cargo build --release && target/release/footprint [WINDOWS [PROFILER...]]
//! ```
//!
//! `WINDOW_MS` shortens pilotlight's windows, for a run of very many.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use footprint::{SERVICE_THREAD, cpu, median, memory, millis};

static PUSHES: AtomicUsize = AtomicUsize::new(0);

fn main() {
    let mut arguments = std::env::args().skip(1);
    let windows = arguments.next().map_or(12, |count| count.parse().expect("a number of windows"));
    let mut profilers: Vec<_> = arguments.collect();
    if profilers.is_empty() {
        profilers = ["pilotlight", "pprof", "pyroscope"].map(String::from).into();
    }
    let window = std::env::var("WINDOW_MS").map_or(10_000, |millis| millis.parse().unwrap());
    let collector = start_collector();
    println!(
        "| | Memory kept, by quarter of the run | Peak | CPU of the first window | Of a steady one | Share of a core | Service's share |"
    );
    println!("|---|---|---|---|---|---|---|");
    for profiler in profilers {
        measure(&profiler, windows, Duration::from_millis(window), &collector);
    }
}

fn measure(profiler: &str, windows: u32, window: Duration, collector: &str) {
    let folder = tempfile::tempdir().unwrap();
    let mut service =
        Command::new(std::env::current_exe().unwrap().with_file_name(format!("with_{profiler}")))
            .env("COLLECTOR", collector)
            .env("NO_PROXY", "127.0.0.1")
            .env("PILOTLIGHT_DIR", folder.path())
            .env("PILOTLIGHT_WINDOW", format!("{}ms", window.as_millis()))
            .env("PILOTLIGHT_HISTORY", format!("{}ms", window.as_millis() * 30))
            .stdin(Stdio::piped())
            .spawn()
            .expect("run `cargo build --release` first");
    let pid = service.id();
    let profiler_cpu = || cpu(pid, |name| name != SERVICE_THREAD);
    let service_cpu = || cpu(pid, |name| name == SERVICE_THREAD);
    sleep(Duration::from_secs(3));
    let (before, mut spent, served) = (memory(pid), profiler_cpu(), service_cpu());
    let began = Instant::now();
    writeln!(service.stdin.as_ref().unwrap(), "start").unwrap();

    // Each reading is taken half-way between the ends of two windows.
    let (mut resident, mut costs) = (Vec::new(), Vec::new());
    for ended in 1..=windows {
        sleep((window * ended + window / 2).saturating_sub(began.elapsed()));
        resident.push(memory(pid).now - before.now);
        let earlier = std::mem::replace(&mut spent, profiler_cpu());
        costs.push(millis(spent.saturating_sub(earlier)));
    }
    let peak = memory(pid).peak - before.now;
    let load = (service_cpu() - served).div_duration_f64(began.elapsed());
    let delivered = folder.path().read_dir().unwrap().count() + PUSHES.swap(0, Relaxed);
    assert!(service.wait().unwrap().success() && delivered > 0, "{profiler} did not work");

    let quarters = resident.chunks(resident.len().div_ceil(4));
    let kept: Vec<_> = quarters.map(|part| format!("{:.1}", median(part.to_vec()))).collect();
    let steady = &costs[costs.len() / 2..];
    println!(
        "| {profiler} | {} MiB | {peak:.1} MiB | {:.0} ms | {:.1} ms | {:.3}% | {:.0}% |",
        kept.join(", "),
        costs[0],
        median(steady.to_vec()),
        100.0 * steady.iter().sum::<f64>() / millis(window * steady.len() as u32),
        100.0 * load,
    );
}

/// Accepts every push, on loopback.
fn start_collector() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    spawn(move || {
        for mut connection in listener.incoming().flatten() {
            connection.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
            let _ = connection.read_to_end(&mut Vec::new());
            PUSHES.fetch_add(1, Relaxed);
            let _ = connection
                .write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
        }
    });
    url
}
