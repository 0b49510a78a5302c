//! What labels cost, beside pyroscope's tags, with each profiler sampling at 99 Hz.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::error::Error;
use std::future::poll_fn;
use std::hint::black_box;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use harness::process::thread_cpu;
use harness::statistics::Values;
use pilotlight::labels::{self, FutureExt, Labels};
use pyroscope::ThreadId;
use pyroscope::backend::{BackendConfig, PprofConfig, Tag, ThreadTag, pprof_backend};

const RUNS: usize = 21;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it is the system's allocator, with a count.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn main() -> Result<(), Box<dyn Error>> {
    let agent = pilotlight::agent::builder().start()?;
    println!("| | CPU time, median (quartiles) | allocations |\n|---|---|---|");

    let route = Labels::new([("route", "/cart")]);
    let tenant = Labels::new([("tenant", "acme")]);
    let idle = || poll_fn(|_| black_box(Poll::<()>::Pending));
    polls("A poll with no labels", pin!(idle()));
    polls("A poll with labels", pin!(idle().with_labels(&route)));
    polls("With a span too", pin!(idle().with_labels(route.with(Labels::span(1, 2)))));
    polls("Two nested sets", pin!(idle().with_labels(&route).with_labels(&tenant)));
    let enter = || labels::scope(&route, || black_box(()));
    measure("`scope`, prepared", 1_000_000, enter);
    labels::scope(&tenant, || measure("`scope`, prepared and nested", 200_000, enter));
    measure("`scope`, from strings", 200_000, || {
        labels::scope([("route", black_box("/cart"))], || ())
    });
    let mut id = 0_u64;
    measure("`scope`, formatting a new value each time", 100_000, || {
        id += 1;
        labels::scope([("request", id.to_string())], || ());
    });
    agent.stop()?;

    // The backend alone, which is all that the agent's `tag_wrapper` calls.
    let peer = pprof_backend(PprofConfig { sample_rate: 99 }, BackendConfig::default());
    let peer = peer.initialize()?;
    let tag = || ThreadTag::new(ThreadId::pthread_self(), Tag::new("route".into(), "/cart".into()));
    measure("pyroscope 2.1: add a tag and remove it", 50, || {
        peer.add_tag(tag()).and_then(|()| peer.remove_tag(tag())).expect("tags can be set");
    });
    Ok(())
}

fn polls(what: &str, mut future: Pin<&mut dyn Future<Output = ()>>) {
    let mut context = Context::from_waker(Waker::noop());
    measure(what, 5_000_000, || _ = black_box(future.as_mut()).poll(&mut context));
}

fn measure(what: &str, steps: u32, mut step: impl FnMut()) {
    step();
    let allocations_before = ALLOCATIONS.get();
    let times = [(); RUNS].map(|()| {
        let before = thread_cpu();
        (0..steps).for_each(|_| step());
        (thread_cpu() - before).as_nanos() as f64 / f64::from(steps)
    });
    let allocations =
        (ALLOCATIONS.get() - allocations_before) as f64 / (f64::from(steps) * RUNS as f64);
    println!("| {what} | {} | {allocations:.1} |", Values::from_iter(times).show(1, "ns"));
}
