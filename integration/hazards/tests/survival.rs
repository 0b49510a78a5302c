//! The host neither hangs nor dies.

use pilotlight::profile::Marker;
use pilotlight_integration::{Host, assert_within};

use crate::{assert_sampled, compile, storm, with_plugins};

#[test]
fn threads_that_capture_backtraces_and_catch_panics_do_not_hang() {
    assert_sampled(&storm("backtraces_and_panics").run(), &["capture_backtrace", "catch_a_panic"]);
}

#[test]
fn malloc_beside_dlopen_and_dlclose_does_not_hang() {
    let ended = with_plugins(storm("malloc_and_dlopen")).run();
    assert_sampled(&ended, &["allocate", "load_and_unload"]);
    assert!(!ended.stderr.contains("not the build that ran"), "a library got another's path");
}

#[test]
fn the_handler_never_enters_the_allocator() {
    assert_sampled(
        &storm("watched_allocator").set("CPU_FREQUENCY", 999).run(),
        &["allocate", "burn"],
    );
}

#[test]
fn contended_locks_do_not_hang_while_profiles_are_built() {
    assert_sampled(&storm("contended_locks").set("WINDOW", "100ms").run(), &["contend"]);
}

#[test]
fn a_c_program_can_load_and_unload_two_copies_and_the_second_says_why_it_stays_off() {
    let built = std::env::current_exe().unwrap().with_file_name("libagent_plugin.so");
    let workshop = Host::new("cc");
    let program = compile(workshop.scratch(), "loader.c", "loader", &["-pthread", "-ldl"]);
    let mut host = Host::new(program).set("CPU_FREQUENCY", 999);
    for name in ["first.so", "second.so"] {
        let copy = workshop.scratch().join(name);
        std::fs::copy(&built, &copy).unwrap();
        host = host.arg(copy);
    }
    let ended = host.run();
    assert!(ended.stderr.contains("another copy of pilotlight"));
    assert_sampled(&ended, &["after_unloading"]);
    // A library sees only its own threads start. The program's shortest show as not seen.
    let recorded = ended.recorded();
    assert_within("the library's threads", recorded.under("on_the_librarys_thread"), 0.4, 15.0);
    assert!(recorded.under("briefly") + recorded.marked(Marker::Unsampled) > 0.35, "{recorded}");
    assert_eq!(ended.files("dump-cpu-").len(), 1);
}

#[test]
fn a_library_that_is_linked_through_another_can_start_threads() {
    let built = std::env::current_exe().unwrap().with_file_name("libagent_plugin.so");
    let workshop = Host::new("cc");
    let flags = ["-shared", "-fPIC", built.to_str().unwrap()];
    let between = compile(workshop.scratch(), "linked.c", "libbetween.so", &flags);
    let flags = ["-DPROGRAM", between.to_str().unwrap()];
    let program = compile(workshop.scratch(), "linked.c", "program", &flags);
    assert_sampled(&Host::new(program).run(), &["linked_work"]);
}

#[test]
fn a_thousand_starts_and_stops_leave_nothing_behind() {
    let host = storm("starts_and_stops").set("CPU_FREQUENCY", 999);
    let ended = host.set("RETENTION_BYTES", "64KiB").run();
    assert!(ended.fact("samples") > 100.0);
    // The last agent's threads may still hold their buffers, but 900 leaks of 64 bytes would show.
    assert!(ended.fact("growth") < 50_000.0);
}

#[test]
fn a_full_ring_costs_counted_samples_and_never_a_wait() {
    let ended = storm("stall_the_sampling_thread").run();
    let counts = ended.stdout.split_once(" lost,").unwrap().0;
    let lost: f64 = counts.rsplit(' ').next().unwrap().parse().unwrap();
    // Each lost signal is booked as a period or more, but for the few that find a thread in the kernel.
    let recorded = ended.recorded();
    assert!(lost > 1000.0 && recorded.marked(Marker::Lost) >= 0.95 * lost / 99.0);
    assert!(recorded.marked(Marker::Unsampled) < recorded.total() / 50.0);
    assert_sampled(&ended, &["hold_the_lock"]);
}
