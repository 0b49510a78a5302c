//! Dumps that nobody asked for.

use std::thread;
use std::time::Duration;

use pilotlight_integration::Recorded;

use crate::support::{LARGE, blocks, host, step, values_at};

#[test]
fn growing_memory_leaves_one_dump_for_after_the_kill() {
    let mut process = host("grow").set("TRIGGER_MEMORY", "200MiB").spawn();
    step(&mut process, 0);
    thread::sleep(Duration::from_millis(500));
    assert!(process.files("dump-").is_empty());
    step(&mut process, 1);
    process.wait_until("a dump", |process| !process.files("dump-heap-").is_empty());
    // Longer than dumps are spaced anyway.
    thread::sleep(Duration::from_millis(1000));
    process.signal(libc::SIGKILL);
    let ended = process.finish_anyhow();
    let [dump] = &ended.profiles("dump-heap-")[..] else { panic!("not one dump") };
    let reason = dump.origin().dump.unwrap();
    assert!(reason.starts_with("memory: ") && reason.ends_with("resident, above 200 MiB"));
    assert_eq!(values_at(dump, "kept"), blocks(2, 2, 4 * LARGE));
    assert_eq!(values_at(dump, "passing"), blocks(2, 0, LARGE));
    assert_eq!(ended.files("dump-cpu-").len(), 1);
}

#[test]
fn lasting_cpu_use_leaves_a_dump() {
    let host = host("spin").set("TRIGGER_CPU", "2%").set("TRIGGER_CPU_FOR", "1s");
    let mut process = host.spawn();
    process.wait_until("a dump", |process| !process.files("dump-cpu-").is_empty());
    let dump = &process.finish().profiles("dump-cpu-")[0];
    let reason = dump.origin().dump.unwrap();
    assert!(reason.starts_with("cpu: ") && reason.ends_with(", above 2%"), "{reason}");
    assert!(dump.header().duration_nanos >= 1_000_000_000);
    let recorded = Recorded::of([dump]);
    assert!(recorded.under("spin_for_ever") > 0.02, "{recorded}");
}
