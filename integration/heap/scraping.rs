//! `/debug/pprof/heap` and `/allocs`.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::thread;

use pilotlight::profile::Profile;
use pilotlight_integration::Process;

use crate::support::{LARGE, blocks, host, step, values_at};

fn serving() -> (Process, String) {
    let mut process = host("grow").set("LISTEN", 0).spawn();
    step(&mut process, 0);
    let stdout = process.output("stdout");
    let address = stdout.lines().find_map(|line| line.strip_prefix("listening ")).unwrap();
    (process, address.to_owned())
}

pub fn scrape(address: &str, path: &str) -> Profile {
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "GET /debug/pprof/{path} HTTP/1.0\r\n\r\n").unwrap();
    let mut response = Vec::new();
    stream.read_to_end(&mut response).unwrap();
    let body = response.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap() + 4;
    Profile::decode(&response[body..]).unwrap()
}

#[test]
fn allocations_add_up_across_windows_and_a_time_gives_the_change() {
    let (mut process, address) = serving();
    step(&mut process, 1);
    for path in ["heap", "allocs"] {
        let profile = scrape(&address, path);
        assert_eq!(values_at(&profile, "kept"), blocks(2, 2, 4 * LARGE));
        assert_eq!(values_at(&profile, "passing"), blocks(2, 0, LARGE));
        assert_eq!(profile.header().duration_nanos, 0);
    }
    let change = scrape(&address, "heap?seconds=1");
    assert_eq!(values_at(&change, "kept"), [0; 4]);
    assert!(change.header().duration_nanos >= 1_000_000_000);

    // The step must fall within the request, whose start cannot be seen from here.
    let change = (2..6).find_map(|number| {
        let change = thread::scope(|scope| {
            let request = scope.spawn(|| scrape(&address, "allocs?seconds=1"));
            thread::sleep(std::time::Duration::from_millis(400));
            step(&mut process, number);
            request.join().unwrap()
        });
        Some(values_at(&change, "kept")).filter(|values| values[0] != 0)
    });
    assert_eq!(change, Some(blocks(1, 1, 4 * LARGE)));
    process.finish();
}

#[test]
#[ignore = "needs Go: run .ci/tools/heap"]
fn gos_pprof_reads_both_paths() {
    let (process, address) = serving();
    let scratch = tempfile::tempdir().unwrap();
    for (path, sample_type, has_passing) in
        [("heap", "inuse_space", false), ("allocs", "alloc_space", true)]
    {
        let url = format!("http://{address}/debug/pprof/{path}");
        let mut pprof = Command::new("go");
        pprof.args(["tool", "pprof", "-top", &url]).env("PPROF_TMPDIR", scratch.path());
        let top = String::from_utf8(pprof.output().unwrap().stdout).unwrap();
        assert!(top.contains(&format!("Type: {sample_type}")), "{top}");
        let first = top.lines().skip_while(|line| !line.contains("flat%")).nth(1).unwrap();
        assert!(first.trim().starts_with("128MB") && first.contains("::kept"), "{top}");
        assert_eq!(top.contains("::passing"), has_passing, "{top}");
    }
    process.finish();
}
