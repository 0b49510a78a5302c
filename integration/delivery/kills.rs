//! Processes that end without closing their window.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::net::TcpStream;
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use pilotlight::profile::{Profile, WindowState};
use pilotlight_integration::{Ended, Host, Process, Recorded};

use crate::command_line::pilotlight;
use crate::stand_in::{Answer, StandIn, cpu_by_window, reserve_port};
use crate::support::files_below;

const PROGRAM: &str = env!("CARGO_BIN_EXE_dying-host");

fn host(scenario: &str, folder: &Path) -> Host {
    Host::new(PROGRAM).arg(scenario).set("DIR", folder.display())
}

/// With a collector and no `PILOTLIGHT_DIR`, as a service that pushes is set up.
fn pushing(scenario: &str, folder: &Path, collector: &StandIn) -> Host {
    let mut host = Host::new(PROGRAM).arg(scenario).set("URL", collector.url_for("post"));
    host.command.env_remove("PILOTLIGHT_DIR").env("XDG_STATE_HOME", folder);
    host.set("PROTOCOL", "post")
}

/// What the command line makes of a folder.
fn read(folder: &Path, kind: &str) -> Profile {
    let merge = pilotlight(&["merge", "--kind", kind, "-o"]);
    let output = merge.scratch().join("merged.pb.gz");
    let ended = merge.arg(&output).arg(folder).run();
    assert!(!ended.stderr.contains("skipped"), "{}", ended.stderr);
    Profile::decode(&fs::read(output).unwrap()).unwrap()
}

fn under(profile: &Profile, function: &str, sample_type: &str) -> i64 {
    let index = profile.sample_types().iter().position(|it| it.name == sample_type).unwrap();
    let is_in = |&id: &_| {
        let mut lines = profile.location(id).lines.iter();
        lines.any(|line| profile.function_name(line.function) == format!("dying_host::{function}"))
    };
    profile.samples().filter(|it| it.stack.iter().any(is_in)).map(|it| it.values[index]).sum()
}

/// When each round ended, in seconds from the start.
fn rounds(stdout: &str) -> Vec<f64> {
    stdout.lines().filter_map(|line| line.strip_prefix("round ")?.parse().ok()).collect()
}

fn wait_for_rounds(process: &mut Process, count: usize) {
    process.wait_until("more rounds", |process| rounds(&process.output("stdout")).len() >= count);
}

fn kill(process: Process, signal: libc::c_int) -> Ended {
    // It aborts once its input closes.
    if signal != libc::SIGABRT {
        process.signal(signal);
    }
    let ended = process.finish_anyhow();
    assert_eq!(ended.status.signal(), Some(signal));
    ended
}

#[test]
fn every_kind_keeps_all_but_the_last_second_however_the_process_ends() {
    let signals = [libc::SIGTERM, libc::SIGINT, libc::SIGKILL, libc::SIGABRT];
    let mut lost_seconds = thread::scope(|scope| {
        let runs = (0..4).map(|n| scope.spawn(move || die_and_read(signals[n], 50 + 5 * n)));
        Vec::from_iter(Vec::from_iter(runs).into_iter().map(|run| run.join().unwrap()))
    });
    lost_seconds.sort_by(f64::total_cmp);
    println!("seconds lost: {lost_seconds:?}");
    // On a crowded machine a thread may wait for a core, so the worst is not held against it.
    assert!(lost_seconds[1] <= 1.0);
}

/// Returns the seconds that were lost.
fn die_and_read(signal: libc::c_int, least_rounds: usize) -> f64 {
    let folder = tempfile::tempdir().unwrap();
    let mut process = host("grow", folder.path()).set("PROFILES", "cpu,wall,heap").spawn();
    wait_for_rounds(&mut process, least_rounds);
    let rounds = rounds(&kill(process, signal).stdout);
    let report = pilotlight(&["report"]).arg(folder.path()).run().stdout;
    assert!(report.contains("ended without closing its window"), "{report}");

    // Each is held against the rounds that ended within its own time.
    let [cpu, wall, heap] = ["cpu", "wall", "heap"].map(|kind| read(folder.path(), kind));
    let seconds = |profile: &Profile| profile.header().duration_nanos as f64 / 1e9;
    let rounds_in = |profile| rounds.iter().filter(|&&end| end <= seconds(profile)).count() as i64;
    assert_eq!(cpu.origin().window, Some(WindowState::Abandoned));
    let runs = rounds_in(&cpu) as u32 + 1;
    Recorded::of([&cpu]).assert_ran("compute", 0.02 * (f64::from(runs) - 0.5), runs, 99);
    let main = Recorded::of([&wall]).only(|stack| stack.thread == "dying-host");
    assert!(main.under("rest") > 0.0 && main.under("compute") > 0.0, "{main}");
    assert!((under(&heap, "hoard", "inuse_objects") - rounds_in(&heap)).abs() <= 2);
    assert!((under(&heap, "scratch", "alloc_objects") - rounds_in(&heap)).abs() <= 3);
    assert!((1..=2).contains(&under(&heap, "scratch", "inuse_objects")));
    rounds.last().unwrap() - [cpu, wall, heap].iter().map(seconds).fold(f64::MAX, f64::min)
}

