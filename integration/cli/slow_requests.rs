//! The commands of docs/slow-requests.md find what examples/faults.rs plants in its searches.

use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Desk, SHOP};

const MILLISECOND: f64 = 1e6;

fn searches(desk: &Desk, rounds: &str) -> Command {
    let example = Path::new(env!("CARGO_BIN_EXE_pilotlight")).with_file_name("examples/faults");
    let mut command = Command::new(example);
    command.args(["search", rounds]).env_clear().env("PILOTLIGHT_DIR", desk.path("agent"));
    command.envs([("PILOTLIGHT_SLOW_REQUEST", "300ms"), ("PILOTLIGHT_FLUSH_DEADLINE", "1m")]);
    command.stdout(Stdio::null());
    command
}

/// The milliseconds that all the slow requests of a route had of something.
fn of_all_slow(route: &Value, mean: &Value) -> f64 {
    mean.as_f64().unwrap() * route["slow"].as_f64().unwrap() / MILLISECOND
}

#[test]
fn both_causes_of_two_slow_requests_in_a_hundred_are_named_first() {
    let desk = Desk::new();
    assert!(
        searches(&desk, "50").env("PILOTLIGHT_PROFILES", "cpu,await").status().unwrap().success()
    );
    let text = desk.output("report --slow");
    println!("{text}");

    let report = desk.json("report --slow");
    let route = &report["routes"][0];
    assert_eq!((&report["requests"], &route["route"]), (&json!(200), &json!("/search")));
    // A crowded machine may make others slow too.
    assert!(route["slow"].as_u64() >= Some(4), "{report:#}");
    let causes = &route["causes"].as_array().unwrap()[..2];
    for (state, function) in
        [("computing", "faults::index_product"), ("waiting", "faults::fetch_synonyms")]
    {
        let cause = causes.iter().find(|it| it["function"] == function).expect(&text);
        let time = of_all_slow(route, &cause["time"]["slow"]);
        println!("{function}: {time} ms against 800, and at least 400");
        assert!(cause["state"] == state && time > 400.0, "{report:#}");
        assert!(text.contains(function));
    }
    assert!(text.contains("faults::search > faults::rebuild_index"), "{text}");

    for (kind, usual) in [("cpu", "faults::rank_product"), ("await", "faults::read_index")] {
        let whole = desk.json(&format!("report --mine --kind {kind} --label route=/search"));
        assert_eq!(whole["rows"][0]["function"], usual, "{whole:#}");
    }

    for kind in ["cpu", "await"] {
        assert_eq!(desk.run(&format!("merge --kind {kind} -o {kind}.pb.gz")).status, Some(0));
    }
    assert_eq!(desk.json("report --slow cpu.pb.gz await.pb.gz")["routes"], report["routes"]);
    assert_eq!(desk.json("report --slow --label route=/search")["routes"], report["routes"]);

    let polls = desk.json("report --blocking")["long_polls"].clone();
    let longest = polls.as_array().unwrap().iter().max_by_key(|it| it["longest"].as_i64()).unwrap();
    assert_eq!(longest["function"], "faults::index_product", "{polls:#}");
    assert_eq!(longest["count"], 2, "{polls:#}");
    assert_eq!(longest["by_labels"][0]["labels"]["route"], "/search");
    println!("{}", desk.output("report --blocking"));
}

#[test]
fn with_cpu_alone_a_live_service_its_dump_and_what_is_left_of_it_say_what_was_not_seen() {
    let desk = Desk::new();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut command = searches(&desk, "25");
    command.arg("stay").stdin(Stdio::piped()).env("PILOTLIGHT_LISTEN", address.to_string());
    // If the test fails, the service ends with its standard input.
    let mut service = command.env("PILOTLIGHT_WINDOW", "2s").spawn().unwrap();
    let wait_for_all = |input: &dyn Fn() -> String| {
        let began = Instant::now();
        loop {
            let ran = desk.run(&format!("report --slow --json {}", input()));
            let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_default();
            if report["requests"] == 100 && report["routes"][0]["not_ended"] == 0 {
                assert_eq!(report["routes"][0]["causes"][0]["function"], "faults::index_product");
                return report;
            }
            assert!(began.elapsed() < Duration::from_secs(120), "{}{}", ran.stdout, ran.stderr);
            std::thread::sleep(Duration::from_millis(500));
        }
    };
    let live = wait_for_all(&|| format!("http://{address}"));
    let route = &live["routes"][0];
    let unseen = of_all_slow(route, &route["unseen"]);
    println!("{unseen} ms not seen, against at least 400 and a bound of 300");
    assert!(unseen > 300.0, "{live:#}");

    // SAFETY: the child has not been waited for, so the id is still its own.
    unsafe { libc::kill(service.id().cast_signed(), libc::SIGUSR2) };
    wait_for_all(&|| {
        let files = std::fs::read_dir(desk.path("agent/faults")).into_iter().flatten().flatten();
        let mut names = files.map(|file| file.file_name().into_string().unwrap());
        format!(
            "agent/faults/{}",
            names.find(|it| it.starts_with("dump-cpu-")).unwrap_or("none".into())
        )
    });
    wait_for_all(&String::new);
    service.kill().and_then(|()| service.wait()).unwrap();
    assert_eq!(desk.json("report --slow")["requests"], 100);
    let text = desk.output("report --slow");
    println!("{text}");
    for words in ["of it was not seen", "PILOTLIGHT_PROFILES=cpu,await", "took over 300ms"] {
        assert!(text.contains(words), "{text}");
    }
    assert!(desk.output("report --blocking").contains("faults::index_product"));
}

#[test]
fn with_no_requests_the_report_says_how_to_get_them() {
    let desk = Desk::new();
    desk.record(SHOP, &["main 1"]);
    assert!(desk.refusal("report --slow").contains("labels::tower::Layer"));
}
