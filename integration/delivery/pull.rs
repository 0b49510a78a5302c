//! The `/debug/pprof` endpoint, on its own port and in the host's server.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::thread;

use pilotlight::profile::Profile;
use pilotlight_integration::{Host, Process, Recorded};

use crate::stand_in::{StandIn, cpu_by_window};
use crate::support::{host, pushing, recorded, told};

pub fn serving(host: Host) -> (Process, String) {
    let mut process = host.spawn();
    let address = told(&mut process, "listening");
    (process, address)
}

/// The response's head in lower case, and its body.
pub fn get(address: &str, path: &str, headers: &str) -> (String, Vec<u8>) {
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "GET {path} HTTP/1.1\r\nHost: a\r\nConnection: close\r\n{headers}\r\n").unwrap();
    let mut response = Vec::new();
    stream.read_to_end(&mut response).unwrap();
    let body =
        response.split_off(response.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4);
    (String::from_utf8(response).unwrap().to_ascii_lowercase(), body)
}

fn text(address: &str, path: &str) -> String {
    String::from_utf8(get(address, path, "").1).unwrap()
}

fn scrape(address: &str, path: &str) -> Profile {
    let (head, body) = get(address, path, "");
    assert!(head.starts_with("http/1.1 200") && head.contains("type: application/octet-stream"));
    assert!(!head.contains("content-encoding") && body.starts_with(&[0x1f, 0x8b]));
    let profile = Profile::decode(&body).unwrap();
    assert!(Recorded::of([&profile]).under("crunch") > 0.0);
    profile
}

#[test]
fn several_callers_scrape_at_once_while_pushing_goes_on() {
    let collector = StandIn::start();
    let host = pushing("exit", &collector).set("LISTEN", 0).set("CPU_FREQUENCY", 499);
    let (process, address) = serving(host);
    assert!(address.starts_with("127.0.0.1:"), "a bare port is on loopback");
    let address = &address;
    let headers = thread::scope(|scope| {
        let scrape =
            |seconds| move || scrape(address, &format!("/debug/pprof/profile?seconds={seconds}"));
        let callers = [2, 2, 3].map(|seconds| scope.spawn(scrape(seconds)));
        callers.map(|caller| caller.join().unwrap().header().clone())
    });
    assert_eq!(headers.each_ref().map(|it| it.duration_nanos / 1_000_000_000), [2, 2, 3]);
    let starts = headers.map(|header| header.time_nanos);
    assert!(starts.iter().max().unwrap() - starts.iter().min().unwrap() < 2_000_000_000);

    assert!(scrape(address, "/debug/pprof/history").header().duration_nanos >= 3_000_000_000);
    assert!(text(address, "/debug/pprof/").contains("<pre>state:   running"));
    assert!(text(address, "/debug/pprof/?view=flamegraph").contains("crunch"));
    let metrics = text(address, "/metrics");
    let series =
        format!("pilotlight_sink_deliveries_total{{sink=\"pyroscope at {}\"}} ", collector.url());
    let deliveries = metrics.lines().find_map(|line| line.strip_prefix(&series)).unwrap();
    assert!(
        deliveries.parse::<u32>().unwrap() >= 10 && metrics.contains("\npilotlight_running 1\n")
    );
    let ended = process.finish();
    assert_eq!(cpu_by_window(&collector.windows()), recorded(&ended.stdout));
}

#[test]
fn it_can_be_mounted_anywhere_in_an_axum_server() {
    let (process, address) = serving(host("mounted").set("CPU_FREQUENCY", 499));
    scrape(&address, "/admin/profiler/profile?seconds=1");
    assert!(text(&address, "/admin/profiler").contains("<title>shop · pilotlight"));
    assert!(text(&address, "/admin/profiler?view=flamegraph").contains("crunch"));
    process.finish();
}

#[test]
fn nothing_listens_unless_asked() {
    let mut process = host("exit").spawn();
    let pid = told(&mut process, "pid");
    process.wait_for("window");
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
    let targets: Vec<_> = descriptors.filter_map(|fd| fd.ok()?.path().read_link().ok()).collect();
    assert!(!targets.is_empty() && !format!("{targets:?}").contains("socket:"), "{targets:?}");
    process.finish();
}

#[test]
fn a_token_can_be_required() {
    let (process, address) = serving(host("exit").set("LISTEN", 0).set("LISTEN_TOKEN", "hunter2"));
    assert!(get(&address, "/metrics", "").0.starts_with("http/1.1 401"));
    assert!(
        get(&address, "/metrics", "Authorization: Bearer hunter2\r\n")
            .0
            .starts_with("http/1.1 200")
    );
    process.finish();
}

