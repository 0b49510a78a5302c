//! A folder as version 0.1.0 left it, which every later version must read and deliver.
//!
//! Never record `shop/` again: when a format gains something, add a folder beside it. Its program
//! slept, allocated 32 and 64 MiB in `stock` and freed the first, ran `price` under a label, dumped,
//! and stopped while its collector was down. The totals here are those that Go's pprof reads.

mod killed;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use pilotlight::profile::{Kind, Label, Marker, Profile, Sample};

use crate::command_line::pilotlight;
use crate::stand_in::{StandIn, cpu_by_window};
use crate::support::{files_below, host};

const CPU: &str = "cpu-20261225T162036Z-385-3.pb.gz";
const WALL: &str = "wall-20261225T162036Z-385-4.pb.gz";
const HEAP: &str = "heap-20261225T162036Z-385-5.pb.gz";
const DUMP: &str = "dump-cpu-20261225T162037Z-385-0.pb.gz";
const START: i64 = 1_798_215_636_178_277_205;
const WINDOW: i64 = 1_323_851_450;
const CPU_NANOS: i64 = 609_139_332;

fn stored() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("delivery/stored/shop")
}

fn open(name: &str) -> Profile {
    Profile::decode(&fs::read(stored().join(name)).unwrap()).unwrap()
}

