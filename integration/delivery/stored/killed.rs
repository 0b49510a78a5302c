//! The folder `till/`, which a process left that had a collector and aborted in its first window.
//!
//! It kept 42 blocks of 16 MiB in `hoard`, and replaced one in `scratch` again and again. The totals here
//! are those that Go's pprof reads. Never record it again.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use pilotlight::profile::{Profile, WindowState};

use super::{restore, stored};
use crate::command_line::pilotlight;
use crate::stand_in::StandIn;
use crate::support::{files_below, host};

fn till() -> PathBuf {
    stored().with_file_name("till")
}

#[test]
fn the_command_line_reads_its_open_windows_once() {
    let total = |options: &[&str]| {
        let ended = options.iter().fold(pilotlight(&["folded"]), |it, option| it.arg(option));
        let ended = ended.arg(till()).run();
        assert_eq!(ended.stderr, "");
        let value = |line: &str| line.rsplit(' ').next().unwrap().parse::<i64>().unwrap();
        ended.stdout.lines().map(value).sum::<i64>()
    };
    assert_eq!([total(&[]), total(&["--focus", "compute"])], [930_716_724, 845_908_644]);
    assert_eq!(total(&["--sample-index", "inuse_objects", "--focus", "hoard"]), 42);
    assert_eq!(total(&["--sample-index", "inuse_objects", "--focus", "scratch"]), 1);
    assert_eq!(total(&["--sample-index", "peak_objects", "--focus", "scratch"]), 2);
}

#[test]
fn the_next_start_delivers_its_open_windows() {
    let collector = StandIn::start();
    let host = host("plain").set("URL", "http://collector.invalid/upload").set("PROTOCOL", "post");
    let host = host.set("SERVICE", "till").set("PROXY", collector.url());
    let folder = restore(&till(), &host.scratch().join("profiles"), Duration::ZERO);
    let _ended = host.run();
    let requests = collector.state().requests.clone();
    let sent = requests[..2].iter().map(|request| Profile::decode(&request.body).unwrap());
    let mut sent = Vec::from_iter(sent);
    sent.sort_by_key(|window| window.origin().kind);
    assert!(sent.iter().all(|window| window.origin().window == Some(WindowState::Abandoned)));
    assert_eq!((sent[0].total(1), sent[1].total(3) >> 20), (930_716_724, 691));
    assert_eq!(fs::read_dir(folder.join(".unsent-69ca2e46")).unwrap().count(), 0);
    assert_eq!(files_below(&folder, ".pb").len(), 2, "the folder's own copies stay");
}
