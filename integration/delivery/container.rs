//! A container with the program and nothing else: no home, no `/etc`, no `/tmp` that can be written,
//! and a user without rights.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use pilotlight_integration::{Host, Process};

use crate::gateways::Gateway;
use crate::stand_in::{StandIn, cpu_by_window};
use crate::support::{recorded, wait_for_more_windows};

const PROGRAM: &str = env!("CARGO_BIN_EXE_delivery-host");

/// Runs in a mount namespace of its own. The root is `$0`, and its arguments are the files to put there.
const ENTER: &str = r#"
    set -e
    mount -t tmpfs tmpfs "$0"
    mkdir -m 1777 "$0/tmp" "$0/proc"
    cp -L --parents "$@" "$0"
    cp "$PROGRAM" "$0/shop"
    chmod -R a+rX "$0"
    mount -t proc proc "$0/proc"
    mount -o remount,ro "$0"
    exec chroot --userspec=65534:65534 "$0" /shop exit
"#;

fn start(url: &str, ca_file: Option<&str>) -> Process {
    let needed = String::from_utf8(Command::new("ldd").arg(PROGRAM).output().unwrap().stdout);
    let needed = needed.unwrap();
    let libraries = needed.split_whitespace().filter(|word| word.starts_with('/'));
    let mut host = Host::new("unshare");
    let root = host.scratch().join("root");
    fs::create_dir(&root).unwrap();
    host.command
        .env_clear()
        .envs([("PATH", "/usr/sbin:/usr/bin:/sbin:/bin"), ("PROGRAM", PROGRAM)]);
    host.command.args(["--mount", "sh", "-c", ENTER]).arg(root).args(libraries).args(ca_file);
    let host = ca_file.into_iter().fold(host, |host, file| host.set("CA_FILE", file));
    host.set("URL", url).set("WINDOW", "100ms").set("FLUSH_DEADLINE", "1m").spawn()
}

#[track_caller]
fn assert_told_once(stderr: &str, expected: &[&str]) {
    for text in expected {
        assert_eq!(stderr.matches(text).count(), 1, "{text}");
    }
    assert_eq!(stderr.lines().count(), BTreeSet::from_iter(stderr.lines()).len(), "{stderr}");
    assert!(!stderr.contains("given up"), "{stderr}");
}

#[test]
#[ignore = "needs root and nginx: run .ci/tools/delivery"]
fn every_window_is_pushed_and_what_cannot_be_written_is_told_once() {
    let server = StandIn::start();
    let nginx = Gateway::nginx(&server, "ssl", "");
    let (ca, mut stdout) = (nginx.file("ca.pem"), String::new());
    for (url, ca_file) in [(server.url(), None), (nginx.second_url(), Some(&*ca))] {
        let mut process = start(&url, ca_file);
        for _ in 0..2 {
            wait_for_more_windows(&mut process, 2);
            process.signal(libc::SIGUSR2);
        }
        let ended = process.finish();
        assert_told_once(&ended.stderr, &["windows wait in memory only: cannot write in", "dump"]);
        stdout += &ended.stdout;
    }
    let windows = server.windows();
    assert_eq!(cpu_by_window(&windows), recorded(&stdout));
    let mut functions = windows.iter().flat_map(|it| &it.samples).flat_map(|it| &it.functions);
    assert!(functions.any(|name| name == "delivery_host::crunch"));
    assert_eq!(windows[0].labels["service_name"], "shop");
}

/// No test has a key that a public CA has signed. So the server's CA takes the name of one, and only a
/// client that holds the real one can find the signature to be wrong.
#[test]
#[ignore = "needs root and nginx: run .ci/tools/delivery"]
fn public_cas_are_known_without_a_store() {
    let server = StandIn::start();
    let nginx = Gateway::nginx_signed_by("/C=US/O=Amazon/CN=Amazon Root CA 3", &server, "ssl", "");
    let mut process = start(&nginx.second_url(), None);
    process.wait_until("a warning", |it| it.output("stderr").contains("will keep trying"));
    let stderr = process.finish().stderr;
    assert!(stderr.contains("invalid peer certificate: BadSignature"), "{stderr}");
    assert_eq!(server.state().requests.len(), 0);
}
