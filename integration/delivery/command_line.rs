//! `pilotlight push`, `pilotlight doctor`, and a URL as input.

use std::fs;
use std::path::Path;
use std::process::Command;

use pilotlight::export::Snapshot;
use pilotlight_integration::{Ended, Host};

use crate::pull::serving;
use crate::stand_in::{Answer, Response, StandIn, cpu_by_window};
use crate::support::{blocked_folder, files_below, host, recorded, small_window};

const HOST: &str = env!("CARGO_BIN_EXE_delivery-host");

pub fn pilotlight(arguments: &[&str]) -> Host {
    let program = Path::new(HOST).with_file_name("pilotlight");
    assert!(program.exists(), "build it first: cargo build --workspace --all-features");
    let mut command = Host::new(program);
    command.command.args(arguments).env_remove("COLUMNS");
    command
}

#[track_caller]
fn ends_with_code(code: i32, command: Host) -> Ended {
    let ended = command.spawn().finish_anyhow();
    assert_eq!(ended.status.code(), Some(code));
    ended
}

#[test]
fn push_uploads_a_folder_through_a_hiccup_and_names_what_it_cannot_read() {
    let source = host("exit").run();
    let folder = source.scratch().join("profiles");
    fs::write(folder.join("broken.pb.gz"), [0x1f, 0x8b, 8]).unwrap();
    fs::copy(&source.files("cpu-")[0], folder.join("shop/dump-cpu-20200101T000000Z-1-0.pb.gz"))
        .unwrap();
    let collector = StandIn::scripted(|number, _| match number {
        0 => Answer::With(Response::new(503)),
        _ => Answer::AsTheRealOne,
    });
    let push = pilotlight(&[
        "push",
        "--url",
        &collector.url(),
        "--protocol",
        "Parca",
        "--label",
        "by=hand",
    ]);
    let ended = ends_with_code(2, push.arg(&folder).set("TOKEN", "t0ken").set("PROTOCOL", "post"));
    let files = source.files("cpu-").len();
    assert!(ended.stderr.contains("broken.pb.gz: "));
    assert!(ended.stderr.contains(&format!("pushed {files} of {} to parca at", files + 1)));
    let windows = collector.windows();
    assert_eq!(cpu_by_window(&windows), recorded(&source.stdout));
    assert_eq!([&windows[0].labels["service_name"], &windows[0].labels["by"]], ["shop", "hand"]);
    assert_eq!(collector.state().requests[0].header("authorization"), "Bearer t0ken");
}

#[test]
fn push_can_bring_an_old_file_up_to_date() {
    let (collector, folder) = (StandIn::start(), tempfile::tempdir().unwrap());
    let (mut profile, file) = (small_window().profile().unwrap(), folder.path().join("old.pb.gz"));
    profile.header_mut().time_nanos = 1;
    fs::write(&file, Snapshot::new(&profile).bytes()).unwrap();
    let push = || pilotlight(&["push", "--service", "till"]).arg(&file);
    assert!(ends_with_code(2, push()).stderr.contains("set PILOTLIGHT_URL"));
    let push = || push().set("URL", collector.url());
    assert!(ends_with_code(2, push()).stderr.contains("outside the ingestion window"));
    assert!(push().arg("--now").run().stdout.starts_with("pushed 1 of 1 to pyroscope at"));
    assert_eq!(collector.state().windows[0].labels["service_name"], "till");
}

/// The verdict and the topic of each line, but for the clock's, which depends on the machine.
fn verdicts(ended: &Ended) -> Vec<String> {
    let start = |line: &str| line.split_whitespace().take(2).collect::<Vec<_>>().join(" ");
    ended.stdout.lines().map(start).filter(|start| !start.ends_with(" clock")).collect()
}

