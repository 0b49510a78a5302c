//! 100,000 tasks that begin to wait at once, and go on waiting.

use std::sync::Arc;
use std::time::{Duration, Instant};

use harness::process::{memory, thread_cpu};
use pilotlight::agent::Agent;
use pilotlight::labels::FutureExt;
use pilotlight::profile::Kind;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;

use crate::agent;

const TASKS: usize = 100_000;
const STEP: Duration = Duration::from_millis(100);

pub fn print() {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let (agent, pid) = (agent::start(false), std::process::id());
    let unwatched = added_memory(&runtime, || run(&runtime, 10));
    let off = run(&runtime, 200);
    agent.stop().unwrap();

    let agent = agent::start(true);
    // The agent may work harder while it starts.
    run(&runtime, 60);
    let (mut busy, began) = (Vec::new(), Instant::now());
    let watched = added_memory(&runtime, || {
        while busy.is_empty() || !are_all_known(&agent) {
            busy.extend(run(&runtime, 50));
        }
    });
    let (known_after, resident) = (began.elapsed(), memory(pid).now);
    let on = run(&runtime, 200);
    assert!(memory(pid).now < resident + 2.0, "memory grows while nothing happens");

    let share = |steps: &[f64]| steps.iter().sum::<f64>() / steps.len() as f64;
    let bytes = (watched - unwatched) * f64::from(1 << 20) / TASKS as f64;
    println!("| {TASKS} waiting tasks | |\n|---|---|");
    println!("| Resident memory added | {:.0} MiB, {bytes:.0} bytes a task |", watched - unwatched);
    println!("| Until each has its chain | {:.0} s |", known_after.as_secs_f64());
    println!("| The agent's share of a core meanwhile | {:.1}% |", share(&busy));
    println!("| Its most in 100 ms | {:.1} ms |", busy.iter().copied().fold(0.0, f64::max));
    println!(
        "| Its share afterwards | {:.3}%, and {:.3}% with the profile off |",
        share(&on),
        share(&off)
    );
}

/// In MiB, by spawning the tasks and then running `wait`.
fn added_memory<T>(runtime: &Runtime, wait: impl FnOnce() -> T) -> f64 {
    let (before, closed) = (memory(std::process::id()).now, Arc::new(Semaphore::new(0)));
    for _ in 0..TASKS {
        runtime.spawn(closed.clone().acquire_owned().with_labels([("route", "/feed")]));
    }
    wait();
    memory(std::process::id()).now - before
}

/// The agent's milliseconds of CPU time in each [`STEP`], which is also its percentage of a core.
fn run(runtime: &Runtime, steps: usize) -> Vec<f64> {
    let of_the_agent = || agent::process_cpu().saturating_sub(thread_cpu());
    let step = |_| {
        let (before, began) = (of_the_agent(), Instant::now());
        runtime.block_on(async { tokio::time::sleep(STEP).await });
        let used = of_the_agent().saturating_sub(before);
        100.0 * used.as_secs_f64() / began.elapsed().as_secs_f64()
    };
    (0..steps).map(step).collect()
}

fn are_all_known(agent: &Agent) -> bool {
    let profile = agent.profile(Kind::Await, Duration::ZERO).unwrap();
    profile.header().comments.iter().all(|comment| !comment.starts_with("warning"))
}
