//! Hosts whose files change, and whose symbols cost memory.

use std::collections::BTreeMap;
use std::hint::black_box;

use crate::argument;
use crate::work::{burners, fact, profiled, repeat_for, start_and_wait, wait_for_the_test};

crate::scenarios![work_after_a_deploy, many_windows];

burners!(only_after_the_deploy);

fn work_after_a_deploy() {
    profiled(|_| {
        println!("ready");
        wait_for_the_test();
        only_after_the_deploy(0.3);
    });
}

/// Prints the resident memory before the agent starts, and along the argument's number of windows.
fn many_windows() {
    let windows: usize = argument(0);
    repeat_for(0.05, varied_work);
    fact("before", mebibytes("VmRSS:"));
    let agent = start_and_wait();
    for mark in ["quarter", "half", "three quarters", "end"] {
        for _ in 0..windows / 4 {
            repeat_for(0.004, varied_work);
            agent.flush().unwrap();
        }
        fact(mark, mebibytes("VmRSS:"));
    }
    fact("peak", mebibytes("VmHWM:"));
    fact("windows", agent.status().windows);
}

fn varied_work() {
    let mut words: Vec<_> =
        (0..black_box(200)).map(|n| format!("{:e}", f64::from(n).sin())).collect();
    words.sort();
    black_box(
        words.iter().map(|it| (it.to_uppercase(), it.parse::<f64>())).collect::<BTreeMap<_, _>>(),
    );
}

fn mebibytes(field: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}
