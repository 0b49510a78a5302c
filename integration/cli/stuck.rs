//! The commands of docs/async.md find the waits that examples/faults.rs plants.

use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::{Desk, SHOP};

const SOURCE: &str = include_str!("../../examples/faults.rs");

fn example(desk: &Desk, arguments: &[&str]) -> Command {
    let example = Path::new(env!("CARGO_BIN_EXE_pilotlight")).with_file_name("examples/faults");
    let mut command = Command::new(example);
    command.args(arguments).env_clear().env("PILOTLIGHT_DIR", desk.path("agent"));
    command.envs([("PILOTLIGHT_PROFILES", "cpu,await"), ("PILOTLIGHT_FLUSH_DEADLINE", "1m")]);
    command.stdout(Stdio::null()).stderr(Stdio::null());
    command
}

/// For each chain: its last function of the example's, the source line of its `.await`, and its route.
fn chains(chains: &Value) -> Vec<[&str; 3]> {
    let rows = chains.as_array().into_iter().flatten().map(|group| {
        let mut frames = group["chain"].as_array().unwrap().iter();
        let frame = frames.rfind(|frame| frame["is_own"] == true).unwrap_or(&group["chain"][0]);
        let line = SOURCE.lines().nth((frame["line"].as_u64().unwrap() as usize).saturating_sub(1));
        let route = group["by_labels"][0]["labels"]["route"].as_str().unwrap_or_default();
        [frame["function"].as_str().unwrap(), line.unwrap_or_default().trim(), route]
    });
    let mut rows = Vec::from_iter(rows);
    rows.sort();
    rows
}

/// On a crowded machine, other requests may have waited for a second as well.
fn shows_the_deadlock(report: &Value) -> bool {
    let stuck = chains(&report["chains"]);
    stuck.contains(&["faults::refund", "let _second = second.lock().await;", "/refund"])
        && stuck.contains(&["faults::sell", "let _till = TILL.lock().await;", "/sell"])
}

#[test]
fn the_starved_pool_and_the_deadlock_are_each_found_by_one_command() {
    let desk = Desk::new();
    assert!(example(&desk, &["50"]).status().unwrap().success());

    let stacks = desk.output("folded --kind await --label state=waiting --label route=/checkout");
    let weight = |line: &&str| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
    let heaviest = stacks.lines().max_by_key(weight).unwrap();
    let chain = "faults::checkout;faults::load_cart;faults::Pool::get;tokio::sync::semaphore::";
    assert!(heaviest.contains(chain), "{stacks}");

    let report = desk.json("report --stuck");
    assert!(shows_the_deadlock(&report), "{report:#}");
    assert_eq!(chains(&report["idle_chains"])[0][0], "faults::expire_carts", "{report:#}");
    let text = desk.output("report --stuck");
    for words in ["sell > Mutex::lock", "route=/refund tenant=globex", "expire_carts > Sleep"] {
        assert!(text.contains(words), "{text}");
    }
    assert!(!desk.output("report --stuck --label route=/sell").contains("refund"));

    for command in ["report --kind await", "info", "diff --kind await agent agent"] {
        assert!(desk.output(command).contains("await"), "{command}");
    }
    for command in ["flamegraph --kind await -o waits.html", "merge --kind await -o all.pb.gz"] {
        assert_eq!(desk.run(command).status, Some(0), "{command}");
    }
    assert!(shows_the_deadlock(&desk.json("report --stuck all.pb.gz")));
}

/// A failed test leaves no process behind.
struct Killed(Child);

impl Drop for Killed {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[test]
fn a_live_service_its_dump_and_what_is_left_of_it_show_the_deadlock() {
    let desk = Desk::new();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut command = example(&desk, &["100000"]);
    command.env("PILOTLIGHT_LISTEN", address.to_string()).env("PILOTLIGHT_DUMP_SIGNAL", "USR2");
    let service = Killed(command.spawn().unwrap());
    let wait_for_the_deadlock = |input: &dyn Fn() -> String| {
        let began = Instant::now();
        loop {
            let ran = desk.run(&format!("report --stuck --json {}", input()));
            if shows_the_deadlock(&serde_json::from_str(&ran.stdout).unwrap_or_default()) {
                return;
            }
            assert!(began.elapsed() < Duration::from_secs(120), "{}{}", ran.stdout, ran.stderr);
            std::thread::sleep(Duration::from_millis(500));
        }
    };
    wait_for_the_deadlock(&|| format!("http://{address}"));
    let scraped = format!("http://{address}/debug/pprof/await?seconds=1");
    assert!(shows_the_deadlock(&desk.json(&format!("report --stuck {scraped}"))));
    assert!(desk.output(&format!("report {scraped}")).contains("await: "));

    // SAFETY: the child has not been waited for, so the id is still its own.
    unsafe { libc::kill(service.0.id().cast_signed(), libc::SIGUSR2) };
    wait_for_the_deadlock(&|| {
        let files = std::fs::read_dir(desk.path("agent/faults")).into_iter().flatten().flatten();
        let mut names = files.map(|file| file.file_name().into_string().unwrap());
        let dump = names.find(|name| name.starts_with("dump-await-"));
        format!("agent/faults/{}", dump.unwrap_or("none".into()))
    });
    drop(service);
    assert!(shows_the_deadlock(&desk.json("report --stuck")));
}

#[test]
fn a_healthy_service_has_only_its_idle_task() {
    let desk = Desk::new();
    assert!(example(&desk, &["40", "healthy"]).status().unwrap().success());
    let text = desk.output("report --stuck");
    assert!(
        text.contains("no watched task had been waiting for a second or more, apart from 1 idle"),
        "{text}"
    );
}

#[test]
fn a_build_with_no_debug_info_has_the_labels_and_is_told_what_it_lacks() {
    let desk = Desk::new();
    assert!(example(&desk, &["40"]).env("PILOTLIGHT_SYMBOLS", "names").status().unwrap().success());
    let text = desk.output("report --stuck");
    for words in ["Mutex::lock", "route=/refund", "route=/sell", "debug = \"limited\""] {
        assert!(text.contains(words), "{text}");
    }
}

#[test]
fn without_await_profiles_the_report_says_how_to_get_them() {
    let desk = Desk::new();
    desk.record(SHOP, &["main 1"]);
    assert!(desk.refusal("report --stuck").contains("PILOTLIGHT_PROFILES=cpu,await"));
}