/// Copies a stored folder into `root`, as if it had been written `age` ago.
fn restore(stored: &Path, root: &Path, age: Duration) -> PathBuf {
    let folder = root.join(stored.file_name().unwrap());
    let backdate = |path: &Path| File::open(path).unwrap().set_modified(SystemTime::now() - age);
    for file in files_below(stored, "") {
        let copy = folder.join(file.strip_prefix(stored).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::write(&copy, fs::read(file).unwrap()).unwrap();
        backdate(&copy).unwrap();
    }
    backdate(&folder).unwrap();
    folder
}

/// The labels, and the program's own frames from the root with `+` before an inlined one.
fn describe(profile: &Profile, sample: Sample<'_>) -> String {
    let label = |label: &Label| {
        format!("{}={}", profile.string(label.key), profile.label_text(label.value))
    };
    let mut words: Vec<_> = sample.labels.iter().map(label).collect();
    words.sort();
    for &location in sample.stack.iter().rev() {
        for (depth, line) in profile.location(location).lines.iter().rev().enumerate() {
            if profile.string(profile.function(line.function).filename) == "/build/shop/shop.rs" {
                let inlined = if depth > 0 { "+" } else { "" };
                words.push(format!(
                    "{inlined}{}:{}",
                    profile.function_name(line.function),
                    line.line
                ));
            }
        }
    }
    words.join(" ")
}

fn sum(profile: &Profile, index: usize, is_wanted: impl Fn(Sample<'_>) -> bool) -> i64 {
    profile.samples().filter(|&sample| is_wanted(sample)).map(|sample| sample.values[index]).sum()
}

#[test]
fn every_file_keeps_its_origin_time_images_and_totals() {
    let heap = "alloc_objects/count=411 alloc_space/bytes=114627000 \
                inuse_objects/count=3 inuse_space/bytes=68861752";
    let (cpu_period, cpu) =
        ("10101010 cpu/nanoseconds", "samples/count=60 cpu/nanoseconds=609139332");
    let dumped = "samples/count=56 cpu/nanoseconds=565899856";
    for (name, kind, duration, period, sizes, totals) in [
        (CPU, Kind::Cpu, WINDOW, cpu_period, (26, 75), cpu),
        (
            WALL,
            Kind::Wall,
            WINDOW,
            "52631578 wall/nanoseconds",
            (27, 82),
            "wall/nanoseconds=5291629391",
        ),
        (HEAP, Kind::Heap, WINDOW, "524288 space/bytes", (6, 30), heap),
        (DUMP, Kind::Cpu, 1_257_764_640, cpu_period, (22, 44), dumped),
    ] {
        let profile = open(name);
        let (origin, header) = (profile.origin(), profile.header());
        assert_eq!(
            (origin.service.as_deref(), origin.kind, origin.pid),
            (Some("shop"), Some(kind), Some(385))
        );
        assert_eq!(origin.dump.as_deref(), (name == DUMP).then_some("call"));
        let labels =
            Vec::from_iter(origin.labels.iter().map(|(key, value)| format!("{key}={value}")));
        assert_eq!(labels, ["host=web", "instance=web-1", "version=1.2"]);
        assert_eq!(header.time_range(), Some(START..START + duration));
        assert_eq!(format!("{} {}", header.period, header.period_type), period);
        assert_eq!((profile.samples().len(), profile.locations().len()), sizes);
        let types = profile.sample_types().iter().enumerate();
        let found =
            Vec::from_iter(types.map(|(index, it)| format!("{it}={}", profile.total(index))));
        assert_eq!(found.join(" "), totals);
        let (_, program) = profile.mappings().next().unwrap();
        assert_eq!(
            [program.filename, program.build_id].map(|id| profile.string(id)),
            ["/srv/shop/shop", "764f03352e09e859af885b269f8ac4aa93d24295"]
        );
    }
}

#[test]
fn samples_keep_their_labels_lines_inlined_frames_and_markers() {
    let under = |profile: &Profile, index, start: &str| {
        sum(profile, index, |sample| describe(profile, sample).starts_with(start))
    };
    const MAIN: &str = "thread_name=shop tid=385 shop::main";
    for (profile, unsampled) in [(open(CPU), 13_179_742), (open(DUMP), 10_344_306)] {
        let price = format!("route=/cart {MAIN}:33 shop::price");
        assert_eq!(under(&profile, 1, &price), 474_747_470);
        assert_eq!(under(&profile, 1, &format!("{price}:17 +shop::add_tax:10")), 202_020_200);
        let marked = |marker| {
            sum(&profile, 1, |sample| profile.marker(*sample.stack.last().unwrap()) == Some(marker))
        };
        assert_eq!([Marker::UnwindFailed, Marker::Unsampled].map(marked), [70_707_070, unsampled]);
    }
    let running = format!("route=/cart state=running {MAIN}:33 shop::price");
    assert_eq!(under(&open(WALL), 0, &running), 803_865_489);
    let heap = open(HEAP);
    let block = |line| {
        [0, 1, 2, 3].map(|index| under(&heap, index, &format!("{MAIN}:32 shop::stock:{line}")))
    };
    assert_eq!([block(25), block(26)], [[1, 32 << 20, 0, 0], [1, 64 << 20, 1, 64 << 20]]);
}

#[test]
fn the_command_line_picks_the_files_by_kind_and_time_and_counts_none_twice() {
    let total = |options: &[&str]| {
        let ended = pilotlight(&["folded", "--service", "shop"]).arg(stored());
        let ended = options.iter().fold(ended, |command, option| command.arg(option)).run();
        assert_eq!(ended.stderr, "");
        let value = |line: &str| line.rsplit(' ').next().unwrap().parse::<i64>().unwrap();
        ended.stdout.lines().map(value).sum::<i64>()
    };
    assert_eq!(
        total(&["--since", "2026-12-25T16:20:37Z", "--until", "2026-12-25T16:21:00Z"]),
        CPU_NANOS
    );
    assert_eq!(total(&["--kind", "wall"]), 5_291_629_391);
    assert_eq!(total(&["--sample-index", "inuse_space"]), 68_861_752);
}

/// The spool is named after the collector, so the stand-in, whose port varies, plays its proxy.
#[test]
fn the_next_start_delivers_the_unsent_window() {
    let collector = StandIn::start();
    let host = host("plain").set("URL", "http://collector.invalid/upload").set("PROTOCOL", "post");
    let host = host.set("TENANT", "team-a").set("USERNAME", "shop").set("PROXY", collector.url());
    let folder = restore(&stored(), &host.scratch().join("profiles"), Duration::ZERO);
    assert_eq!(files_below(&folder, ".unsent").len(), 1);
    let _ended = host.run();
    assert_eq!(cpu_by_window(&collector.windows())[&START], CPU_NANOS);
    let sent = Profile::decode(&collector.state().requests[0].body).unwrap();
    assert_eq!(sent.encode(), open(CPU).encode());
    assert_eq!(files_below(&folder, ".unsent").len(), 0);
}

#[test]
fn another_service_clears_the_folder_out_after_its_seven_days() {
    for (days, is_kept) in [(6, true), (8, false)] {
        let host = host("plain").set("SERVICE", "till");
        let folder = restore(
            &stored(),
            &host.scratch().join("profiles"),
            Duration::from_secs(days * 86_400),
        );
        let ended = host.run();
        assert_eq!(files_below(&folder, "").len(), if is_kept { 6 } else { 0 });
        assert_eq!(ended.stderr.contains("profiles/shop: 1"), !is_kept);
    }
}
