//! The time of an allocation and a free together: `heap_calls NAME THREADS HELD_MIB`.
//!
//! Short rounds with and without the profiler take turns, and the median difference is printed as a
//! table row. With `MALLOC_CONF` set, the profiler is jemalloc's own.

#[path = "../../../../integration/heap/host/preloaded.rs"]
mod preloaded;

use std::alloc::{GlobalAlloc, Layout};
use std::hint::black_box;
use std::sync::Barrier;
use std::time::Duration;

use harness::process::thread_cpu;
use harness::statistics::Values;
use pilotlight::heap::Allocator;
use pilotlight::profile::Kind;
use preloaded::Preloaded;

#[global_allocator]
static ALLOCATOR: Allocator<Preloaded> = Allocator::new(Preloaded);

const ROUNDS: usize = 301;
const PAIRS: usize = 100_000;
/// Blocks that a round keeps alive, so that addresses vary.
const ALIVE: usize = 256;

// The compiler's shims for a global allocator are functions like these.

#[inline(never)]
fn allocate(allocator: &impl GlobalAlloc, layout: Layout) -> *mut u8 {
    // SAFETY: the layout has a size.
    unsafe { allocator.alloc(layout) }
}

#[inline(never)]
unsafe fn free(allocator: &impl GlobalAlloc, block: *mut u8, layout: Layout) {
    // SAFETY: the caller's promise.
    unsafe { allocator.dealloc(block, layout) }
}

/// Nanoseconds a pair, for blocks of 16 to 128 bytes.
fn round(allocator: &impl GlobalAlloc) -> f64 {
    let layout = |n: usize| black_box(Layout::from_size_align(16 + n % 8 * 16, 8).unwrap());
    let mut blocks: [_; ALIVE] = std::array::from_fn(|n| allocate(allocator, layout(n)));
    let began = thread_cpu();
    for n in 0..PAIRS {
        // SAFETY: the place holds a block of this layout.
        unsafe { free(allocator, blocks[n % ALIVE], layout(n)) };
        blocks[n % ALIVE] = allocate(allocator, layout(n));
    }
    let nanos = (thread_cpu() - began).as_nanos() as f64 / PAIRS as f64;
    // SAFETY: as above.
    (0..ALIVE).for_each(|n| unsafe { free(allocator, blocks[n], layout(n)) });
    nanos
}

fn set_jemallocs_profiling(mut active: bool) {
    type Control =
        unsafe extern "C" fn(*const libc::c_char, *mut u8, *mut usize, *mut bool, usize) -> i32;
    // SAFETY: this is the type of `mallctl`, and the setting is a `bool`.
    let failure = unsafe {
        let control: Option<Control> =
            std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, c"mallctl".as_ptr()));
        let nothing = std::ptr::null_mut();
        control.expect("jemalloc")(
            c"thread.prof.active".as_ptr(),
            nothing,
            nothing.cast(),
            &mut active,
            1,
        )
    };
    assert_eq!(failure, 0, "this jemalloc cannot profile");
}

fn main() {
    let [_, name, threads, held] = &Vec::from_iter(std::env::args())[..] else { panic!("usage") };
    let (threads, held): (usize, usize) = (threads.parse().unwrap(), held.parse().unwrap());
    let is_jemallocs = std::env::var_os("MALLOC_CONF").is_some();
    let agent = pilotlight::agent::builder().enabled(!is_jemallocs).profiles([Kind::Heap]).start();
    let _ = agent.unwrap().profile(Kind::Heap, Duration::ZERO);
    // As many sampled blocks as a heap of that size has, whatever the interval. They are never touched.
    let held = Vec::from_iter((0..held * 2).map(|_| Pretended.hold()));

    let turn = Barrier::new(threads);
    let timed = |is_profiled: bool| {
        turn.wait();
        if is_jemallocs {
            set_jemallocs_profiling(is_profiled);
        }
        if is_profiled && !is_jemallocs { round(&ALLOCATOR) } else { round(&Preloaded) }
    };
    let rounds = || Vec::from_iter((0..ROUNDS).map(|_| [false, true].map(timed)));
    let rounds: Vec<_> = std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..threads).map(|_| scope.spawn(rounds)));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    let bare = Values::from_iter(rounds.iter().map(|[bare, _]| *bare)).median();
    let added = Values::from_iter(rounds.iter().map(|[bare, profiled]| profiled - bare));
    println!(
        "| {} | {name} | {threads} | {bare:.1} ns | {} |",
        Preloaded::name(),
        added.show_change(" ns")
    );
    black_box(held);
}

/// Hands out a small block for a request so large that it is always sampled.
struct Pretended;

impl Pretended {
    fn hold(self) -> *mut u8 {
        allocate(&Allocator::new(self), Layout::from_size_align(1 << 40, 8).unwrap())
    }
}

// SAFETY: nobody uses its blocks, whose addresses are all that is wanted.
unsafe impl GlobalAlloc for Pretended {
    unsafe fn alloc(&self, _: Layout) -> *mut u8 {
        allocate(&Preloaded, Layout::new::<[u8; 200]>())
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}
