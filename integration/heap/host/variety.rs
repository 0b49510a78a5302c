//! Hosts whose samples differ from each other in more ways than the agent can keep.

use std::hint::black_box;
use std::thread;
use std::time::Duration;

use pilotlight::agent::{self, Agent};
use pilotlight::labels;
use pilotlight::profile::Kind;

/// Eight intervals, so that all but one in 3,000 are sampled. Its pages are never touched.
const BLOCK: usize = 4 << 20;

#[inline(never)]
fn varied() {
    drop(black_box(Vec::<u8>::with_capacity(BLOCK)));
}

/// Allocates at the end of a chain of calls that spells `path` in binary.
#[inline(never)]
fn along(path: u32, depth: u32) {
    match (depth, path & 1) {
        (0, _) => varied(),
        (_, 0) => (along(path >> 1, depth - 1), black_box(0)).0,
        (_, _) => (black_box(1), along(path >> 1, depth - 1), black_box("odd")).1,
    }
    black_box(());
}

/// Runs `sample` for each number, with pauses that keep the ring from filling.
fn paced(agent: &Agent, numbers: std::ops::Range<u32>, sample: impl Fn(u32)) {
    for number in numbers {
        sample(number);
        if number % 128 == 0 {
            agent.profile(Kind::Heap, Duration::ZERO).unwrap();
        }
    }
}

/// 10,000 requests, of which one allocates a hundred times as much. With `ids`, each has its own label.
pub fn requests(has_ids: bool) {
    let agent = agent::start();
    paced(&agent, 0..10_000, |request| {
        let id = if has_ids { format!("request-{request}") } else { "none".into() };
        labels::scope([("route", "/cart"), ("request", &id)], || {
            (0..if request == 5000 { 100 } else { 1 }).for_each(|_| along(request % 64, 20));
        });
    });
}

/// Allocates on the same 1,000 stacks after each of 30 changes of the loaded libraries.
pub fn reloads() {
    let agent = agent::start();
    while agent.status().listening.inspect(|address| println!("listening {address}")).is_none() {
        thread::sleep(Duration::from_millis(5));
    }
    for _ in 0..15 {
        // SAFETY: it is part of glibc, and none of its code is used.
        let library = unsafe { libc::dlopen(c"libresolv.so.2".as_ptr(), libc::RTLD_LAZY) };
        assert!(!library.is_null());
        paced(&agent, 0..1000, |path| along(path, 20));
        // SAFETY: as above.
        unsafe { libc::dlclose(library) };
        paced(&agent, 0..1000, |path| along(path, 20));
    }
    println!("step 0");
    std::io::stdin().lines().for_each(drop);
}

/// Records CPU time and the heap for three seconds, in which no two allocations have the same stack.
pub fn recordings() {
    let (agent, length) = (agent::start(), Duration::from_secs(3));
    thread::scope(|scope| {
        let recordings = [Kind::Cpu, Kind::Heap].map(|kind| {
            let agent = agent.clone();
            scope.spawn(move || agent.profile(kind, length).unwrap())
        });
        for path in (0..).take_while(|_| !recordings.iter().all(|it| it.is_finished())) {
            along(path, 200);
            (path % 8 == 0).then(|| thread::sleep(Duration::from_millis(1)));
        }
        for (name, recording) in ["cpu", "heap"].into_iter().zip(recordings) {
            println!("{name} = {}", recording.join().unwrap().header().duration_nanos as f64 / 1e9);
        }
    });
}
