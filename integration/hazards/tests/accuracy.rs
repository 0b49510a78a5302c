//! The numbers agree with the kernel's CPU clocks.

use pilotlight::profile::Marker;
use pilotlight_integration::assert_within;

use crate::{has_task_clocks, storm};

#[test]
fn the_total_is_within_one_percent_at_any_rate_and_nearly_all_of_it_sampled() {
    // The host and the agent can each be a period ahead of their clocks, so a run is 200 periods.
    for (frequency, seconds) in [(19, 12.0), (99, 2.5), (999, 2.0)] {
        let host = storm("equal_work").arg("1").arg(seconds.to_string());
        let ended = host.set("CPU_FREQUENCY", frequency).run();
        let recorded = ended.recorded();
        assert_within(
            &format!("total at {frequency} Hz"),
            recorded.total(),
            ended.fact("cpu"),
            1.0,
        );
        recorded.assert_ran("work", seconds, 1, frequency);
        recorded.assert_share("sampled", 0.98, |stack| stack.marker != Some(Marker::Unsampled));
    }
}

#[test]
fn a_rate_above_the_kernels_tick_reads_true_and_says_so() {
    let ended = storm("equal_work").arg("1").arg("1").set("CPU_FREQUENCY", 5000).run();
    assert_within("the work", ended.recorded().under("work"), 1.0, 2.0);
    let limit = if has_task_clocks() { "at most 1000 times" } else { "on the kernel's tick" };
    assert!(ended.stdout.contains(&format!("fire {limit}")));
}

#[test]
fn equal_work_has_equal_totals_on_one_thread_and_on_sixteen() {
    for threads in ["1", "16"] {
        let ended = storm("equal_work").arg(threads).arg("2").set("CPU_FREQUENCY", 249).run();
        assert_within("total", ended.recorded().total(), ended.fact("cpu"), 1.0);
        // Each thread's last half tick goes unsampled, and a tick is 10 ms at the longest.
        assert_within("the work", ended.recorded().under("work"), 2.0, 6.0);
    }
}

#[test]
fn each_of_eight_unequal_threads_is_within_three_percent() {
    let ended = storm("unequal_threads").run();
    let recorded = ended.recorded();
    for name in (0..8).map(|index| format!("thread {index}")) {
        let own = recorded.only(|stack| stack.thread == name);
        assert_within(&name, own.total(), ended.fact(&name), 3.0);
        own.assert_share("under its own stack", 0.97, |stack| stack.has("work"));
    }
}

#[test]
fn threads_of_two_milliseconds_get_their_share_under_their_own_stacks() {
    let ended = storm("short_lived_threads").arg("1800").run();
    let recorded = ended.recorded();
    assert_within("total", recorded.total(), ended.fact("cpu"), 1.0);
    assert_eq!(ended.fact("process timers"), 0.0);
    assert_within("the long thread", recorded.under("long_lived"), ended.fact("long"), 10.0);
    let (one, other) = (recorded.under("short_one"), recorded.under("short_other"));
    assert_within("the short threads", one + other, 3.6, 10.0);
    // Four standard errors, if as few as 400 samples fall on them.
    assert_within("the share of one kind", one / (one + other), 2.0 / 3.0, 14.0);
}

#[test]
fn threads_that_are_not_timed_from_their_start_show_as_unsampled() {
    let ended = storm("short_lived_threads").arg("450").set("PROCESS_TIMER", false).run();
    let recorded = ended.recorded();
    assert!(ended.stdout.contains("the shortest show as [unsampled]"));
    assert_within("total", recorded.total(), ended.fact("cpu"), 2.0);
    assert!(
        recorded.marked(Marker::Unsampled) > 0.8 && recorded.under("long_lived") > 0.0,
        "{recorded}"
    );
}

#[test]
fn time_in_the_c_library_the_vdso_and_the_kernel_is_counted_under_its_rust_caller() {
    let ended = storm("in_the_c_library").set("CPU_FREQUENCY", 999).run();
    let recorded = ended.recorded();
    recorded
        .only(|stack| !stack.functions.is_empty())
        .assert_share("whole", 0.99, |it| it.is_whole());
    if crate::is_musl() {
        crate::assert_sampled(&ended, &["memcpy"]);
    }
    for caller in ["copy_and_allocate", "read_the_clock", "call_the_kernel"] {
        assert_within(
            caller,
            recorded.only(|stack| stack.is_whole()).under(caller),
            ended.fact(caller),
            5.0,
        );
    }
}

#[test]
fn two_thousand_idle_threads_cost_less_than_reading_their_clocks_once_a_second() {
    assert!(storm("many_idle_threads").run().fact("readings a second") < 1.0);
}

#[test]
fn an_idle_process_wakes_the_agent_a_few_times_a_second() {
    let wakes = storm("idle").run().fact("wakes");
    assert!((1.0..=6.0).contains(&wakes), "{wakes}");
}