#[test]
fn idle_clients_take_a_bounded_number_of_descriptors_and_are_sent_away() {
    let (mut process, address) = serving(host("exit").set("LISTEN", 0));
    let pid = told(&mut process, "pid");
    let descriptors = || {
        let all = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
        let targets = all.filter_map(|entry| std::fs::read_link(entry.path()).ok());
        targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count()
    };
    let mut idle: Vec<_> = (0..100).map(|_| TcpStream::connect(&address).unwrap()).collect();
    idle[0].write_all(b"GET /metrics HTTP/1.1\r\nHost: a").unwrap();
    process.wait_until("connections", |_| descriptors() >= 64);
    crate::support::wait_for_more_windows(&mut process, 3);
    assert!(descriptors() < 75);
    assert!(text(&address, "/metrics").contains("pilotlight_running 1"));
    assert_eq!(idle[0].read(&mut [0]).unwrap(), 0);
    process.finish();
}

#[test]
fn a_port_that_is_taken_is_told_once_and_tried_again() {
    let occupant = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = occupant.local_addr().unwrap().to_string();
    let mut process = host("exit").set("LISTEN", &address).spawn();
    process.wait_until("a warning", |process| process.output("stderr").contains("already in use"));
    crate::support::wait_for_more_windows(&mut process, 4);
    drop(occupant);
    assert_eq!(told(&mut process, "listening"), address);
    assert_eq!(process.finish().stderr.lines().count(), 1);
}

#[test]
fn a_forked_child_does_not_keep_the_port() {
    host("fork").set("LISTEN", 0).run();
}

#[test]
#[ignore = "needs Go: run .ci/tools/delivery"]
fn go_tool_pprof_scrapes_it() {
    let scratch = tempfile::tempdir().unwrap();
    let pprof = |options: &[&str], url: String| {
        let mut command = Command::new("go");
        command.args(["tool", "pprof", "-top"]).args(options).arg(url);
        let output = command.env("PPROF_TMPDIR", scratch.path()).output().unwrap();
        (
            output.status.success(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    };
    // Without names, pprof asks the endpoint for them before it looks at the binary.
    for symbols in ["full", "none"] {
        let host = host("exit").set("LISTEN", 0).set("LISTEN_TOKEN", "hunter2");
        let (process, address) = serving(host.set("SYMBOLS", symbols).set("CPU_FREQUENCY", 499));
        let url = format!("http://me:hunter2@{address}/debug/pprof/profile");
        let (succeeded, top) = pprof(&["-seconds", "1"], url.clone());
        assert!(succeeded && top.contains("Type: cpu") && top.contains("Duration: 1"), "{top}");
        assert!(symbols == "none" || top.contains("delivery_host::crunch"), "{top}");
        let (succeeded, error) = pprof(&[], url + "?seconds=301");
        assert!(!succeeded && error.contains("seconds can be at most 300"), "{error}");
        process.finish();
    }
}

#[test]
fn wall_clock_time_is_served_if_it_is_recorded() {
    let (_process, address) = serving(host("exit").set("LISTEN", 0).set("PROFILES", "cpu,wall"));
    for path in ["/debug/pprof/wall?seconds=1", "/history?kind=wall"] {
        let profile = Profile::decode(&get(&address, path, "").1).unwrap();
        assert_eq!(profile.sample_types()[0].name, "wall");
        assert!(profile.total(0) > 1_000_000_000);
    }
    let (_process, address) = serving(host("exit").set("LISTEN", 0));
    assert!(text(&address, "/history?kind=wall").contains("PROFILES"));
}

#[test]
fn callers_that_hang_up_leave_their_places_to_others() {
    let (mut process, address) = serving(host("plain").set("LISTEN", 0));
    let ask = |_| {
        let mut stream = TcpStream::connect(&address).unwrap();
        write!(stream, "GET /profile?seconds=300 HTTP/1.1\r\nHost: a\r\n\r\n").unwrap();
        stream
    };
    let is_answered_with = |status| get(&address, "/profile?seconds=1", "").0.contains(status);
    let callers = Vec::from_iter((0..17).map(ask));
    process.wait_until("a refusal", |_| is_answered_with("http/1.1 503"));
    drop(callers);
    process.wait_until("a free place", |_| is_answered_with("http/1.1 200"));
    process.finish();
}
