//! Settings and limits.

use pilotlight::profile::Marker;
use pilotlight_integration::Host;

use crate::support::{LARGE, blocks, functions, host, samples_at, values_at};

#[test]
fn the_depth_bound_counts_from_the_caller_and_heap_needs_no_cpu_profile() {
    let ended = host("odd_blocks").set("MAX_STACK", 12).set("PROFILES", "heap").run();
    assert!(ended.files("cpu-").is_empty());
    let profile = &ended.profiles("heap-")[0];
    let sample = samples_at(profile, "kept")[0];
    assert_eq!(profile.marker(*sample.stack.last().unwrap()), Some(Marker::Truncated));
    // The standard library's frames count against the bound, and are then left out.
    assert!((8..=13).contains(&sample.stack.len()), "{:?}", functions(profile, &sample));
    assert_eq!(values_at(profile, "kept"), blocks(1, 1, LARGE));
}

#[test]
fn the_agents_own_memory_is_shown_apart() {
    let ended = host("odd_blocks").set("HEAP_INTERVAL", "4KiB").run();
    let profile = &ended.profiles("heap-")[0];
    assert!(values_at(profile, "[profiler]")[3] > 200 << 10);
    let threads = profile.samples().filter_map(|it| profile.label(it.labels, "thread_name"));
    let threads: Vec<_> = threads.map(|name| profile.label_text(name)).collect();
    assert!(threads.iter().any(|name| name == "heap-host"), "{threads:?}");
    assert!(!threads.iter().any(|name| name.starts_with("pilotlight")), "{threads:?}");
}

#[test]
fn a_full_table_says_so_and_still_loses_no_free() {
    let ended = host("overflow").set("HEAP_INTERVAL", "1KiB").run();
    assert!(ended.fact("untracked") > 5000.0);
    assert_eq!(ended.stderr.matches("PILOTLIGHT_HEAP_INTERVAL").count(), 1);
    let profiles = ended.profiles("heap-");
    let [.., full, freed, _] = &profiles[..] else { panic!("not three windows") };
    assert!(full.header().comments.iter().any(|remark| remark.contains("has been full")));
    assert!(full.total(2) > 80_000, "most of the table was in use");
    assert_eq!(values_at(freed, "kept"), [0; 4]);
    assert!(values_at(freed, "[lost]")[2] < 500);
}

#[test]
fn a_disabled_agent_records_nothing() {
    let ended = host("odd_blocks").set("ENABLED", "false").run();
    assert!(ended.files("").is_empty() && ended.stderr.is_empty());
}

#[test]
fn asking_for_the_heap_without_the_allocator_is_explained() {
    let host = Host::new(env!("CARGO_BIN_EXE_host")).arg("busy").arg("0.01");
    let ended = host.set("PROFILES", "cpu,heap").run();
    assert!(ended.stderr.contains("pilotlight::heap::Allocator"), "{}", ended.stderr);
    assert_eq!((ended.files("cpu-").len(), ended.files("heap-").len()), (1, 0));
}

#[test]
fn a_forked_worker_has_its_parents_blocks_in_use_but_did_not_allocate_them() {
    let profiles = host("fork_before_start").run().profiles("heap-");
    assert_eq!(values_at(&profiles[0], "in_parent"), blocks(0, 1, LARGE));
    assert_eq!(values_at(&profiles[0], "in_child"), blocks(1, 1, LARGE));
}
