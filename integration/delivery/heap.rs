//! A heap window, in the form that each collector wants.

use pilotlight::export::Snapshot;
use pilotlight::profile::{Builder, Kind, ValueType};

use crate::command_line::pilotlight;
use crate::stand_in::{StandIn, Window, grafana};
use crate::support::{collector, small_window};

/// A window of a process with pid 1, which holds so many bytes.
pub fn heap_window(process: u64, in_use: i64) -> Snapshot {
    let model = small_window().profile().unwrap();
    let types = ["alloc", "inuse"].map(|when| {
        [("objects", "count"), ("space", "bytes")]
            .map(|(what, unit)| ValueType::new(format!("{when}_{what}"), unit))
    });
    let mut builder = Builder::new(types.concat());
    let header = builder.header_mut();
    *header = model.header().clone();
    (header.period_type, header.period) = (ValueType::new("space", "bytes"), 512 << 10);
    for (function, thread, values) in [
        ("passing", "main", [9, 900, 0, 0]),
        ("kept", "main", [1, 100, 1, in_use / 2]),
        ("kept", "worker", [0, 0, 1, in_use / 2]),
    ] {
        let (stack, labels) =
            ([builder.frame(function)], [builder.text_label("thread_name", thread)]);
        builder.sample(&stack, &labels, &values);
    }
    let (mut profile, mut origin) = (builder.finish(), model.origin());
    (origin.kind, origin.pid, origin.process) = (Some(Kind::Heap), Some(1), Some(process));
    profile.set_origin(&origin);
    Snapshot::new(&profile)
}

fn push_by(protocol: &str) -> Vec<Window> {
    let stand_in = StandIn::start();
    let mut collector = collector(&[("PROTOCOL", protocol), ("URL", &stand_in.url_for(protocol))]);
    collector.push(&heap_window(0xab, 200)).unwrap();
    stand_in.windows()
}

/// The last type of each profile, its total, and its duration in seconds.
fn shapes(windows: &[Window]) -> Vec<(&str, i64, i64)> {
    let total = |window: &Window| window.samples.iter().map(|sample| sample.cpu_nanos).sum();
    let shapes =
        windows.iter().map(|it| (&*it.profile_type, total(it), it.duration_nanos / 1_000_000_000));
    shapes.collect()
}

const ALLOCATED: &str = "alloc_space:bytes:space:bytes";
const IN_USE: &str = "inuse_space:bytes:space:bytes";

#[test]
fn pyroscope_gets_one_profile_and_is_told_not_to_subtract() {
    let windows = push_by("pyroscope");
    assert_eq!(shapes(&windows), [(IN_USE, 200, 1)]);
    assert_eq!(["__name__", "__delta__"].map(|name| &windows[0].labels[name]), ["memory", "false"]);
}

#[test]
fn parca_gets_memory_in_use_as_one_series_without_a_duration() {
    let windows = push_by("parca");
    assert_eq!(shapes(&windows), [(ALLOCATED, 1000, 1), (IN_USE, 200, 0)]);
    assert_eq!(windows[1].start_nanos - windows[0].start_nanos, 1_000_000_000);
    assert!(windows.iter().all(|window| window.labels["__name__"] == "memory"));
    // It sums only the series that have a duration.
    assert_eq!([0, 1].map(|at| windows[at].labels.contains_key("thread_name")), [true, false]);
}

#[test]
fn otlp_gets_a_profile_for_each_type_and_grafana_draws_no_level_as_a_rate() {
    let windows = push_by("otlp");
    assert_eq!(
        Vec::from_iter(windows.iter().map(grafana::is_drawn_as_a_rate)),
        [false, true, false, false]
    );
    assert!(windows.iter().all(|window| window.name == "memory"));
    let expected = [
        ("alloc_objects:count:memory:bytes", 10, 1),
        ("alloc_space:bytes:memory:bytes", 1000, 1),
        ("inuse_objects:count:memory:bytes", 2, 0),
        ("inuse_space:By:memory:bytes", 200, 0),
    ];
    assert_eq!(shapes(&windows), expected);
}

#[test]
fn push_sends_no_allocations_since_the_start_and_no_change_as_a_level() {
    let folder = tempfile::tempdir().unwrap();
    // As Go writes `/debug/pprof/heap`, without and with `?seconds=1`.
    for (seconds, in_use, expected, told) in [
        (0, 200, (IN_USE, 200, 0), "only its memory in use"),
        (1, -200, (ALLOCATED, 1000, 1), "only its allocations"),
    ] {
        let (server, file) = (StandIn::start(), folder.path().join("heap.pb.gz"));
        let mut profile = heap_window(1, in_use).profile().unwrap();
        profile.header_mut().comments.clear();
        profile.header_mut().duration_nanos = seconds * 1_000_000_000;
        std::fs::write(&file, profile.encode_gzip()).unwrap();
        let push = pilotlight(&["push", "--protocol", "parca", "--service", "go", "--url"]);
        let ended = push.arg(server.url()).arg(&file).run();
        assert_eq!(shapes(&server.windows()), [expected]);
        assert!(ended.stderr.contains(told), "{}", ended.stderr);
    }
}

#[test]
fn a_plain_post_gets_the_file() {
    assert_eq!(shapes(&push_by("post")), [(IN_USE, 200, 1)]);
}

#[test]
fn each_process_has_series_of_its_own() {
    for protocol in ["pyroscope", "parca", "otlp"] {
        let windows = push_by(protocol);
        assert!(
            windows.iter().all(|it| it.labels["process_id"] == "00000000000000ab"),
            "{protocol}"
        );
    }
}

#[test]
fn containers_with_the_same_pid_and_host_name_are_two_processes() {
    let folder = tempfile::tempdir().unwrap();
    for (process, mib) in [(1, 300), (2, 100)] {
        let file = folder.path().join(format!("heap-20260102T030405Z-1-{process}.pb.gz"));
        std::fs::write(file, heap_window(process, mib << 20).bytes()).unwrap();
    }
    let report = pilotlight(&["report", "--sort", "process"]).arg(folder.path()).run().stdout;
    for text in ["2 files of 2 processes", "400MiB", "300MiB", "100MiB", "1#2"] {
        assert!(report.contains(text), "{text}");
    }
}
