//! Await profiles.

use pilotlight::profile::Marker;
use pilotlight_integration::{Ended, Host, Recorded, assert_within};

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
