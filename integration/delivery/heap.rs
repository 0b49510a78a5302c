//! A heap window, in the form that each collector wants.

use pilotlight::export::Snapshot;
use pilotlight::profile::{Builder, Kind, ValueType};

use crate::stand_in::{StandIn, Window};
use crate::support::{collector, small_window};

fn push_by(protocol: &str) -> Vec<Window> {
    let model = small_window().profile().unwrap();
    let types = ["alloc", "inuse"].map(|when| {
        [("objects", "count"), ("space", "bytes")]
            .map(|(what, unit)| ValueType::new(format!("{when}_{what}"), unit))
    });
    let mut builder = Builder::new(types.concat());
    let header = builder.header_mut();
    *header = model.header().clone();
    (header.period_type, header.period) = (ValueType::new("space", "bytes"), 512 << 10);
    for (function, values) in [("passing", [9, 900, 0, 0]), ("kept", [1, 100, 2, 200])] {
        let stack = [builder.frame(function)];
        builder.sample(&stack, &[], &values);
    }
    let (mut profile, mut origin) = (builder.finish(), model.origin());
    origin.kind = Some(Kind::Heap);
    profile.set_origin(&origin);

    let stand_in = StandIn::start();
    let mut collector = collector(&[("PROTOCOL", protocol), ("URL", &stand_in.url_for(protocol))]);
    collector.push(&Snapshot::new(&profile)).unwrap();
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
fn parca_gets_memory_in_use_apart_and_without_a_duration() {
    let windows = push_by("parca");
    assert_eq!(shapes(&windows), [(ALLOCATED, 1000, 1), (IN_USE, 200, 0)]);
    assert_eq!(windows[1].start_nanos - windows[0].start_nanos, 1_000_000_000);
    assert!(windows.iter().all(|window| window.labels["__name__"] == "memory"));
}

#[test]
fn otlp_gets_a_profile_for_each_type() {
    let (objects, objects_in_use) =
        ("alloc_objects:count:space:bytes", "inuse_objects:count:space:bytes");
    assert_eq!(
        shapes(&push_by("otlp")),
        [(objects, 10, 1), (ALLOCATED, 1000, 1), (objects_in_use, 2, 0), (IN_USE, 200, 0)]
    );
}

#[test]
fn a_plain_post_gets_the_file() {
    assert_eq!(shapes(&push_by("post")), [(IN_USE, 200, 1)]);
}
