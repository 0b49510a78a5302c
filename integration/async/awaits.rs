//! Await profiles.

use pilotlight::profile::{Marker, Profile, Sample};
use pilotlight_integration::{Ended, Host, Recorded, Stack, assert_within};

use crate::host;

const SCHEDULERS: [&str; 2] = ["single", "multi"];

fn with_awaits(scenario: &str) -> Host {
    host(scenario).set("PROFILES", "cpu,await")
}

fn run(host: Host) -> (Ended, Recorded) {
    let ended = host.run();
    let recorded = Recorded::of(&ended.profiles("await-"));
    (ended, recorded)
}

#[test]
fn each_wait_counts_once_under_the_function_that_was_waited_for() {
    for scheduler in SCHEDULERS {
        let (ended, waits) = run(with_awaits("ways_to_wait").arg(scheduler));
        assert_eq!(ended.stderr, "");
        let task = |name: &str| waits.only(|stack| stack.label("task") == name);
        for (name, function) in [
            ("pool", "get"),
            ("socket", "on_a_socket"),
            ("channel", "on_a_channel"),
            ("blocking", "on_the_blocking_pool"),
            ("timeout met", "in_time"),
            ("timeout missed", "too_late"),
            ("timeout unanswered", "never_answered"),
            ("select", "selected"),
            ("deadline", "outrun"),
        ] {
            println!("{}", task(name));
            assert_within(name, task(name).total(), ended.fact(name), 10.0);
            assert_within(function, task(name).under(function), ended.fact(function), 10.0);
        }
        let joined = task("join").under("joined_short") + task("join").under("joined_long");
        assert_within("join", joined, ended.fact("join"), 10.0);
        let unsampled = task("no leaf").marked(Marker::Unsampled);
        assert_within("no leaf", unsampled, ended.fact("no leaf"), 10.0);

        let chain = ["checkout", "load_cart", "Pool::get", "Semaphore::acquire"];
        task("pool").assert_share("as written", 1.0, |stack| {
            stack.has_chain(&chain) && stack.functions.len() == 4 && stack.label("step") == "load"
        });
    }
}

#[test]
fn each_frame_has_the_line_of_its_await() {
    let ended = with_awaits("ways_to_wait").arg("multi").run();
    let source = Vec::from_iter(include_str!("../host/awaits.rs").lines());
    let profile = &ended.profiles("await-")[0];
    for function in ["checkout", "load_cart", "get"] {
        let mut lines = profile.locations().flat_map(|(_, location)| location.lines);
        let line =
            lines.find(|it| profile.function_name(it.function).ends_with(&format!("::{function}")));
        let text = source[line.unwrap().line as usize - 1];
        assert!(text.ends_with(&format!("The line of {function}.")), "{text}");
    }
}

#[test]
fn waiting_ready_and_polled_time_add_up_to_a_life() {
    let (ended, waits) = run(with_awaits("behind_a_hog").arg("single"));
    let time = |function, state| waits.only(|stack| stack.label("state") == state).under(function);
    assert_within("waiting", time("woken_early", "waiting"), ended.fact("waiting"), 10.0);
    assert_within("ready", time("woken_early", "ready"), ended.fact("ready"), 10.0);
    assert_within("yielded", time("giving_way", "ready"), ended.fact("yielded"), 10.0);
    assert_within("life", waits.total() + ended.fact("polled"), ended.fact("life"), 5.0);
}

#[test]
fn waits_from_100_microseconds_to_10_seconds_are_true_across_windows() {
    let (ended, waits) = run(with_awaits("mix").arg("multi").arg("5").set("WINDOW", "3s"));
    for function in ["for_100_us", "for_1_ms", "for_10_ms", "for_100_ms", "for_1_s", "for_10_s"] {
        assert_within(function, waits.under(function), ended.fact(function), 10.0);
    }
    for window in &ended.profiles("await-")[1..3] {
        let length = window.header().duration_nanos as f64 / 1e9;
        assert_within("a window's part", Recorded::of([window]).under("for_10_s"), length, 10.0);
    }
}

