//! The dump signal.

use std::time::Duration;

use pilotlight_integration::{Host, Recorded, assert_within};

use crate::host;

fn dump_on(host: Host, signal: libc::c_int) -> (Recorded, Recorded) {
    let mut process = host.spawn();
    process.wait_for("ready");
    process.signal(signal);
    process.wait_until("a dump", |process| !process.files("dump-cpu-").is_empty());
    let ended = process.finish();
    let dumps = ended.profiles("dump-cpu-");
    assert_eq!((dumps.len(), dumps[0].origin().dump.as_deref()), (1, Some("signal")));
    assert!(ended.stderr.contains(ended.files("dump-cpu-")[0].to_str().unwrap()));
    assert_eq!(ended.files("cpu-").len(), 2, "the dump closed a window");
    (Recorded::of(&dumps), ended.recorded())
}

#[test]
fn a_dump_holds_the_work_before_the_signal_and_leaves_the_windows_whole() {
    let (dump, windows) = dump_on(host("work_around_a_signal").set("WINDOW", "1h"), libc::SIGUSR2);
    assert_within("a closed window", dump.under("early"), 0.4, 10.0);
    assert_within("the open window", dump.under("late"), 0.3, 10.0);
    assert_eq!(dump.under("on_a_thread"), 0.0);
    assert_within("the same work in the windows", windows.under("late"), dump.under("late"), 1e-6);
}

#[test]
fn another_signal_can_be_chosen_and_history_is_bounded() {
    let host = host("work_around_a_signal")
        .set("WINDOW", "1h")
        .set("DUMP_SIGNAL", "usr1")
        .set("HISTORY", "100ms");
    let (dump, _) = dump_on(host, libc::SIGUSR1);
    assert!(dump.under("early") == 0.0 && dump.under("late") > 0.2, "{dump}");
}

#[test]
fn a_burst_of_signals_coalesces() {
    let mut process = host("wait_for_signals").arg("false").spawn();
    process.wait_for("ready");
    let began = std::time::Instant::now();
    for _ in 0..200 {
        process.signal(libc::SIGUSR2);
        std::thread::sleep(Duration::from_micros(200));
    }
    // One for the first signal, one a half second, and one for the last.
    let most = 2 + began.elapsed().as_millis() as usize / 500;
    let dumps = process.finish().files("dump-cpu-").len();
    assert!((1..=most).contains(&dumps), "{dumps}");
}

#[test]
fn the_signal_is_harmless_when_the_agent_is_stopped_disabled_or_failed() {
    for (host, state) in [
        (host("wait_for_signals").arg("true"), "stopped"),
        (host("wait_for_signals").arg("false").set("ENABLED", "false"), "disabled"),
        (host("bad_value_in_code"), "max_stack"),
    ] {
        let mut process = host.spawn();
        process.wait_for("ready");
        process.signal(libc::SIGUSR2);
        let ended = process.finish();
        assert!(ended.stdout.contains(state) && ended.files("dump-").is_empty());
    }
}
