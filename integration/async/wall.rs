//! Wall-clock profiles.

use pilotlight_integration::{Ended, Recorded, assert_within};

use crate::host;

fn run(scenario: &str, hertz: u32) -> (Ended, Recorded) {
    let host = host(scenario).set("PROFILES", "cpu,wall").set("WALL_FREQUENCY", hertz);
    let ended = host.set("WINDOW", "700ms").run();
    let recorded = Recorded::of(&ended.profiles("wall-"));
    (ended, recorded)
}

#[test]
fn each_threads_time_adds_up_under_its_own_stacks_beside_cpu_hogs() {
    let (ended, wall) = run("sleepers_beside_hogs", 99);
    let thread = |name: &str| wall.only(|stack| stack.thread == name);
    for (name, function, state, least) in [
        ("halves", "sleep", "sleeping", 0.9),
        ("lock", "on_a_lock", "sleeping", 0.9),
        ("channel", "roomy", "sleeping", 0.9),
        ("pipe", "on_a_pipe", "sleeping", 0.9),
        // After each nap it waits for a CPU.
        ("naps", "napping", "sleeping", 0.1),
        ("hog 1", "hog", "running", 0.9),
        ("hog 4", "hog", "running", 0.9),
    ] {
        assert_within(name, thread(name).total(), ended.fact(name), 5.0);
        thread(name).assert_share(name, least, |stack| {
            stack.has(function) && stack.label("state") == state
        });
    }
    // These began before there were tables.
    let is_early = |name: &str| name == "host" || name.starts_with("pilotlight");
    let asleep = wall.only(|stack| stack.label("state") == "sleeping" && !is_early(&stack.thread));
    // A thread can also sleep in a page fault, in the middle of a prologue.
    asleep.assert_share("whole stacks", 0.99, |stack| stack.is_whole());
    for (function, half) in [("first_half", "1"), ("second_half", "2")] {
        let stacks = asleep.only(|stack| stack.has(function));
        assert_within(function, stacks.total(), ended.fact(function), 10.0);
        stacks.assert_share("its label", 1.0, |stack| stack.label("half") == half);
    }
}

#[test]
fn a_thread_sleeps_under_the_name_that_it_took_last() {
    let naps = run("renamed_sleepers", 99).1.only(|stack| stack.has("napping"));
    naps.assert_share("renamed", 0.9, |stack| stack.thread == "late");
}

#[test]
fn sleeps_shorter_than_a_look_count_as_sleeping() {
    let (ended, wall) = run("short_sleeps", 999);
    let main = wall.only(|stack| stack.thread == "host");
    let least = ended.fact("share asleep") - 0.2;
    main.assert_share("asleep", least, |stack| stack.label("state") == "sleeping");
}

#[test]
fn a_process_that_has_no_descriptors_left_keeps_its_time_and_is_told_why() {
    let host = host("sleeper_with_no_descriptors").set("PROFILES", "cpu,wall");
    let ended = host.set("WALL_FREQUENCY", 99).run();
    let main = Recorded::of(&ended.profiles("wall-")).only(|stack| stack.thread == "host");
    assert!(main.total() >= 0.95 * ended.fact("life"), "{main}");
    assert!(main.under("sleep") > 0.1, "it slept for 0.2 s while there were descriptors\n{main}");
    assert!(ended.stderr.contains("cannot look at sleeping threads"), "{}", ended.stderr);
}

#[test]
fn no_sleep_is_interrupted_and_timeouts_fire() {
    let (_, wall) = run("timeouts", 999);
    assert!(wall.under("with_timeouts") > 0.5, "{wall}");
}

#[test]
fn a_thousand_idle_threads_cost_less_than_reading_their_clocks_at_each_look() {
    let ended = host("idle_threads").set("PROFILES", "cpu,wall").run();
    assert_within("idle threads", ended.fact("idle threads"), 1000.0, 1.0);
    assert!(ended.fact("readings a second") < 19.0);
}

#[test]
fn stacks_may_be_unmapped_while_they_are_read() {
    let (ended, wall) = run("sleepers_that_end", 999);
    assert!(wall.under("napping") > 0.0, "{wall}");
    assert_eq!(ended.stderr, "");
}

#[test]
fn a_process_that_is_not_dumpable_has_states_without_stacks_and_is_told_why() {
    let ended = host("sleeper_that_is_not_dumpable").set("PROFILES", "wall").run();
    assert!(ended.stderr.contains("PR_SET_DUMPABLE"));
}

#[test]
fn only_sleeping_in_a_task_is_marked_as_blocking() {
    let (_, wall) = run("ways_to_block", 99);
    let asleep = wall.only(|stack| stack.label("state") == "sleeping");
    let faults = ["in_a_task", "on_a_lock", "on_a_pipe", "napping"];
    for function in faults.into_iter().chain(["in_place", "in_the_pool"]) {
        let mark = if faults.contains(&function) { "true" } else { "" };
        let stacks = asleep.only(|stack| stack.has(function));
        stacks.assert_share(function, 1.0, |stack| stack.label("blocking") == mark);
    }
    let marked = wall.only(|stack| stack.label("blocking") == "true");
    // Now and then, any task really sleeps for a moment, in a page fault or the allocator.
    marked.assert_share("faults", 0.95, |stack| faults.iter().any(|fault| stack.has(fault)));
}
