//! Starting, flushing, stopping and exiting.

use pilotlight_integration::assert_within;

use crate::host;

#[test]
fn a_normal_exit_delivers_the_open_window() {
    for by_calling_exit in ["false", "true"] {
        let ended = host("exit_without_stopping").arg(by_calling_exit).run();
        assert_within("the last window", ended.recorded().under("late"), 0.3, 10.0);
        assert_eq!(ended.stderr, "");
    }
}

#[test]
fn a_stopped_agent_sees_nothing_and_can_start_again() {
    let recorded = host("lifecycle").run().recorded();
    assert!(recorded.under("early") > 0.15 && recorded.under("late") > 0.15, "{recorded}");
    assert_eq!(recorded.under("on_a_thread"), 0.0);
}

#[test]
fn several_callers_get_profiles_on_demand_beside_the_windows() {
    let ended = host("on_demand").set("WINDOW", "250ms").run();
    assert_within("total", ended.recorded().total(), ended.fact("cpu"), 5.0);
    ended.recorded().assert_ran("early", 0.2, 1, 99);
    ended.recorded().assert_ran("until_they_are_done", ended.fact("beside them"), 1, 99);
}

#[test]
fn start_costs_its_caller_little_and_work_before_the_tables_is_counted() {
    // A crowded machine slows some runs. A cost of ours is in every one.
    let mut runs = (0..5).map(|_| host("start_and_work_at_once").run());
    let ended = runs.find(|ended| ended.fact("start cpu") < 0.002).expect("a start under 2 ms");
    let recorded = ended.recorded();
    assert!(recorded.total() >= 0.3);
    // The first timer is set a moment after `start` has returned.
    let working = recorded.only(|stack| stack.has("spin") || stack.has("burn"));
    assert_within("the work", working.total(), 0.3, 20.0);
}
