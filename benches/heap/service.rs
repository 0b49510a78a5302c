//! What heap profiles cost the example service: `heap-service SECONDS`.
//!
//! Slices of load through the wrapper and past it take turns in one process, so that the machine's
//! noise falls on both alike. The agent's threads are charged in full to the wrapped slices.

#[path = "../../examples/service/load.rs"]
mod load;
mod measure;
#[path = "../../examples/service/shop.rs"]
mod shop;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use measure::{median, thread_cpu};
use pilotlight::heap::Allocator;
use pilotlight::profile::Kind;
use tokio::net::TcpListener;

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
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
    let address = listener.local_addr()?;
    runtime.spawn(axum::serve(listener, shop::router()).into_future());
    // Seconds of CPU time, and requests.
    let slice = |is_wrapped: bool, length| {
        IS_WRAPPED.store(is_wrapped, Relaxed);
        let began = thread_cpu();
        let requests = runtime.block_on(load::run(address, length)).unwrap();
        (thread_cpu() - began, requests as f64)
    };

    // The first window pays for the tables and the names.
    slice(true, Duration::from_secs(3));
    agent.flush()?;
    let before = agent.status();
    let pair = |_| [false, true].map(|is_wrapped| slice(is_wrapped, SLICE));
    let pairs = Vec::from_iter((0..length.div_duration_f64(2 * SLICE) as usize).map(pair));
    let after = agent.status();

    let percent = |[bare, wrapped]: &[(f64, f64); 2]| {
        (wrapped.0 / wrapped.1 / (bare.0 / bare.1) - 1.0) * 100.0
    };
    let (added, error) = median(pairs.iter().map(percent));
    let wrapped_cpu: f64 = pairs.iter().map(|[_, (cpu, _)]| cpu).sum();
    let agent_cpu = (after.agent_cpu - before.agent_cpu).as_secs_f64();
    let samples = (after.heap_samples_taken - before.heap_samples_taken) as f64;
    println!("| samples for each second of the service's CPU | {:.0} |", samples / wrapped_cpu);
    println!("| CPU added to a request | {added:+.1} ± {error:.1}% |");
    println!("| CPU of the agent's threads | {:.2}% |", 100.0 * agent_cpu / wrapped_cpu);
    println!("| samples lost | {} |", after.heap_samples_lost - before.heap_samples_lost);
    Ok(())
}
