//! Memory that an ordinary in-use profile misses.

use std::hint::black_box;
use std::thread::sleep;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use pilotlight::agent;

const BLOCK: usize = 64 << 10;

macro_rules! sites {
    ($($name:ident),*) => {$(
        /// Touches nothing, and gives the agent's thread a chance to run on a crowded machine.
        #[inline(never)]
        fn $name(mebibytes: usize, block: usize) -> Vec<Vec<u8>> {
            black_box(stringify!($name));
            let mut blocks = Vec::new();
            while blocks.len() * block < mebibytes << 20 {
                blocks.push(Vec::with_capacity(block));
                if blocks.len() % 256 == 0 {
                    sleep(Duration::from_millis(5));
                }
            }
            black_box(blocks)
        }
    )*};
}
sites!(steady, freed_before, spiking, instant, allocated_after, leaking);

pub fn spike() {
    let agent = agent::start();
    let _steady = steady(32, 32 << 20);
    agent.flush().unwrap();
    drop(freed_before(64, 32 << 20));
    let spike = spiking(400, BLOCK);
    sleep(Duration::from_millis(100));
    drop(spike);
    println!("gone = {}", SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64());
    let _after = allocated_after(64, 32 << 20);
    agent.flush().unwrap();
    drop(instant(128, 32 << 20));
    agent.flush().unwrap();
    agent.dump().unwrap();
    // So that none of this passes for a shutdown.
    sleep(Duration::from_secs(2));
    agent.stop().unwrap();
}

/// As a C library leaks.
pub fn foreign_leak() {
    let agent = agent::start();
    let kept = vec![1_u8; 32 << 20];
    agent.flush().unwrap();
    for _ in 0..3 {
        // SAFETY: the block is filled within its size, and never freed.
        unsafe { black_box(libc::memset(libc::malloc(32 << 20), 1, 32 << 20)) };
        agent.flush().unwrap();
    }
    black_box(&kept);
    std::process::exit(0)
}

/// Leaks as many mebibytes as `LEAK` says, and drops them as it returns, in two steps.
pub fn leak_and_return() {
    agent::start();
    let mut leaked = leaking(std::env::var("LEAK").unwrap().parse().unwrap(), 32 << 20);
    let pause = Duration::from_millis(std::env::var("PAUSE").unwrap().parse().unwrap());
    sleep(4 * pause);
    leaked.truncate(1);
    sleep(pause);
}
