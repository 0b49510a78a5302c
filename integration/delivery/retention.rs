//! What is deleted from the folder, and what is not.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use pilotlight_integration::Process;

use crate::stand_in::{Answer, Response, StandIn};
use crate::support::{
    files_below, host, ledger, pushing, wait_for_more_windows, with_large_windows,
};

fn plant(path: PathBuf, hours_old: u64) -> PathBuf {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let written = SystemTime::now() - Duration::from_secs(hours_old * 3600);
    File::create(&path).unwrap().set_modified(written).unwrap();
    path
}

#[test]
fn retention_by_age_deletes_only_our_own_files() {
    let host = host("exit").set("RETENTION_AGE", "3h");
    let plant = |name, hours_old| plant(host.scratch().join("profiles").join(name), hours_old);
    let expired = [
        plant("shop/cpu-20200101T000000Z-1-0.pb.gz", 4),
        plant("shop/dump-cpu-20200101T000000Z-1-1.pb.gz", 4),
        plant("shop/open-cpu-20200101T000000Z-1-5.pb", 4),
        plant("shop/.cpu-20200101T000000Z-1-2.partial", 2),
    ];
    let kept = [
        plant("shop/cpu-20200101T000000Z-1-3.pb.gz", 2),
        plant("shop/.cpu-20200101T000000Z-1-4.partial", 0),
        plant("shop/cpu-before-the-fix.pb.gz", 4),
        plant("shop/notes.txt", 4),
        plant("till/cpu-20200101T000000Z-1-0.pb.gz", 4),
    ];
    let _ended = host.run();
    assert_eq!(expired.map(|file| file.exists()), [false; 4]);
    assert_eq!(kept.map(|file| file.exists()), [true; 5]);
}

#[test]
fn the_folder_of_a_retired_service_goes_once_its_own_retention_has_passed() {
    let folder = tempfile::tempdir().unwrap();
    let run = |service, age| {
        let host = host("exit").set("DIR", folder.path().display()).set("SERVICE", service);
        let _ended = host.set("RETENTION_AGE", age).run();
    };
    run("kept", "1h");
    run("retired", "500ms");
    assert!(!files_below(&folder.path().join("retired"), ".pb.gz").is_empty());
    std::thread::sleep(Duration::from_millis(600));
    run("shop", "100ms");
    assert!(!folder.path().join("retired").exists());
    assert!(!files_below(&folder.path().join("kept"), ".pb.gz").is_empty());
}

#[test]
fn retention_by_bytes_keeps_the_newest() {
    let mut process = with_large_windows(host("exit")).set("RETENTION_BYTES", "100KiB").spawn();
    wait_for_more_windows(&mut process, 12);
    let ended = process.finish();
    let bytes: u64 = ended.files("").iter().map(|file| file.metadata().unwrap().len()).sum();
    assert!((50 << 10..=100 << 10).contains(&bytes), "{bytes} bytes");
    let kept: Vec<_> = ended.profiles("").iter().map(|it| it.header().time_nanos).collect();
    assert!(ledger(&ended.stdout).iter().map(|row| row[0]).collect::<Vec<_>>().ends_with(&kept));
}

fn bytes_below(folder: &Path, ending: &str) -> u64 {
    files_below(folder, ending)
        .iter()
        .filter_map(|file| file.metadata().ok())
        .map(|it| it.len())
        .sum()
}

#[test]
fn eight_processes_in_an_outage_keep_one_retention() {
    const LIMIT: u64 = 1 << 20;
    let collector = StandIn::scripted(|_, _| Answer::With(Response::new(503)));
    let folder = tempfile::tempdir().unwrap();
    let host =
        || with_large_windows(pushing("exit", &collector)).set("DIR", folder.path().display());
    let mut hosts = [(); 8].map(|()| host().set("RETENTION_BYTES", LIMIT).spawn());
    hosts.iter_mut().for_each(|host| wait_for_more_windows(host, 1));
    hosts[0..2].iter_mut().for_each(|host| wait_for_more_windows(host, 12));
    let ended = hosts.map(Process::finish);
    assert!(ended.iter().map(|it| ledger(&it.stdout).len()).sum::<usize>() > 100);
    assert!(ended.iter().any(|it| it.stderr.contains("outgrew the folder's retention")));
    for ending in [".unsent", ".pb.gz"] {
        let bytes = bytes_below(folder.path(), ending);
        println!("{ending}: {bytes} bytes");
        assert!((LIMIT / 2..=LIMIT).contains(&bytes));
    }
}

#[test]
fn services_whose_names_differ_only_in_punctuation_keep_their_own_files() {
    let folder = tempfile::tempdir().unwrap();
    let host = |service| host("exit").set("DIR", folder.path().display()).set("SERVICE", service);
    host("shop/api").run();
    let first = files_below(folder.path(), ".pb.gz");
    host("shop:api").set("RETENTION_BYTES", "4KiB").run();
    assert!(!first.is_empty() && first.iter().all(|file| file.exists()));
}