/// Each of the common waits gets about 10,000 probes, which makes a standard deviation of about 1.5%.
#[test]
fn past_the_budget_common_waits_are_estimated_and_rare_long_ones_are_found() {
    let (ended, waits) = run(with_awaits("busy_service").arg("multi"));
    assert_eq!(ended.stderr, "");
    for function in ["short_call", "longer_call", "rare_call"] {
        assert_within(function, waits.under(function), ended.fact(function), 10.0);
    }
    waits.assert_share("with a chain", 0.97, |stack| stack.is_whole());
}

/// The counts of open waits under `function`, with their state and age.
fn open_waits(profile: &Profile, function: &str) -> Vec<(i64, String, i64)> {
    let stacks = Recorded::of([profile]).stacks.into_iter().zip(profile.samples());
    let open = stacks.filter(|(stack, sample)| sample.values[0] > 0 && stack.has(function));
    let row = |(stack, sample): (Stack, Sample<'_>)| {
        (
            sample.values[0],
            stack.label("state").to_owned(),
            stack.label("wait_age").parse().unwrap(),
        )
    };
    open.map(row).collect()
}

#[test]
fn both_sides_of_a_deadlock_are_dumped_while_every_worker_is_blocked() {
    let dump = &with_awaits("deadlocked_and_blocked").arg("multi").run().profiles("dump-await-")[0];
    for (function, state) in
        [("one_way", "waiting"), ("other_way", "waiting"), ("starved", "ready")]
    {
        let open = open_waits(dump, function);
        assert!(matches!(&open[..], [(1, it, 3..)] if it == state), "{function}: {open:?}");
    }
}

/// A count is an estimate from probes of unequal weight, with a standard deviation of about 5%.
#[test]
fn a_hundred_thousand_waiting_tasks_take_bounded_memory_and_hide_no_other() {
    let [off, on] =
        ["cpu", "cpu,await"].map(|kinds| host("crowd").arg("single").set("PROFILES", kinds).run());
    let added = on.fact("resident MiB") - off.fact("resident MiB");
    println!("{added:.1} MiB added");
    assert!(added < 50.0);
    let last = on.profiles("await-").pop().unwrap();
    let count = |function| open_waits(&last, function).iter().map(|row| row.0).sum::<i64>();
    assert_within("the crowd", count("in_the_crowd") as f64, 100_000.0, 30.0);
    assert_eq!(count("latecomer"), 1);
    assert!(last.header().comments.iter().any(|it| it.contains("counts are estimates")));
    assert_eq!(on.fact("most polls"), 2.0, "a probe's wake leads to no other");
}

#[test]
fn no_wake_is_lost_and_no_future_is_polled_once_it_is_done() {
    for executor in ["single", "multi", "futures"] {
        let (ended, waits) = run(with_awaits("relays").arg(executor));
        assert_eq!(ended.stderr, "");
        assert!(waits.under("relay") > 0.0, "{executor}");
        assert_within("slow_reply", waits.under("slow_reply"), ended.fact("slow_reply"), 10.0);
    }
}

#[test]
fn a_hang_that_a_probe_cures_is_reported() {
    let ended = with_awaits("lost_wakes").arg("single").run();
    assert_eq!(
        ended.stderr.matches("a task job=forgotten finished when").count(),
        1,
        "{}",
        ended.stderr
    );
}

#[test]
fn a_task_outlives_a_restart_a_fork_a_panic_and_a_change_of_executor() {
    let (ended, waits) = run(with_awaits("upheavals"));
    assert_within("after_a_restart", waits.under("survivor"), ended.fact("watched"), 10.0);
    assert!(ended.profiles("await-").last().unwrap().total(0) == 0, "a wait is still open");
}

#[test]
fn a_program_with_nothing_to_watch_is_told_the_line_to_add() {
    let ended = with_awaits("nothing_watched").arg("single").run();
    assert_eq!(ended.stderr.matches("task.watched()").count(), 1, "{}", ended.stderr);
    let comments = &ended.profiles("await-")[0].header().comments.concat();
    assert!(comments.contains("warning: no task has been watched"), "{comments}");
}

#[test]
fn a_leaf_that_wakes_the_waker_it_replaces_comes_to_rest() {
    let (ended, waits) = run(with_awaits("leaf_that_wakes_the_waker_it_replaces").arg("single"));
    assert!(ended.fact("polls") <= 10.0);
    assert!(waits.only(|stack| stack.label("state") == "waiting").total() > 1.0, "{waits}");
}