#[test]
fn doctor_passes_a_good_setup_and_leaves_nothing_behind() {
    for protocol in crate::support::PROTOCOLS {
        let collector = StandIn::start();
        let doctor = pilotlight(&["doctor", HOST]).set("PROTOCOL", protocol);
        let ended = doctor.set("URL", collector.url_for(protocol)).run();
        let topics = ["settings", "folder", "collector", "unwinding", "symbols"];
        assert_eq!(verdicts(&ended), topics.map(|topic| format!("ok {topic}")));
        assert!(ended.stdout.contains("service \"delivery-host\""));
        assert_eq!(collector.state().requests.len(), 1);
        assert_eq!(cpu_by_window(&collector.windows()).len(), 0);
        assert!(
            !ended.scratch().join("profiles").exists()
                && files_below(ended.scratch(), "").len() == 2
        );
    }
}

#[test]
fn doctor_names_each_fault() {
    let collector = StandIn::scripted(|_, _| Answer::With(Response::new(401)));
    let doctor = pilotlight(&["doctor"]).set("WINDOW", "soon").set("URL", collector.url());
    blocked_folder(doctor.scratch());
    let (source, program) = (doctor.scratch().join("bare.c"), doctor.scratch().join("bare"));
    fs::write(&source, "void _start(void) { for (;;) {} }").unwrap();
    let bare = "-nostdlib -static -s -fno-asynchronous-unwind-tables -fno-unwind-tables -Wl,--build-id=none -o";
    assert!(
        Command::new("cc")
            .args(bare.split(' '))
            .args([&program, &source])
            .status()
            .unwrap()
            .success()
    );

    let ended = ends_with_code(1, doctor.arg(program));
    let topics = ["settings", "folder", "collector", "unwinding", "symbols"];
    assert_eq!(verdicts(&ended), topics.map(|topic| format!("FAIL {topic}")));
    for cause in [
        "WINDOW=\"soon\"",
        "Not a directory",
        "check the credentials",
        "force-unwind-tables",
        "no build id",
    ] {
        assert!(ended.stdout.contains(cause), "{cause}");
    }
}

#[test]
fn a_services_url_is_an_input() {
    let host =
        host("exit").set("LISTEN", 0).set("LISTEN_TOKEN", "hunter2").set("CPU_FREQUENCY", 499);
    let (process, address) = serving(host);
    let recording = format!("http://me:hunter2@{address}/debug/pprof/profile?seconds=");
    assert!(pilotlight(&["folded", &format!("{recording}1")]).run().stdout.contains("crunch"));
    let history = || pilotlight(&["folded", &format!("http://{address}")]);
    assert!(history().set("LISTEN_TOKEN", "hunter2").run().stdout.contains("crunch"));

    assert!(ends_with_code(2, history()).stderr.contains("set PILOTLIGHT_LISTEN_TOKEN"));
    let refused = ends_with_code(2, pilotlight(&["report", &format!("{recording}301")])).stderr;
    assert!(refused.contains("seconds can be at most 300") && !refused.contains("hunter2"));
    process.finish();
}

#[test]
fn no_proxy_spares_addresses_and_ports_in_a_push_and_in_a_download() {
    let (folder, window) = (tempfile::tempdir().unwrap(), small_window());
    let file = folder.path().join("window.pb.gz");
    fs::write(&file, window.bytes()).unwrap();
    let [server, proxy] = [(); 2].map(|()| {
        let answer = Response::new(200).body("application/octet-stream", window.bytes());
        StandIn::scripted(move |_, _| Answer::With(answer.clone()))
    });
    // It leads to our own listener on loopback, and does not count as loopback.
    let own = format!("0.0.0.0:{}", server.port());
    let url = format!("http://{own}/upload");
    for (except, is_spared) in
        [("*", true), (&*format!("a.invalid, {own}"), true), ("0.0.0.0:1", false)]
    {
        for mut command in
            [pilotlight(&["push", "--url", &url]).arg(&file), pilotlight(&["folded", &url])]
        {
            command.command.envs([("HTTP_PROXY", &*proxy.url()), ("NO_PROXY", except)]);
            command.run();
            let asked =
                [&server, &proxy].map(|it| !std::mem::take(&mut it.state().requests).is_empty());
            assert_eq!(asked, [is_spared, !is_spared], "{except}");
        }
    }
}
