//! With the default settings, the time of ordinary programs is seen, and is where it belongs.

use pilotlight::profile::Marker;
use pilotlight_integration::{Recorded, Stack, assert_within};

use crate::{storm, with_plugins};

/// `.ci/tools/builds` also runs it on a build without optimization.
#[test]
fn a_program_that_computes_at_once_has_callers_from_its_first_sample() {
    for seconds in [0.05, 1.0] {
        let ended = storm("compute_at_once").arg(seconds.to_string()).run();
        assert_eq!(ended.stderr, "");
        let recorded = ended.recorded();
        let main = recorded.only(|stack| stack.thread == "storms");
        main.assert_share("under main", 0.95, |stack| {
            stack.is_whole() && stack.has("storms::main")
        });
        // The agent's own start is in the profile too. It takes as long as the machine makes it, and must
        // neither pass for the program nor outweigh it.
        let others = recorded.only(|stack| stack.thread != "storms");
        others.assert_share("marked", 1.0, |stack| {
            stack.has("[profiler]") || stack.marker == Some(Marker::Unsampled)
        });
        assert!(seconds < 1.0 || others.total() < main.total() / 2.0, "{}", others.total());
        // To within two periods.
        assert_within("the work", main.under("from_the_start"), seconds, 2.1 / seconds);
    }
}

#[test]
fn short_threads_are_sampled_beside_a_crash_reporter() {
    assert_within(
        "the work",
        storm("with_a_crash_reporter").run().recorded().under("briefly"),
        2.0,
        10.0,
    );
}

#[test]
fn each_job_of_a_thread_that_renames_itself_is_under_its_own_name() {
    let ended = storm("rename_for_each_job").set("PROFILES", "cpu,wall").run();
    for kind in ["cpu-", "wall-"] {
        let recorded = Recorded::of(&ended.profiles(kind));
        for (function, name) in [("in_job_a", "job-a"), ("in_job_b", "job-b")] {
            let job = recorded.only(|stack| stack.has(function));
            // A look at the thread may never fall within the short job.
            if kind == "cpu-" || name == "job-b" {
                job.assert_share(name, 1.0, |stack| stack.thread == name);
            }
        }
        assert!(
            recorded.only(|stack| stack.thread == "job-b").under("in_job_b") > 0.4,
            "{recorded}"
        );
    }
}

#[test]
fn a_hot_librarys_stacks_are_whole_while_another_comes_and_goes() {
    let recorded = with_plugins(storm("hot_library_beside_reloads")).run().recorded();
    let is_right =
        |stack: &Stack| stack.is_whole() && stack.has("run_hot") && stack.has("first_work");
    assert_within("the hot library", recorded.only(is_right).total(), 1.0, 4.0);
}

#[test]
fn with_another_namespaces_proc_all_threads_are_sampled_and_one_notice_says_so() {
    let ended = storm("in_another_pid_namespace").run();
    let whole = ended.recorded().only(Stack::is_whole);
    for function in ["from_the_start", "in_older_thread", "in_newer_thread"] {
        assert_within(function, whole.under(function), 0.4, 10.0);
    }
    assert_eq!(ended.stdout.matches("another pid namespace").count(), 1);
}

#[test]
fn a_thread_that_gets_an_ended_ones_id_is_sampled_on_its_own_stack() {
    let whole = storm("reuse_a_thread_id").run().recorded().only(Stack::is_whole);
    assert_within("the newer thread", whole.under("in_newer_thread"), 0.5, 10.0);
}