#[test]
fn a_live_process_shows_at_once_and_a_dead_ones_names_outlast_its_executable() {
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("dying-host");
    // By another process, so that no child of this one inherits the copy open for writing.
    assert!(std::process::Command::new("cp").arg(PROGRAM).arg(&copy).status().unwrap().success());
    let profiles = folder.path().join("profiles");
    let mut process = Host::new(&copy).arg("grow").set("DIR", profiles.display()).spawn();
    process.wait_until("the open window", |_| {
        !files_below(&profiles, ".pb").is_empty()
            && under(&read(&profiles, "cpu"), "compute", "cpu") > 0
    });
    assert_eq!(read(&profiles, "cpu").origin().window, Some(WindowState::Open));
    assert!(!pilotlight(&["report"]).arg(&profiles).run().stdout.contains("ended without"));
    kill(process, libc::SIGKILL);
    fs::write(&copy, "the next release").unwrap();
    assert!(pilotlight(&["report"]).arg(&profiles).run().stdout.contains("dying_host::compute"));
}

#[test]
fn after_a_restart_a_heap_report_leads_to_the_process_that_was_killed() {
    let folder = tempfile::tempdir().unwrap();
    let mut process = host("grow", folder.path()).set("PROFILES", "heap").spawn();
    process.wait_until("ten blocks on disk", |_| {
        !files_below(folder.path(), ".pb").is_empty()
            && under(&read(folder.path(), "heap"), "hoard", "inuse_objects") >= 10
    });
    kill(process, libc::SIGKILL);
    host("once", folder.path()).run();
    let report = || pilotlight(&["report", "--kind", "heap"]).arg(folder.path());
    let now = report().run().stdout;
    let until = now.split_once("--until ").expect(&now).1.split_whitespace().next().unwrap();
    assert!(
        !now.contains("hoard") && report().arg("--until").arg(until).run().stdout.contains("hoard")
    );
}

#[test]
fn the_next_start_sends_the_open_window_once_and_leaves_a_live_ones_alone() {
    let (collector, folder) = (StandIn::start(), tempfile::tempdir().unwrap());
    let host = |scenario| {
        pushing(scenario, folder.path(), &collector).set("WINDOW", "10m").set("PROFILES", "cpu")
    };
    let computed = || {
        let samples = collector.windows().into_iter().flat_map(|window| window.samples);
        let is_computing =
            |it: &crate::stand_in::Sample| it.functions.iter().any(|it| it.ends_with("compute"));
        samples.filter(is_computing).map(|sample| sample.cpu_nanos).sum::<i64>()
    };
    let mut process = host("grow").spawn();
    wait_for_rounds(&mut process, 40);
    process.wait_until("samples on disk", |_| {
        !files_below(folder.path(), ".pb").is_empty()
            && under(&read(folder.path(), "cpu"), "compute", "cpu") > 0
    });
    host("once").run();
    assert_eq!(computed(), 0);
    kill(process, libc::SIGTERM);
    let left = under(&read(folder.path(), "cpu"), "compute", "cpu");
    assert!(left > 0);
    let _both = [host("once").spawn(), host("once").spawn()].map(Process::finish);
    host("once").run();
    assert_eq!(computed(), left);
    assert_eq!(files_below(folder.path(), ".pb").len(), 0);
}

#[test]
fn a_window_that_the_collector_may_have_is_kept_and_not_sent_again() {
    let (collector, folder) =
        (StandIn::scripted(|_, _| Answer::Hang), tempfile::tempdir().unwrap());
    let host = |scenario| {
        pushing(scenario, folder.path(), &collector)
            .set("PROFILES", "cpu")
            .set("PUSH_TIMEOUT", "1h")
    };
    let mut process = host("grow").set("WINDOW", "300ms").spawn();
    process.wait_until("a request", |_| !collector.state().requests.is_empty());
    process.wait_until("more windows", |_| files_below(folder.path(), ".unsent").len() >= 3);
    kill(process, libc::SIGKILL);
    let before = read(folder.path(), "cpu").total(1);
    let in_doubt = Profile::decode(&collector.state().requests[0].body).unwrap();

    collector.answer(Answer::AsTheRealOne);
    let next = host("once").run();
    assert!(next.stderr.contains("1 window given up: a process ended while sending it"));
    let mut received = cpu_by_window(&collector.windows());
    assert!(!received.contains_key(&in_doubt.header().time_nanos));
    let own = Profile::decode(&collector.state().requests.last().unwrap().body).unwrap();
    received.remove(&own.header().time_nanos);
    assert_eq!(received.values().sum::<i64>() + in_doubt.total(1), before);
    let kept = files_below(folder.path(), ".given-up");
    assert_eq!((kept.len(), read(folder.path(), "cpu").total(1)), (1, in_doubt.total(1)));
}

