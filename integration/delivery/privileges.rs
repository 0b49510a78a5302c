//! Hosts that lose the right to their folder, and hosts that a write could kill.
//!
//! The host runs with the default settings. It works under `before`, makes its change, works under
//! `after` twice, and dumps.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use pilotlight::profile::Profile;
use pilotlight_integration::{Ended, Host, Recorded};

use crate::stand_in::{Answer, Response, StandIn};
use crate::support::files_below;

/// Whom the host becomes.
const USER: u32 = 65534;

fn open_to_all(folder: PathBuf) -> PathBuf {
    fs::create_dir_all(&folder).unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
    folder
}

/// Its home and its `/tmp` are in the scratch folder.
fn host(change: &str) -> Host {
    let mut host = Host::new(env!("CARGO_BIN_EXE_delivery-host")).arg("change").arg(change);
    let scratch = host.scratch().to_owned();
    fs::set_permissions(&scratch, Permissions::from_mode(0o755)).unwrap();
    host.command.env_remove("XDG_STATE_HOME").env("HOME", &scratch).current_dir(&scratch);
    host.command.env("TMPDIR", open_to_all(scratch.join("tmp")));
    host.set("SERVICE", "shop")
}

fn users_folder(host: &Host) -> PathBuf {
    host.scratch().join(format!("tmp/pilotlight-{USER}/shop"))
}

#[track_caller]
fn assert_went_on_in(folder: &Path) {
    for prefix in ["cpu-", "dump-cpu-"] {
        let mut files = files_below(folder, ".pb.gz");
        files.retain(|file| file.file_name().unwrap().to_str().unwrap().starts_with(prefix));
        let read = |file| Profile::decode(&fs::read(file).unwrap()).unwrap();
        let profiles = Vec::from_iter(files.iter().map(read));
        assert!(Recorded::of(&profiles).under("after") > 0.1, "{prefix} in {folder:?}");
    }
}

#[track_caller]
fn assert_told_once(ended: &Ended, folder: &Path) {
    let told = format!("so files go to {}", folder.display());
    assert_eq!(ended.stderr.matches(&told).count(), 1, "{}", ended.stderr);
    assert!(!ended.stderr.contains("cannot write"), "{}", ended.stderr);
}

#[test]
#[ignore = "needs root: run .ci/tools/delivery"]
fn after_setuid_files_go_where_the_new_user_may_write() {
    let mut by_default = host("setuid");
    by_default.command.env_remove("PILOTLIGHT_DIR");
    let (named, shared) = (host("setuid"), host("setuid"));
    let beside = open_to_all(shared.scratch().join("profiles")).join(format!("shop-{USER}"));
    for (folder, host) in
        [(users_folder(&by_default), by_default), (users_folder(&named), named), (beside, shared)]
    {
        let ended = host.run();
        assert_went_on_in(&folder);
        assert_told_once(&ended, &folder);
        assert!(ended.stdout.contains(&format!("dir {}\n", folder.display())));
    }
}

#[test]
#[ignore = "needs root: run .ci/tools/delivery"]
fn after_setuid_unsent_windows_are_kept_and_the_next_start_sends_them() {
    let collector = StandIn::scripted(|_, _| Answer::With(Response::new(503)));
    let first = host("setuid").set("URL", collector.url());
    let (folder, scratch) = (users_folder(&first), first.scratch().to_owned());
    let _first = first.run();
    assert!(files_below(&folder, ".unsent").len() >= 2);

    collector.answer(Answer::AsTheRealOne);
    let mut second = host("setuid").set("URL", collector.url());
    second.command.env("TMPDIR", scratch.join("tmp"));
    second.set("DIR", scratch.join("profiles").display()).run();
    assert_eq!(files_below(&scratch, ".unsent"), [] as [PathBuf; 0]);
}

#[test]
#[ignore = "needs root: run .ci/tools/delivery"]
fn after_chroot_files_go_to_the_same_path_in_the_new_root() {
    let host = host("chroot");
    let folder = host.scratch().join("profiles/shop");
    let inside = host.scratch().join("tmp").join(folder.strip_prefix("/").unwrap());
    let ended = host.run();
    assert_went_on_in(&inside);
    assert_told_once(&ended, &folder);
}

#[test]
#[ignore = "needs root: run .ci/tools/delivery"]
fn a_folder_that_is_made_unwritable_gives_way_to_another() {
    let host = host("chmod");
    let beside = open_to_all(host.scratch().join("profiles")).join(format!("shop-{USER}"));
    let ended = host.run();
    assert_went_on_in(&beside);
    assert_told_once(&ended, &beside);
}

#[test]
fn a_relative_folder_stays_where_it_was_and_a_removed_one_is_made_again() {
    for change in ["chdir", "remove"] {
        let ended = host(change).set("DIR", "profiles").run();
        assert_went_on_in(&ended.scratch().join("profiles/shop"));
        assert_eq!(ended.stderr, "");
    }
}

#[test]
fn a_flush_and_a_stop_that_can_write_nowhere_raise_no_signal_in_the_host() {
    let collector = StandIn::scripted(|_, _| Answer::Hang);
    let host = Host::new(env!("CARGO_BIN_EXE_delivery-host")).arg("fragile");
    let ended = host.set("URL", collector.url()).run();
    assert_eq!(collector.state().requests.len(), 1);
    assert_eq!(files_below(ended.scratch(), ".partial"), [] as [PathBuf; 0]);
}
