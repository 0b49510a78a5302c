//! The host's own signals and system calls work as they did.

use pilotlight::profile::Marker;
use pilotlight_integration::assert_within;

use crate::{assert_sampled, storm};

#[test]
fn a_host_with_its_own_sigprof_handler_keeps_it_and_is_profiled_on_another_signal() {
    for when in ["before", "after"] {
        let ended = storm("own_sigprof").arg(when).run();
        assert!(ended.stdout.contains("SIGPROF") && ended.stdout.contains("SIGRTMIN+"), "{when}");
        assert_within(when, ended.recorded().under("afterwards"), 0.3, 10.0);
    }
}

#[test]
fn a_chosen_sampling_signal_is_used_and_never_taken_from_the_host() {
    let ended = storm("own_sigprof").arg("before").set("SAMPLE_SIGNAL", "SIGRTMIN+2").run();
    assert!(!ended.stdout.contains("SIGPROF"));
    assert_sampled(&ended, &["afterwards"]);

    let ended = storm("own_sigprof").arg("before").set("SAMPLE_SIGNAL", "SIGPROF").run();
    assert!(ended.stdout.contains("failed: the program has its own handler for SIGPROF"));
    assert_eq!(ended.stderr.lines().count(), 1);
}

#[test]
fn signals_that_the_host_swallowed_cost_no_later_samples() {
    let recorded = storm("swallow_signals").run().recorded();
    assert_within("the work after", recorded.under("afterwards"), 0.3, 10.0);
    assert_within("the time before", recorded.marked(Marker::Unsampled), 0.3, 20.0);
}

#[test]
fn a_host_may_chain_to_our_handler_as_to_one_of_one_argument() {
    assert_sampled(&storm("chain_with_one_argument").run(), &["afterwards"]);
}

#[test]
fn a_host_with_its_own_dump_signal_handler_keeps_it() {
    for (when, setting, dumps, names_conflict) in [
        ("before", None, 0, true),
        ("before", Some("SIGUSR2"), 1, false),
        ("after", None, 1, true),
        ("after", Some("SIGUSR2"), 1, true),
    ] {
        let host = setting.iter().fold(storm("own_dump_signal").arg(when), |host, signal| {
            host.set("DUMP_SIGNAL", signal)
        });
        let ended = host.run();
        assert_eq!(ended.files("dump-cpu-").len(), dumps, "{when} {setting:?}");
        assert_eq!(
            ended.stdout.contains("own handler for SIGUSR2"),
            names_conflict,
            "{when} {setting:?}"
        );
        assert_sampled(&ended, &["afterwards"]);
    }
}

#[test]
fn no_agent_thread_takes_a_sigterm_that_the_host_waits_for() {
    assert_sampled(&storm("wait_for_sigterm").run(), &["afterwards"]);
}

#[test]
fn errno_is_kept() {
    assert_sampled(&storm("keep_errno").run(), &["check_errno", "on_probed_stack"]);
}

#[test]
fn sleepers_beside_busy_or_short_lived_threads_are_never_woken() {
    for neighbour in ["steady", "blocks", "churn"] {
        let ended = storm("sleepers").arg(neighbour).run();
        assert_eq!(ended.fact("interruptions"), 0.0, "{neighbour}");
        assert_sampled(&ended, &["afterwards"]);
    }
}

#[test]
fn a_thread_that_blocks_every_signal_shows_as_unsampled_and_is_named() {
    let ended = storm("block_everything").run();
    let recorded = ended.recorded();
    assert_within("total", recorded.total(), ended.fact("cpu"), 3.0);
    assert_within(
        "its time",
        recorded.only(|stack| stack.thread == "deaf").marked(Marker::Unsampled),
        0.8,
        5.0,
    );
    assert_within("its neighbour's", recorded.under("afterwards"), 0.8, 5.0);
    assert!(ended.stdout.contains("thread \"deaf\" blocks SIGPROF"));
}

#[test]
fn with_few_pending_signals_allowed_the_total_is_right_and_the_host_can_queue_one() {
    let ended = storm("few_pending_signals").run();
    assert_within("total", ended.recorded().total(), ended.fact("cpu"), 3.0);
    ended.recorded().assert_ran("with_a_timer", 0.5, 1, 99);
    assert!(ended.stdout.contains("ulimit -i"));
}

#[test]
fn a_thread_that_gets_its_timer_late_is_not_counted_twice() {
    let ended = storm("timers_come_late").run();
    assert_within("total", ended.recorded().total(), ended.fact("cpu"), 3.0);
    ended.recorded().assert_ran("with_a_timer", 0.5, 1, 99);
}
