//! Sinks that misbehave, and hosts that have a runtime and TLS of their own.

use crate::stand_in::{Answer, StandIn, cpu_by_window};
use crate::support::{host, ledger, pushing, recorded, told};

#[test]
fn sinks_that_panic_or_hang_hold_up_neither_the_host_nor_the_others() {
    let (collector, silent) = (StandIn::start(), StandIn::scripted(|_, _| Answer::Hang));
    let mut host = pushing("bad-sinks", &collector).arg(silent.url());
    host.command.env_remove("RUST_BACKTRACE");
    let mut process = host.spawn();
    process.wait_until("pushes", |_| collector.state().requests.len() >= 5);
    let ended = process.finish();

    assert_eq!(cpu_by_window(&collector.windows()), recorded(&ended.stdout));
    let windows = ledger(&ended.stdout).len();
    assert_eq!(ended.files("cpu-").len(), windows);
    for line in [
        format!("panics: 0 delivered, 0 pending, {windows} given up"),
        "last error: the sink panicked: out of ink".into(),
        format!("stuck: 0 delivered, 0 pending, {windows} given up"),
        format!("post at {}: 0 delivered, {windows} pending, 0 given up", silent.url()),
    ] {
        assert!(ended.stdout.contains(&line), "{line}");
    }
}

#[test]
fn it_starts_pushes_and_stops_inside_a_runtime_beside_another_crypto_provider() {
    let collector = StandIn::start();
    let ended = pushing("tokio", &collector).run();
    assert_eq!(ended.stdout.matches("stop: Ok(())").count(), 2);
    assert_eq!(cpu_by_window(&collector.windows()), recorded(&ended.stdout));
}

#[test]
fn a_stop_leaves_no_thread_or_descriptor_even_in_an_outage() {
    for answer in [Answer::AsTheRealOne, Answer::Hang] {
        let collector = StandIn::scripted(move |_, _| answer.clone());
        let host = host("leftovers").set("URL", format!("http://localhost:{}", collector.port()));
        host.set("LISTEN", 0).set("PUSH_TIMEOUT", "1h").set("FLUSH_DEADLINE", "500ms").run();
        assert!(!collector.state().requests.is_empty());
    }
}

#[test]
fn idle_sinks_and_an_idle_endpoint_do_not_wake() {
    let collector = StandIn::start();
    let mut process = pushing("rest", &collector).set("WINDOW", "1h").set("LISTEN", 0).spawn();
    let pid = told(&mut process, "pid");
    let switches = || -> Vec<String> {
        let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
        let statuses =
            threads.filter_map(|it| std::fs::read_to_string(it.path().join("status")).ok());
        let is_a_sinks = |status: &str| {
            ["dir", "push", "sink", "pull"]
                .iter()
                .any(|it| status.starts_with(&format!("Name:\tpilotlight-{it}")))
        };
        let ours = statuses.filter(|it| is_a_sinks(it) && it.contains("(sleeping)"));
        ours.map(|status| status.split_once("voluntary_ctxt").unwrap().1.into()).collect()
    };
    // The folder, the collector, the ledger and the endpoint, once they have settled.
    process.wait_until("two seconds of sleep", |_| {
        let before = switches();
        before.len() == 4 && {
            std::thread::sleep(std::time::Duration::from_secs(2));
            switches() == before
        }
    });
    process.finish();
}
