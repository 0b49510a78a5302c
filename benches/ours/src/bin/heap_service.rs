//! What heap profiles cost the example service: `heap_service SECONDS`.
//!
//! Slices of load through the wrapper and past it take turns in one process, so that the machine's
//! noise falls on both alike. The agent's threads are charged in full to the wrapped slices.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use harness::process::thread_cpu;
use harness::service::Service;
use harness::statistics::{Values, percent_above};
use pilotlight::heap::Allocator;
use pilotlight::profile::Kind;

const SLICE: Duration = Duration::from_millis(150);

static IS_WRAPPED: AtomicBool = AtomicBool::new(true);
static WRAPPED: Allocator<System> = Allocator::new(System);

#[global_allocator]
static ALLOCATOR: Switch = Switch;

struct Switch;

macro_rules! switched {
    ($method:ident($($argument:ident: $kind:ty),*) -> $result:ty) => {
        unsafe fn $method(&self, $($argument: $kind),*) -> $result {
            // SAFETY: the caller's promise.
            unsafe {
                match IS_WRAPPED.load(Relaxed) {
                    true => WRAPPED.$method($($argument),*),
                    false => System.$method($($argument),*),
                }
            }
        }
    };
}

// SAFETY: either way, the blocks are those of `System`.
unsafe impl GlobalAlloc for Switch {
    switched!(alloc(layout: Layout) -> *mut u8);
    switched!(alloc_zeroed(layout: Layout) -> *mut u8);
    switched!(dealloc(block: *mut u8, layout: Layout) -> ());
    switched!(realloc(block: *mut u8, layout: Layout, size: usize) -> *mut u8);
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let length = Duration::from_secs(std::env::args().nth(1).ok_or("usage")?.parse()?);
    let agent = pilotlight::agent::builder().profiles([Kind::Heap]).start()?;
    let service = Service::start();
    // Seconds of CPU time, and requests.
    let slice = |is_wrapped: bool, length| {
        IS_WRAPPED.store(is_wrapped, Relaxed);
        let began = thread_cpu();
        let requests = service.run(length).len();
        ((thread_cpu() - began).as_secs_f64(), requests as f64)
    };

    // The first window pays for the tables and the names.
    slice(true, Duration::from_secs(3));
    agent.flush()?;
    let before = agent.status();
    let pair = |_| [false, true].map(|is_wrapped| slice(is_wrapped, SLICE));
    let pairs = Vec::from_iter((0..length.div_duration_f64(2 * SLICE) as usize).map(pair));
    let after = agent.status();

    let percent =
        |[bare, wrapped]: &[(f64, f64); 2]| percent_above(wrapped.0 / wrapped.1, bare.0 / bare.1);
    let added = Values::from_iter(pairs.iter().map(percent)).show_change("%");
    let wrapped_cpu: f64 = pairs.iter().map(|[_, (cpu, _)]| cpu).sum();
    let agent_cpu = (after.agent_cpu - before.agent_cpu).as_secs_f64();
    let samples = (after.heap_samples_taken - before.heap_samples_taken) as f64;
    println!("| The example service | |\n|---|---|");
    println!("| samples for each second of the service's CPU | {:.0} |", samples / wrapped_cpu);
    println!("| CPU added to a request | {added} |");
    println!("| CPU of the agent's threads | {:.2}% |", 100.0 * agent_cpu / wrapped_cpu);
    println!("| samples lost | {} |", after.heap_samples_lost - before.heap_samples_lost);
    Ok(())
}
