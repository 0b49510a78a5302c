//! Collectors that fail, and hosts that end meanwhile.

use std::fs;
use std::time::{Duration, SystemTime};

use pilotlight::profile::Profile;
use pilotlight_integration::{Host, Process};

use crate::command_line::pilotlight;
use crate::stand_in::{Answer, Response, StandIn, cpu_by_window, pprof};
use crate::support::{
    blocked_folder, collector, files_below, ledger, pushing, recorded, small_window,
    wait_for_more_windows, with_large_windows,
};

fn status(status: u16) -> Answer {
    Answer::With(Response::new(status))
}

fn too_many_requests() -> Answer {
    Answer::With(Response::new(429).header("Retry-After", "1"))
}

/// Fifty windows of every kind of failure. It ends with connections being refused.
fn suffer(host: Host, collector: &StandIn) -> Process {
    collector.refuse_connections(true);
    let host = with_large_windows(host).set("PUSH_TIMEOUT", "1s").set("HISTORY", "0");
    let mut process = host.spawn();
    wait_for_more_windows(&mut process, 10);
    collector.answer(Answer::Hang);
    collector.refuse_connections(false);
    for answer in [Answer::Hang, too_many_requests(), status(503)] {
        collector.answer(answer);
        let asked = collector.state().requests.len();
        wait_for_more_windows(&mut process, 13);
        process.wait_until("a request", |_| collector.state().requests.len() > asked);
    }
    collector.refuse_connections(true);
    wait_for_more_windows(&mut process, 1);
    process
}

fn recover(collector: &StandIn) {
    collector.answer(Answer::AsTheRealOne);
    collector.refuse_connections(false);
}

/// Keeping the last 25 windows would add over a megabyte.
fn assert_flat_memory(stdout: &str) {
    let ledger = ledger(stdout);
    let least = |from: usize| ledger[from..from + 5].iter().map(|row| row[2]).min().unwrap();
    let growth = least(45) - least(20);
    println!("the heap grew by {growth} bytes over 25 windows");
    assert!(growth < 400_000);
}

#[test]
fn a_hundred_windows_of_outage_and_a_restart_lose_nothing() {
    let (collector, folder) = (StandIn::start(), tempfile::tempdir().unwrap());
    let host = || pushing("exit", &collector).set("DIR", folder.path().display());
    let first = suffer(host(), &collector).finish();
    assert!(first.stderr.contains("windows kept on disk for the next start"));
    assert_eq!(first.stderr.lines().count(), 2, "an outage is told once");
    let second = suffer(host(), &collector);
    recover(&collector);
    let second = second.finish();

    let stdout = format!("{}{}", first.stdout, second.stdout);
    assert!(ledger(&stdout).len() >= 100);
    assert_eq!(cpu_by_window(&collector.windows()), recorded(&stdout));
    assert_eq!(files_below(folder.path(), ".unsent").len(), 0);
    assert_flat_memory(&first.stdout);
    assert_flat_memory(&second.stdout);
}

#[test]
fn with_no_disk_old_windows_are_merged_and_no_time_is_lost() {
    let collector = StandIn::start();
    let mut host = pushing("stop", &collector).set("QUEUE_BYTES", "128KiB");
    let blocked = blocked_folder(host.scratch());
    host.command.env_remove("PILOTLIGHT_DIR").env("XDG_STATE_HOME", blocked);
    let process = suffer(host, &collector);
    recover(&collector);
    let ended = process.finish();

    let (received, recorded) = (cpu_by_window(&collector.windows()), recorded(&ended.stdout));
    assert_eq!(received.values().sum::<i64>(), recorded.values().sum::<i64>());
    assert!(received.len() < recorded.len() / 2);
    assert_eq!(ended.stderr.matches("windows wait in memory only: cannot write in").count(), 1);
    let windows = ledger(&ended.stdout).len();
    assert!(
        ended
            .stdout
            .contains(&format!("{}: {windows} delivered, 0 pending, 0 given up", collector.url()))
    );
    assert_flat_memory(&ended.stdout);
}

#[test]
fn what_a_killed_host_spilled_is_sent_once_by_the_hosts_that_follow() {
    let (collector, folder) = (StandIn::start(), tempfile::tempdir().unwrap());
    let host = || pushing("exit", &collector).set("DIR", folder.path().display());
    collector.answer(status(503));
    let mut killed = host().spawn();
    killed.wait_until("a backlog", |_| files_below(folder.path(), ".unsent").len() >= 20);
    killed.signal(libc::SIGKILL);
    killed.finish_anyhow();
    let files = files_below(folder.path(), ".unsent");
    let spilled: Vec<_> =
        files.iter().map(|it| pprof::read(&fs::read(it).unwrap()).unwrap()).collect();
    let mut expected = cpu_by_window(&spilled);
    let damaged = files[0].with_file_name("cpu-20000101T000000Z-1-0.unsent");
    fs::write(damaged, &fs::read(&files[0]).unwrap()[..50]).unwrap();

    let elsewhere = StandIn::start();
    let other_tenant = host().set("URL", elsewhere.url()).run();
    assert_eq!(cpu_by_window(&elsewhere.windows()), recorded(&other_tenant.stdout));

    // All four start while the collector is still down, so that they contend for the same files.
    let mut followers = [(); 4].map(|()| host().spawn());
    followers.iter_mut().for_each(|follower| wait_for_more_windows(follower, 2));
    recover(&collector);
    let mut warnings = String::new();
    for ended in followers.map(Process::finish) {
        expected.extend(recorded(&ended.stdout));
        warnings += &ended.stderr;
    }
    assert_eq!(cpu_by_window(&collector.windows()), expected);
    assert_eq!(files_below(folder.path(), ".unsent").len(), 0);
    assert_eq!(warnings.matches("-1-0.unsent is damaged").count(), 1, "{warnings}");
}

