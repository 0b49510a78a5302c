//! The agent, and stopwatches to check its profiles against.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use pilotlight::agent::Agent;
use pilotlight::profile::Kind;

use crate::recorded::Recorded;

static AGENT: LazyLock<Agent> = LazyLock::new(|| {
    let agent = pilotlight::agent::builder().profiles([Kind::Await]).start().unwrap();
    agent.profile(Kind::Await, Duration::ZERO).unwrap();
    agent
});

static SPENT: Mutex<BTreeMap<&str, Duration>> = Mutex::new(BTreeMap::new());

/// Runs `work` while no other test does, and returns all the waits so far.
pub fn record(work: impl FnOnce()) -> Recorded {
    static TURN: Mutex<()> = Mutex::new(());
    let (_turn, agent) = (TURN.lock(), &*AGENT);
    work();
    Recorded::of([&agent.history(Kind::Await).unwrap()])
}

pub fn on_tokio(work: impl Future<Output = ()>) -> Recorded {
    record(|| tokio::runtime::Runtime::new().unwrap().block_on(work))
}

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Adds the time until it is dropped to that of a function.
pub struct Stopwatch(&'static str, Instant);

pub fn stopwatch(function: &'static str) -> Stopwatch {
    Stopwatch(function, Instant::now())
}

impl Drop for Stopwatch {
    fn drop(&mut self) {
        *SPENT.lock().unwrap().entry(self.0).or_default() += self.1.elapsed();
    }
}

/// Asserts that the waits under `function` are within 10% of its stopwatches, and returns them.
#[track_caller]
pub fn assert_waited(waits: &Recorded, function: &str) -> Recorded {
    let under = waits.only(|stack| stack.has(function));
    let (found, spent) = (under.total(), SPENT.lock().unwrap()[function].as_secs_f64());
    println!("{function}: {found:.3} s against {spent:.3} s\n{under}");
    assert!((found / spent - 1.0).abs() <= 0.1, "{waits}");
    under
}
