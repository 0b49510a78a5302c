//! Each kind of profile, labels and the open window, on every platform that samples.

use pilotlight::profile::{Marker, Profile};
use pilotlight_integration::{Recorded, Stack, assert_within};

use crate::storm;

/// The bytes allocated below `function` and those in use. Its stacks must be whole.
fn bytes_under(profile: &Profile, function: &str) -> [f64; 2] {
    let mut bytes = [0.0; 2];
    for (stack, sample) in Recorded::of([profile]).stacks.iter().zip(profile.samples()) {
        if stack.has(function) {
            assert!(stack.is_whole() && stack.functions[0] == "_start", "{stack:?}");
            assert!(stack.has("held_then_freed"), "{stack:?}");
            assert!(
                !stack.functions.iter().any(|name| name.contains("pilotlight::heap")),
                "{stack:?}"
            );
            assert_eq!(stack.label("route") == "/cart", function == "large_block");
            bytes = [bytes[0] + sample.values[1] as f64, bytes[1] + sample.values[3] as f64];
        }
    }
    bytes
}

#[test]
fn portable_heap_estimates_have_their_stacks_and_freed_memory_is_gone() {
    const INTERVAL: f64 = 8192.0;
    let host = storm("held_then_freed").set("HEAP_INTERVAL", INTERVAL).set("WINDOW", "1h");
    let ended = host.run();
    let [holding, freed, _] = &ended.profiles("heap-")[..] else { panic!("not three windows") };
    for function in ["before_the_start", "large_block"] {
        assert_eq!(bytes_under(holding, function), [ended.fact("large"); 2], "{function}");
    }
    let [allocated, in_use] = bytes_under(holding, "small_blocks");
    for (what, estimate, share) in [("allocated", allocated, 1.0), ("in use", in_use, 0.25)] {
        let truth = ended.fact("small") * share;
        // Five standard errors.
        assert_within(what, estimate, truth, 500.0 * (INTERVAL / truth).sqrt());
    }
    for function in ["before_the_start", "large_block", "small_blocks"] {
        assert_eq!(bytes_under(freed, function), [0.0; 2], "{function}");
    }
}

#[test]
fn portable_labels_follow_a_future_to_another_thread() {
    let recorded = storm("future_on_two_threads").set("CPU_FREQUENCY", 499).run().recorded();
    let (trace, span) = ("00000000000000010000000000000002", "0000000000000003");
    for (function, labels) in [
        ("before_the_await", ["/cart", "price", trace, span]),
        ("after_the_await", ["/cart", "pay", trace, span]),
        ("between_polls", [""; 4]),
    ] {
        recorded.only(|stack| stack.has(function)).assert_share(function, 1.0, |stack| {
            ["route", "step", "trace_id", "span_id"].map(|key| stack.label(key)) == labels
        });
    }
}

#[test]
fn portable_a_wait_counts_under_the_chain_that_took_the_waker() {
    let ended = storm("two_waits").set("PROFILES", "cpu,await").run();
    let waits = Recorded::of(&ended.profiles("await-"));
    for name in ["short", "long"] {
        let is_right = |stack: &Stack| {
            stack.is_whole() && stack.functions.iter().any(|it| it.contains("two_waits::wait"))
        };
        let task = waits.only(|stack| stack.label("task") == name && is_right(stack));
        assert_within(name, task.total(), ended.fact(name), 25.0);
    }
}

#[test]
#[ignore = "for other platforms: run integration/hazards/aarch64 or integration/hazards/musl"]
fn a_process_that_is_killed_leaves_its_open_window() {
    let ended = storm("killed").arg("8").set("WINDOW", "1h").spawn().finish_anyhow();
    assert!(!ended.status.success());
    let folder = std::fs::read_dir(ended.scratch().join("profiles/storms")).unwrap();
    let files = folder.map(|file| file.unwrap().path());
    let open = files.filter(|path| path.to_string_lossy().contains("/open-cpu"));
    let open = Vec::from_iter(open.map(|it| Profile::decode(&std::fs::read(it).unwrap()).unwrap()));
    Recorded::of(&open).only(Stack::is_whole).assert_ran("before_the_kill", 0.5, 1, 99);
}

#[test]
fn portable_prepared_labels_allocate_only_when_they_are_first_nested() {
    let ended = storm("prepared_labels").run();
    assert!(ended.fact("at first") > 0.0);
    assert_eq!(ended.fact("afterwards"), 0.0);
}

#[test]
fn portable_wall_clock_time_adds_up_under_stacks_that_are_right_or_marked() {
    let command = std::env::var("STORMS").unwrap_or_default();
    // A thread's life is known to one look, and in an emulated machine the looks are far apart.
    let host = storm("sleepers_and_a_hog").arg(if command.ends_with(" boot") { "12" } else { "3" });
    let ended = host.set("PROFILES", "cpu,wall").set("WALL_FREQUENCY", 99).run();
    assert_eq!(ended.stderr, "");
    let wall = Recorded::of(&ended.profiles("wall-"));
    // Under qemu-user the kernel shows where the emulator sleeps, which is in none of the program's code.
    let is_emulated = command.starts_with("qemu-");
    let is_marked = |stack: &Stack| {
        stack.marker == Some(Marker::UnwindFailed) && stack.functions.iter().all(|it| it == "?")
    };
    for name in ["napping", "on_a_lock", "on_a_channel", "on_a_pipe", "hog"] {
        let thread = wall.only(|stack| stack.thread == name);
        assert_within(name, thread.total(), ended.fact(name), 5.0);
        let state = if name == "hog" { "running" } else { "sleeping" };
        let is_right = |stack: &Stack| match state {
            "sleeping" if is_emulated => is_marked(stack),
            _ => stack.is_whole() && stack.has(name) && stack.has("thread_start"),
        };
        // The hog has no stack until it has been found.
        thread.assert_share(name, if name == "hog" { 0.7 } else { 0.9 }, |stack| {
            is_right(stack) && [stack.label("state"), stack.label("life")] == [state, name]
        });
    }
    if is_emulated {
        // A thread that wakes while it is looked at has no stack at all.
        let is_unseen =
            |stack: &Stack| stack.marker == Some(Marker::Unsampled) && stack.functions.is_empty();
        wall.only(|stack| stack.label("state") == "sleeping").assert_share(
            "marked",
            1.0,
            |stack| is_marked(stack) || is_unseen(stack),
        );
    }
}