#[test]
fn a_silent_collector_costs_an_exit_only_the_deadline() {
    let collector = StandIn::scripted(|_, _| Answer::Hang);
    let host = pushing("stop", &collector).set("PUSH_TIMEOUT", "1h");
    let ended = host.run();
    assert!(ended.stdout.contains("stop: Err(Undelivered)"));
    assert!(ended.fact("seconds to stop") < 3.0);
    assert_eq!(collector.state().requests.len(), 1);
    assert_eq!(files_below(ended.scratch(), ".unsent").len(), ledger(&ended.stdout).len());
}

#[test]
fn a_400_is_given_up_and_retry_after_is_honoured() {
    let collector = StandIn::scripted(|number, _| match number {
        0 => Answer::With(Response::new(400).body("text/plain", "no thanks")),
        1 => too_many_requests(),
        2 => status(503),
        _ => Answer::AsTheRealOne,
    });
    let mut process = pushing("stop", &collector).spawn();
    process.wait_until("a delivery", |_| !collector.windows().is_empty());
    let ended = process.finish();

    let requests = collector.state().requests.clone();
    assert_eq!(requests.iter().filter(|request| request.body == requests[0].body).count(), 1);
    assert!(requests[2].arrived - requests[1].arrived >= Duration::from_secs(1));
    let mut expected = recorded(&ended.stdout);
    expected.remove(&ledger(&ended.stdout)[0][0]);
    assert_eq!(cpu_by_window(&collector.windows()), expected);
    assert!(ended.stderr.contains("1 window given up: HTTP 400 Bad Request: no thanks"));
    assert!(ended.stdout.contains("0 pending, 1 given up, 3 failed attempts"));
}

#[test]
fn what_outgrows_the_retention_is_counted() {
    let collector = StandIn::scripted(|_, _| status(503));
    let mut process = pushing("stop", &collector).set("RETENTION_BYTES", "12KiB").spawn();
    wait_for_more_windows(&mut process, 10);
    let ended = process.finish();
    let kept = files_below(ended.scratch(), ".unsent").len();
    let given_up = ledger(&ended.stdout).len() - kept;
    assert!(kept <= 4 && ended.stdout.contains(&format!("{kept} pending, {given_up} given up")));
    let count =
        |line: &str| line.split_once(" window")?.0.rsplit(' ').next()?.parse::<usize>().ok();
    let told = ended.stderr.lines().filter(|line| line.contains("given up")).filter_map(count);
    assert_eq!(told.sum::<usize>(), given_up);
}

#[test]
fn a_lost_reply_means_a_duplicate_with_the_same_key() {
    let server =
        StandIn::scripted(|n, _| if n == 0 { Answer::LoseTheReply } else { Answer::AsTheRealOne });
    let mut collector = collector(&[("URL", &server.url_for("post")), ("PROTOCOL", "post")]);
    let window = small_window();
    assert!(collector.push(&window).unwrap_err().is_temporary());
    collector.push(&window).unwrap();
    collector.push(&small_window()).unwrap();
    assert_eq!(server.windows().len(), 3);
    let key = |number: usize| server.state().requests[number].headers["idempotency-key"].clone();
    assert!(key(0) == key(1) && key(1) != key(2));
}

#[test]
fn windows_refused_for_their_age_are_read_once_and_last_as_long_as_the_retention() {
    let (collector, folder) = (StandIn::start(), tempfile::tempdir().unwrap());
    let host = || pushing("exit", &collector).set("DIR", folder.path().display());
    let read = || {
        let merged = folder.path().join("merged");
        pilotlight(&["merge", "-o"]).arg(&merged).arg(folder.path().join("shop")).run();
        Profile::decode(&fs::read(merged).unwrap()).unwrap().total(1)
    };
    collector.answer(status(503));
    let mut process = host().spawn();
    wait_for_more_windows(&mut process, 3);
    let during_outage = recorded(&process.finish().stdout);
    let two_hours = Duration::from_secs(7200);
    let old_snapshots = files_below(folder.path(), ".pb.gz");
    for file in files_below(folder.path(), ".unsent").iter().chain(&old_snapshots) {
        let mut window = Profile::decode(&fs::read(file).unwrap()).unwrap();
        window.header_mut().time_nanos -= two_hours.as_nanos() as i64;
        fs::write(file, window.encode_gzip()).unwrap();
        fs::File::open(file).unwrap().set_modified(SystemTime::now() - two_hours).unwrap();
    }
    let waiting = files_below(folder.path(), ".unsent").len();

    collector.answer(Answer::AsTheRealOne);
    let next = host().set("FLUSH_DEADLINE", "1m").run();
    assert!(next.stderr.contains("outside the ingestion window"));
    assert_eq!(files_below(folder.path(), ".given-up").len(), waiting);
    assert_eq!(cpu_by_window(&collector.state().windows), recorded(&next.stdout));
    let all = during_outage.values().chain(recorded(&next.stdout).values()).sum::<i64>();
    assert_eq!(read(), all, "beside their snapshots");
    old_snapshots.iter().for_each(|file| fs::remove_file(file).unwrap());
    assert_eq!(read(), all, "alone");

    host().set("RETENTION_AGE", "1h").run();
    assert_eq!(files_below(folder.path(), ".given-up").len(), 0);
    assert_eq!(collector.state().refusals.len(), waiting);
}
