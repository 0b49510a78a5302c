//! Looking at a process that hangs, or gets no CPU, with the default kinds of profile.

use std::fs;

use pilotlight::profile::Profile;
use pilotlight_integration::{Host, Recorded};

use crate::command_line::pilotlight;
use crate::pull::{get, serving};
use crate::support::told;

fn host(scenario: &str) -> Host {
    Host::new(env!("CARGO_BIN_EXE_dying-host")).arg(scenario)
}

#[test]
fn a_request_and_a_dump_show_every_thread_without_a_restart() {
    let (mut process, address) = serving(host("hang").set("LISTEN", 0));
    let recording = Profile::decode(&get(&address, "/debug/pprof/wall?seconds=2", "").1).unwrap();
    process.signal(libc::SIGUSR2);
    process.wait_until("a dump", |process| !process.files("dump-wall-").is_empty());
    let look = Profile::decode(&fs::read(&process.files("dump-wall-")[0]).unwrap()).unwrap();
    for profile in [&recording, &look] {
        let wall = Recorded::of([profile]);
        let thread = |name: &str| wall.only(|stack| stack.thread == name);
        thread("stuck").assert_share("stuck", 0.9, |stack| stack.has("wait_for_ever"));
        thread("spinning").assert_share("spinning", 0.9, |stack| stack.label("state") == "running");
        let is_agents_sleep = |stack: &pilotlight_integration::Stack| {
            stack.thread.starts_with("pilotlight") && stack.label("state") == "sleeping"
        };
        assert_eq!(wall.only(is_agents_sleep).total(), 0.0);
    }
    assert!(Recorded::of([&recording]).under("compute") > 1.0);

    // The looks end with the request.
    let pid = told(&mut process, "pid");
    process.wait_until("the end of the looks", |_| {
        let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
        threads
            .filter_map(|it| fs::read_to_string(it.path().join("comm")).ok())
            .all(|name| name != "pilotlight-wall\n")
    });
    let ended = process.finish();
    assert_eq!(ended.files("wall-").len(), 0);
    let mut report = pilotlight(&["report"]);
    report.command.args(ended.files("dump-"));
    assert!(report.run().stdout.contains("dying-host · cpu"));
}

#[test]
fn a_report_says_when_threads_were_ready_and_got_no_cpu() {
    let ended = host("crowded").run();
    let wait = |window: &Profile| {
        let text =
            window.header().comments.iter().find_map(|it| it.strip_prefix("run_queue_wait="));
        text.unwrap().parse::<f64>().unwrap()
    };
    let (recorded, least) =
        (ended.profiles("cpu-").iter().skip(1).map(wait).sum::<f64>(), ended.fact("waited"));
    println!("{recorded} ns against {least} ns");
    // The main thread waits too, and the three may once more as they go to sleep.
    assert!(least > 1e9 && (least..1.5 * least).contains(&recorded));
    let report = pilotlight(&["report"]).arg(ended.scratch().join("profiles")).run().stdout;
    assert!(report.contains("threads were ready and got no CPU for "), "{report}");
}
