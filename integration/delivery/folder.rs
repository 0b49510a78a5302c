//! Snapshots in the local folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use pilotlight_integration::Process;

use crate::stand_in::{StandIn, cpu_by_window, pprof};
use crate::support::{
    blocked_folder, files_below, host, ledger, pushing, recorded, told, wait_for_more_windows,
    with_large_windows,
};

fn cpu_in(folder: &Path) -> BTreeMap<i64, i64> {
    let read = |file| pprof::read(&fs::read(file).unwrap()).unwrap();
    cpu_by_window(&files_below(folder, ".pb.gz").into_iter().map(read).collect::<Vec<_>>())
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn with_nothing_set_snapshots_go_to_a_private_folder_of_the_user() {
    for (variable, folder) in [
        ("XDG_STATE_HOME", "pilotlight"),
        ("HOME", ".local/state/pilotlight"),
        // SAFETY: the call has no arguments and cannot fail.
        ("TMPDIR", &format!("pilotlight-{}", unsafe { libc::geteuid() })),
    ] {
        let mut host = pilotlight_integration::Host::new(env!("CARGO_BIN_EXE_delivery-host"));
        let scratch = host.scratch().to_owned();
        host.command.env_clear().env("HOME", scratch.join("missing")).env(variable, &scratch);
        let ended = host.arg("plain").run();
        let files = files_below(&scratch.join(folder).join("delivery-host"), ".pb.gz");
        let name = files[0].file_name().unwrap().to_str().unwrap();
        let pid = ended.stdout.trim().strip_prefix("pid ").unwrap();
        assert!(name.starts_with("cpu-2") && name.contains(&format!("Z-{pid}-")), "{name}");
        assert!(files[0].ancestors().take(3).map(mode).eq([0o600, 0o700, 0o700]));
    }
}

#[test]
fn with_only_a_url_the_folder_gets_just_the_dumps() {
    let collector = StandIn::start();
    let mut host = pushing("exit", &collector).set("SERVICE", "../a shop");
    let state = host.scratch().join("state");
    host.command.env_remove("PILOTLIGHT_DIR").env("XDG_STATE_HOME", &state);
    let mut process = host.spawn();
    wait_for_more_windows(&mut process, 2);
    process.signal(libc::SIGUSR2);
    process.wait_until("a dump", |_| !files_below(&state, ".pb.gz").is_empty());
    let _ended = process.finish();
    let mut files = files_below(&state, "");
    files.retain(|file| !file.file_name().unwrap().to_str().unwrap().starts_with('.'));
    files.sort();
    let [file, _look_at_the_threads] = &files[..] else { panic!("more than the dump") };
    let (folder, name) = file.to_str().unwrap().rsplit_once('/').unwrap();
    assert!(folder.contains("/pilotlight/_._a_shop~") && name.starts_with("dump-cpu-"), "{file:?}");
}

#[test]
fn processes_share_a_folder_without_losing_a_window() {
    let folder = tempfile::tempdir().unwrap();
    let mut hosts = [(); 3].map(|()| host("exit").set("DIR", folder.path().display()).spawn());
    hosts.iter_mut().for_each(|host| wait_for_more_windows(host, 3));
    let stdout: String = hosts.map(Process::finish).map(|ended| ended.stdout).concat();
    assert_eq!(cpu_in(folder.path()), recorded(&stdout));
    assert!(
        [".retention", ".written"].iter().all(|it| folder.path().join("shop").join(it).exists())
    );
    assert_eq!(files_below(folder.path(), "").len(), ledger(&stdout).len() + 2);
}

#[test]
fn an_unwritable_folder_is_told_once_while_pushing_goes_on_and_writing_resumes() {
    let collector = StandIn::start();
    let host = pushing("exit", &collector);
    let folder = blocked_folder(host.scratch());
    let mut process = host.spawn();
    process.wait_until("pushes", |_| collector.state().requests.len() >= 5);
    fs::remove_file(&folder).unwrap();
    process.wait_until("the backlog", |process| process.files("cpu-").len() >= 5);
    let moved = folder.with_file_name("moved");
    fs::rename(&folder, &moved).unwrap();
    process.wait_until("a new folder", |process| !process.files("cpu-").is_empty());
    let ended = process.finish();

    // One for the snapshots, and one for the windows that wait for the collector.
    assert_eq!(ended.stderr.lines().count(), 2);
    assert!(
        ended.stderr.lines().all(|it| it.contains("cannot write") && it.contains("profiles/shop"))
    );
    assert_eq!(cpu_in(ended.scratch()), recorded(&ended.stdout));
    assert_eq!(cpu_by_window(&collector.windows()), recorded(&ended.stdout));
}

/// A limit on file size fails a write half-way, as a full disk does, and needs no privilege.
#[test]
fn a_write_that_fails_half_way_leaves_nothing_and_is_made_up_for() {
    let mut process = with_large_windows(host("exit")).spawn();
    let pid = told(&mut process, "pid").parse().unwrap();
    let limit_to = |bytes| {
        let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: the process is our child and has not been waited for; the limit outlives the call.
        let failure =
            unsafe { libc::prlimit(pid, libc::RLIMIT_FSIZE, &limit, std::ptr::null_mut()) };
        assert_eq!(failure, 0);
    };
    limit_to(16 << 10);
    process.wait_until("a warning", |process| process.output("stderr").contains("File too large"));
    wait_for_more_windows(&mut process, 3);
    limit_to(libc::RLIM_INFINITY);
    let ended = process.finish();
    assert_eq!(cpu_in(ended.scratch()), recorded(&ended.stdout));
    assert_eq!(
        (files_below(ended.scratch(), ".partial").len(), ended.stderr.lines().count()),
        (0, 1)
    );
}

#[test]
fn a_process_keeps_its_id_and_a_forked_child_gets_another() {
    let ended = host("child").run();
    let origins = ended.profiles("cpu-").into_iter().map(|profile| profile.origin());
    let processes = BTreeSet::from_iter(origins.map(|it| (it.process.unwrap(), it.pid)));
    let [first, second] = Vec::from_iter(processes)[..] else { panic!("not two processes") };
    assert!(first.0 != second.0 && first.1 != second.1);
}
