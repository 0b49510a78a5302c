//! A program that gives the heap sampler 3,000 samples a second, nearly each with a new stack. It also
//! holds 256 MiB that it never touches.
//!
//! It takes the commands `dump`, `flush`, `address` and `fill`, and prints its peak memory when
//! standard input closes.

use std::alloc::System;
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use pilotlight::heap::Allocator;

#[global_allocator]
static ALLOCATOR: Allocator<System> = Allocator::new(System);

/// Large enough to be sampled nearly always. It is never touched, so it is never resident.
const BLOCK_BYTES: usize = 2 << 20;
const BLOCKS_A_SECOND: u32 = 3000;
const DEPTH: u32 = 24;

static BLOCKS: AtomicU64 = AtomicU64::new(0);

/// Each two bits of `path` pick a function, into which this one is inlined.
#[inline(always)]
fn descend(path: u64, depth: u32) {
    if depth == 0 {
        return drop(black_box(Vec::<u8>::with_capacity(BLOCK_BYTES)));
    }
    let steps: [fn(u64, u32); 4] = [north, east, south, west];
    steps[path as usize % 4](path / 4, depth - 1);
}

macro_rules! steps {
    ($($name:ident),*) => {$(
        #[inline(never)]
        fn $name(path: u64, depth: u32) {
            descend(path, depth);
            black_box(stringify!($name));
        }
    )*};
}
steps!(north, east, south, west);

#[inline(never)]
fn allocate() {
    let block = BLOCKS.fetch_add(1, Relaxed);
    descend(block.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 16, DEPTH);
    black_box(());
}

#[inline(never)]
fn hold() -> Vec<u8> {
    black_box(Vec::with_capacity(256 << 20))
}

fn main() {
    let agent = pilotlight::agent::start();
    let _held = hold();
    let input = thread::spawn(move || {
        for line in std::io::stdin().lines() {
            match line.unwrap().as_str() {
                "dump" => println!("dumped: {}", agent.dump().is_ok()),
                "flush" => println!("flushed: {:?}", agent.flush()),
                "address" => {
                    while agent.status().listening.is_none() {
                        thread::sleep(Duration::from_millis(10));
                    }
                    println!("listening {}", agent.status().listening.unwrap());
                }
                "fill" => {
                    // A window takes about 100 KiB, so these are more than a queue holds.
                    while agent.status().windows < 28 {
                        thread::sleep(Duration::from_millis(100));
                    }
                    println!("filled");
                }
                other => panic!("unknown command {other}"),
            }
        }
        println!("windows = {}", agent.status().windows);
    });
    let began = Instant::now();
    while !input.is_finished() {
        while BLOCKS.load(Relaxed) as f64
            <= began.elapsed().as_secs_f64() * f64::from(BLOCKS_A_SECOND)
        {
            allocate();
        }
        thread::sleep(Duration::from_millis(2));
    }
    println!("bytes allocated = {}", BLOCKS.load(Relaxed) * BLOCK_BYTES as u64);
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    println!("peak KiB = {}", peak.trim_end_matches("kB").trim());
}