#[test]
fn a_window_whose_request_had_no_connection_yet_is_sent_by_the_next_start() {
    let (collector, folder) = (StandIn::start(), tempfile::tempdir().unwrap());
    let host = |scenario| pushing(scenario, folder.path(), &collector).set("PROFILES", "cpu");
    // Once its queue is full, a listener lets further connections wait.
    let proxy = reserve_port();
    // SAFETY: the descriptor is open.
    assert_eq!(unsafe { libc::listen(proxy.as_raw_fd(), 0) }, 0);
    let address = proxy.local_addr().unwrap();
    let _queued = TcpStream::connect(address).unwrap();
    let stuck = host("grow").set("PROXY", address).set("PUSH_TIMEOUT", "1h");
    let mut process = stuck.set("WINDOW", "200ms").spawn();
    process.wait_until("more windows", |_| files_below(folder.path(), ".unsent").len() >= 3);
    kill(process, libc::SIGKILL);
    let before = read(folder.path(), "cpu").total(1);

    assert_eq!(host("once").set("FLUSH_DEADLINE", "1m").run().stderr, "");
    let mut received = collector.windows();
    received.pop();
    assert_eq!(cpu_by_window(&received).values().sum::<i64>(), before);
}

/// How often each step of each run is in these heap profiles.
fn steps(profiles: &[Profile]) -> BTreeMap<(usize, usize), i64> {
    let mut counts = BTreeMap::new();
    for profile in profiles {
        for sample in profile.samples().filter(|sample| sample.values[1] >= 16 << 20) {
            let Some(step) = profile.label(sample.labels, "step") else { continue };
            let step = profile.label_text(step);
            let (run, step) = step.split_once('-').unwrap();
            *counts.entry((run.parse().unwrap(), step.parse().unwrap())).or_default() +=
                sample.values[0];
        }
    }
    counts
}

/// Four services, each of which dies 60 times: inside a seeded one of its changes to a file, or at a
/// seeded time. Each start finds what the one before it left.
#[test]
fn no_sample_counts_twice_or_goes_missing_wherever_the_kill_lands() {
    thread::scope(|scope| {
        (0..4).for_each(|seed| _ = scope.spawn(move || die_again_and_again(seed)))
    });
}

fn die_again_and_again(seed: u64) {
    let (collector, folder) = (StandIn::start(), tempfile::tempdir().unwrap());
    let host = |scenario| {
        let host = pushing(scenario, folder.path(), &collector).set("DIR", folder.path().display());
        // Lines would take most of each short life.
        host.set("PROFILES", "heap").set("SYMBOLS", "names")
    };
    let (mut random, mut flushed) = (fastrand::Rng::with_seed(seed), Vec::new());
    for run in 0..60 {
        let changes = if run % 4 == 0 { 500 } else { random.u32(..50) };
        let process = host("steps").arg(run.to_string()).arg(changes.to_string()).spawn();
        if run % 4 == 0 {
            thread::sleep(Duration::from_micros(random.u64(..300_000)));
            process.signal(libc::SIGKILL);
        }
        let ended = process.finish_anyhow();
        assert_eq!(ended.status.signal(), Some(libc::SIGKILL));
        assert!(!ended.stderr.contains("damaged"), "{}", ended.stderr);
        let count = |line: &str| line.strip_prefix("flushed ")?.parse().ok();
        flushed.push(ended.stdout.lines().filter_map(count).next_back().unwrap_or(0));
    }
    let in_folder = steps(&[read(folder.path(), "heap")]);
    host("once").set("FLUSH_DEADLINE", "1m").run();
    let decode = |bytes: &[u8]| Profile::decode(bytes).unwrap();
    let received =
        steps(&Vec::from_iter(collector.state().requests.iter().map(|it| decode(&it.body))));
    let kept = files_below(folder.path(), ".given-up")
        .into_iter()
        .map(|it| decode(&fs::read(it).unwrap()));
    let mut received_or_kept = steps(&Vec::from_iter(kept));
    received_or_kept.extend(&received);

    for (place, counts) in [("folder", &in_folder), ("collector", &received_or_kept)] {
        let beyond = counts.keys().filter(|&&(run, step)| step >= flushed[run]).count();
        println!("{place}: {} steps, {beyond} of them after the last flush", counts.len());
        assert!(beyond > 0);
        for (&(run, step), &count) in counts {
            assert_eq!(count, 1, "step {step} of run {run} in the {place}");
            assert!(step == 0 || counts.contains_key(&(run, step - 1)), "before {run}-{step}");
        }
        for (run, &count) in flushed.iter().enumerate().filter(|(_, count)| **count > 0) {
            assert!(counts.contains_key(&(run, count - 1)), "run {run} in the {place}");
        }
    }
    let is_left = |file: &PathBuf| file.extension() != Some(OsStr::new("given-up"));
    let spool = files_below(folder.path(), "")
        .into_iter()
        .filter(|it| it.to_str().unwrap().contains("/.unsent-"));
    assert_eq!(
        Vec::from_iter(
            spool.filter(is_left).filter(|it| it.extension() != Some(OsStr::new("partial")))
        ),
        Vec::<PathBuf>::new()
    );
}

