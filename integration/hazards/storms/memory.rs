//! A host that relies on the allocator to give its large buffers back to the system.

use std::hint::black_box;

use crate::work::{burn, fact, start_and_wait, wait_for_the_test};

crate::scenarios![large_buffers, large_buffers_then_a_window];

fn resident_mib() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}

/// Allocates 59 MiB of buffers among small blocks, and frees the buffers. Returns the MiB that are
/// still resident after `then`.
fn kept_of_buffers(then: impl FnOnce()) -> f64 {
    let before = resident_mib();
    let pair = |_| (vec![1_u8; 200 << 10], black_box(vec![1_u8; 2000].leak()).len());
    drop(black_box((0..300).map(pair).collect::<Vec<_>>()));
    then();
    resident_mib() - before
}

/// The test says when a window has been delivered.
fn large_buffers() {
    let agent = start_and_wait();
    burn(0.3);
    println!("{}", agent.status());
    wait_for_the_test();
    agent.dump().unwrap();
    // A new thread takes over the arena of one that has ended.
    fact("kept", std::thread::spawn(|| kept_of_buffers(|| ())).join().unwrap());
    // That has raised the threshold, as it does without the agent.
    fact("kept_the_second_time", kept_of_buffers(|| ()));
}

fn large_buffers_then_a_window() {
    let agent = start_and_wait();
    burn(0.3);
    agent.flush().unwrap();
    fact("kept", kept_of_buffers(|| agent.flush().unwrap()));
}
