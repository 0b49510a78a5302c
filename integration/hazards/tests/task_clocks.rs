//! Task clocks are used wherever they are harmless, and timers take over wherever they are not.

use pilotlight_integration::{Ended, assert_within};

use crate::{assert_sampled, has_task_clocks, storm};

/// The status and the last profile name the clock, and it has sampled the work.
#[track_caller]
fn assert_clock(ended: &Ended, is_task: bool, seconds: f64) {
    let name = if is_task { "task" } else { "timer" };
    assert!(ended.stdout.contains(&format!("clock:   {name}")), "not {name}");
    let last = ended.profiles("cpu-").pop().unwrap();
    assert!(last.header().comments.contains(&format!("clock: {name}")), "{:?}", last.header());
    assert_within("the work", ended.recorded().under("afterwards"), seconds, 4.5 / seconds);
}

#[test]
fn they_take_at_most_an_eighth_of_the_descriptors_and_a_child_gets_none() {
    let ended = storm("few_descriptors").run();
    let allowed = if has_task_clocks() { 16.0..=32.0 } else { 0.0..=0.0 };
    assert!(allowed.contains(&ended.fact("task clocks")));
    assert_clock(&ended, has_task_clocks(), 0.5);
}

#[test]
fn a_host_may_take_their_numbers_for_its_own_files() {
    let ended = storm("reuse_descriptors").run();
    assert_eq!(ended.fact("taken") > 0.0, has_task_clocks());
    assert_clock(&ended, has_task_clocks(), 0.5);
}

#[test]
fn a_signal_that_was_blocked_does_not_kill_the_program_that_is_executed() {
    let ended = storm("exec_with_signals_blocked").run();
    let pending = if has_task_clocks() { 1_u64 << (23 - 1) } else { 0 };
    assert!(ended.stdout.ends_with(&format!("pending {pending:016x}\nblocked {:016x}\n", 0)));
    assert_sampled(&ended, &["afterwards"]);
}

#[test]
fn under_a_seccomp_filter_they_are_tried_only_if_the_user_asks() {
    let run = |action, when| storm("filter_system_calls").arg(action).arg(when);
    let ended = run("kills", "before").set("CPU_CLOCK", "auto").run();
    assert_clock(&ended, false, 0.3);
    assert!(ended.stdout.contains("seccomp filter; if that allows perf_event_open, set"));

    assert_clock(&run("kills", "after").run(), has_task_clocks(), 0.3);

    let ended = run("refuses", "before").set("CPU_CLOCK", "task").run();
    assert_clock(&ended, false, 0.3);
    assert!(ended.stdout.contains("perf_event_open is denied"));

    // Under a filter of the machine's, asking might be fatal.
    if has_task_clocks() {
        let ended = run("allows", "before").set("CPU_CLOCK", "task").run();
        assert_clock(&ended, true, 0.3);
        assert!(ended.stdout.contains("clock: task, which"));
    }
}

#[test]
fn a_host_with_its_own_sigurg_handler_keeps_it_and_is_sampled_by_timers() {
    for when in ["before", "after"] {
        assert_clock(&storm("own_sigurg").arg(when).run(), false, 0.3);
    }
}

#[test]
fn a_thread_that_blocks_only_sigurg_goes_back_to_its_timer() {
    let recorded = storm("block_sigurg").run().recorded();
    assert_within("the work", recorded.under("afterwards"), 0.3, 15.0);
}

#[test]
fn a_thread_that_sleeps_all_the_time_has_a_timer_until_it_stops_that() {
    let ended = storm("sleep_all_the_time").run();
    assert_eq!(ended.fact("lost") > 0.0, has_task_clocks());
    assert_clock(&ended, has_task_clocks(), 0.5);
}
