//! What a snapshot holds.

use std::time::{SystemTime, UNIX_EPOCH};

use pilotlight::profile::{Label, Marker, Profile, ValueType};
use pilotlight_integration::assert_within;

use crate::host;

#[test]
fn a_known_chain_comes_out_whole_with_its_inlined_frame_and_line() {
    let ended = host("chain").run();
    let burning = ended.recorded().only(|stack| stack.has("burn"));
    assert_within("time in the chain", burning.total(), 0.5, 10.0);
    burning.assert_share("the whole chain", 1.0, |stack| {
        stack.is_whole()
            && stack.functions[0] == "_start"
            && stack.has_chain(&["outer", "middle", "inlined", "burn"])
    });

    let profile = &ended.profiles("cpu-")[0];
    let name = |line: &pilotlight::profile::Line| profile.function_name(line.function);
    let is_the_call =
        |lines: &[_]| lines.iter().map(name).eq(["host::agent::inlined", "host::agent::middle"]);
    let (_, call) = profile.locations().find(|(_, location)| is_the_call(location.lines)).unwrap();
    assert_eq!(call.lines[0].line as f64, ended.fact("line"));
    let function = profile.function(call.lines[0].function);
    assert!(profile.string(function.filename).ends_with("integration/host/agent.rs"));
    assert_ne!(function.name, function.system_name);

    let (first, program) = profile.mappings().next().unwrap();
    assert_eq!(call.mapping, Some(first));
    assert!((program.memory_start..program.memory_limit).contains(&call.address));
    assert_eq!(profile.string(program.filename), env!("CARGO_BIN_EXE_host"));
    assert!(profile.string(program.build_id).len() >= 16);
}

#[test]
fn a_window_with_no_samples_does_not_ask_readers_to_name_the_program() {
    let windows = host("chain_after_an_idle_window").run().profiles("cpu-");
    let flags = windows.iter().map(|window| window.mappings().next().unwrap().1.has_functions);
    assert_eq!(Vec::from_iter(flags), [true, true]);
}

#[test]
fn windows_follow_each_other_and_add_up_to_getrusage() {
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as i64;
    let (before, ended) = (now(), host("busy").arg("1").set("WINDOW", "300ms").run());
    let recorded = ended.recorded();
    assert_within("total", recorded.total(), ended.fact("cpu"), 3.0);
    assert_within(
        "the second thread",
        recorded.only(|stack| stack.thread == "other").total(),
        1.0,
        5.0,
    );
    recorded.assert_ran("early", 1.0, 1, 99);
    // A new thread may run unseen for 200 ms.
    let other = recorded.only(|stack| stack.thread == "other");
    other.assert_share("under its own function", 0.75, |stack| stack.has("on_a_thread"));

    let windows = ended.profiles("cpu-");
    let end = |window: &Profile| window.header().time_nanos + window.header().duration_nanos;
    assert!(windows.len() >= 3);
    assert!(windows[0].header().time_nanos > before && end(windows.last().unwrap()) < now());
    let mut elapsed = 0;
    for (count, pair) in (1..).zip(windows.windows(2)) {
        // They keep a beat, so one that ends late shortens the next.
        elapsed += pair[0].header().duration_nanos;
        assert!(elapsed >= count * 300_000_000 && pair[0].header().duration_nanos >= 225_000_000);
        // Two clocks are read for each boundary, and a thread can be preempted between them.
        assert!((end(&pair[0]) - pair[1].header().time_nanos).abs() < 50_000_000);
    }
    for window in &windows {
        let types = [ValueType::new("samples", "count"), ValueType::new("cpu", "nanoseconds")];
        assert_eq!(
            (window.sample_types(), window.header().period),
            (&types[..], 1_000_000_000 / 99)
        );
        assert!(
            (window.total(0) * window.header().period - window.total(1)).abs()
                <= window.header().period
        );
    }
}

#[test]
fn the_depth_bound_holds_for_both_unwinders() {
    for unwind in ["dwarf", "fp"] {
        let recorded =
            host("recursion").arg("50").set("UNWIND", unwind).set("MAX_STACK", 1).run().recorded();
        assert!(recorded.stacks.iter().all(|stack| stack.depth <= 1), "{unwind}");
        assert!(recorded.marked(Marker::Truncated) > 0.2, "{unwind}\n{recorded}");
    }
}

#[test]
fn a_stack_of_exactly_the_bound_is_not_marked() {
    let spinning = |bound: usize| {
        let recorded = host("recursion").arg("50").set("MAX_STACK", bound).run().recorded();
        recorded.only(|stack| stack.has("spin"))
    };
    let depth = spinning(999).stacks[0].depth;
    assert!(depth > 52);
    spinning(depth).assert_share("whole", 1.0, |stack| stack.is_whole() && stack.depth == depth);
    spinning(depth - 1).assert_share("cut at the root", 1.0, |stack| {
        stack.marker == Some(Marker::Truncated) && stack.depth == depth - 1 && !stack.has("_start")
    });
}

#[test]
fn dropped_frames_go_with_all_that_they_call() {
    let recorded = host("chain")
        .set("DROP_FRAMES", ".*::(inlined|outer)")
        .set("KEEP_FRAMES", ".*outer")
        .run()
        .recorded();
    let pruned = recorded.only(|stack| stack.has("middle"));
    assert_within("time in the chain", pruned.total(), 0.5, 10.0);
    pruned.assert_share("cut", 1.0, |stack| stack.functions.last().unwrap().ends_with("middle"));
}

#[test]
fn threads_and_cpus_are_kept_apart_on_request() {
    let ended = host("busy").arg("0.3").set("SEPARATE", "tid,cpu").run();
    let profile = &ended.profiles("cpu-")[0];
    let mut threads = std::collections::BTreeSet::new();
    for sample in profile.samples().filter(|sample| sample.stack.len() > 2) {
        let [tid, cpu] =
            [Label::TID, Label::CPU].map(|key| profile.label(sample.labels, key).unwrap());
        assert!(profile.label_text(cpu).parse::<u16>().is_ok());
        threads.insert(profile.label_text(tid).into_owned());
    }
    assert!(threads.len() >= 2 && threads.contains(&profile.origin().pid.unwrap().to_string()));
}
