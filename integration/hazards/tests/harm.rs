//! With the default settings, ordinary programs run as they do without the agent.

use std::os::unix::process::ExitStatusExt;

use pilotlight_integration::assert_within;

use crate::{assert_sampled, storm};

#[test]
fn a_second_thread_may_exit_the_process_while_the_main_one_computes() {
    for starter in ["main", "other"].repeat(2) {
        let ended = storm("exit_from_another_thread").arg(starter).run();
        assert_eq!(ended.stderr, "");
        assert_sampled(&ended, &["computing"]);
    }
}

#[test]
fn signals_overflow_no_alternate_stack_however_small() {
    for (mode, function) in [("plain", "briefly"), ("fault", "in_fault_handler")] {
        let recorded = storm("signals_on_one_frame").arg(mode).run().recorded();
        assert_within(mode, recorded.under(function), 0.8, 20.0);
    }
}

#[test]
fn a_stack_overflow_is_still_reported_by_rust() {
    // With musl, Rust does not know where the main thread's stack ends.
    for thread in ["main", "other"].into_iter().skip(crate::is_musl().into()) {
        let ended = storm("overflow_the_stack").arg(thread).spawn().finish_anyhow();
        assert_eq!(ended.status.signal(), Some(libc::SIGABRT));
        assert!(ended.stderr.contains("has overflowed its stack"));
    }
}

#[test]
fn the_process_clock_does_not_move_in_ticks_beside_short_lived_threads() {
    let ended = storm("read_the_process_clock").run();
    assert!(ended.fact("still") < 0.01);
    assert_sampled(&ended, &["briefly"]);
}

#[test]
fn under_a_limit_on_file_sizes_a_dump_is_an_error_and_leaves_no_file() {
    let ended = storm("small_file_limit").run();
    assert!(ended.stdout.contains("cannot write a dump") && ended.stdout.contains("too large"));
    let [dump] = &ended.profiles("dump-cpu-")[..] else { panic!("not one dump") };
    assert_within(
        "the work",
        pilotlight_integration::Recorded::of([dump]).under("computing"),
        0.4,
        15.0,
    );
    let folder = std::fs::read_dir(ended.files("dump-")[0].parent().unwrap()).unwrap();
    let names: Vec<_> = folder.map(|entry| entry.unwrap().file_name()).collect();
    assert!(names.iter().all(|name| !name.to_string_lossy().contains("partial")), "{names:?}");
}

#[test]
fn a_child_that_is_forked_beside_busy_callers_meets_no_held_lock() {
    assert_sampled(&storm("fork_beside_callers").run(), &["computing"]);
}