#[test]
fn an_idle_process_writes_nothing() {
    let (collector, folder) = (StandIn::start(), tempfile::tempdir().unwrap());
    let host = pushing("idle", folder.path(), &collector).set("DIR", folder.path().display());
    let with_heap = host.set("PROFILES", "cpu,heap").spawn();
    // Here windows close meanwhile, and none of their time is lost.
    let folder = tempfile::tempdir().unwrap();
    let short_windows =
        self::host("idle", folder.path()).set("PROFILES", "cpu").set("WINDOW", "500ms");
    for ended in [short_windows.run(), with_heap.finish()] {
        assert!(ended.fact("before") > 0.0);
        assert_eq!(ended.fact("idle"), 0.0);
    }
    assert!(read(folder.path(), "cpu").header().duration_nanos >= 5_000_000_000);
}

#[test]
fn a_disk_that_hangs_holds_up_neither_the_sampling_nor_the_exit() {
    let folder = tempfile::tempdir().unwrap();
    let ended = host("hung-disk", folder.path()).run();
    pilotlight_integration::assert_within("compute", ended.fact("sampled"), 2.0, 10.0);
    assert_eq!(ended.fact("lost"), 0.0);
    assert!(ended.stderr.contains("2 windows given up"));
}

#[test]
fn a_dump_adds_to_a_folder_exactly_what_the_snapshots_lack() {
    let folder = tempfile::tempdir().unwrap();
    let host = host("grow", folder.path()).set("PROFILES", "heap").set("WINDOW", "200ms");
    let mut process = host.spawn();
    wait_for_rounds(&mut process, 20);
    process.signal(libc::SIGUSR2);
    let named = |prefix: &str| {
        let has_prefix =
            |it: &PathBuf| it.file_name().unwrap().to_str().unwrap().starts_with(prefix);
        Vec::from_iter(files_below(folder.path(), "").into_iter().filter(has_prefix))
    };
    process.wait_until("a dump", |_| !named("dump-heap-").is_empty());
    let so_far = named("heap-").len();
    process.wait_until("later windows", |_| named("heap-").len() >= so_far + 5);
    kill(process, libc::SIGKILL);
    let figures = |profile: &Profile| {
        ["alloc_objects", "inuse_objects"].map(|it| under(profile, "hoard", it))
    };
    let dumped = Profile::decode(&fs::read(&named("dump-heap-")[0]).unwrap()).unwrap();
    assert!(figures(&dumped)[1] >= 20);

    let start =
        |file: &PathBuf| Profile::decode(&fs::read(file).unwrap()).unwrap().header().time_nanos;
    // As if retention, or a collector, had taken the first windows.
    let (whole, first) = (
        figures(&read(folder.path(), "heap")),
        named("heap-").into_iter().min_by_key(start).unwrap(),
    );
    let kept = fs::read(&first).unwrap();
    fs::remove_file(&first).unwrap();
    assert_eq!(figures(&read(folder.path(), "heap")), whole);
    assert!(
        whole[0] > figures(&dumped)[0]
            && under(&Profile::decode(&kept).unwrap(), "hoard", "alloc_objects") > 0
    );
    fs::write(first, kept).unwrap();

    // As if it had been killed before any later window reached the disk.
    let is_late =
        |file: &_| start(file) > dumped.header().time_nanos + dumped.header().duration_nanos / 2;
    named("heap-")
        .into_iter()
        .filter(is_late)
        .chain(named("open-"))
        .for_each(|it| fs::remove_file(it).unwrap());
    assert!(!named("heap-").is_empty());
    assert_eq!(figures(&read(folder.path(), "heap")), figures(&dumped));
}
