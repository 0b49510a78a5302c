//! What must hold whichever allocator is wrapped.

use pilotlight::profile::{Label, Marker};
use pilotlight_integration::{Ended, Host, assert_within};

use crate::support::{LARGE, blocks, functions, host, samples_at, tolerance, values_at};

fn run_on(allocator: &str, mut host: Host) -> Ended {
    if allocator != "system" {
        host.command.env("LD_PRELOAD", format!("lib{allocator}.so.2"));
    }
    let ended = host.run();
    assert!(ended.stdout.contains(&format!("allocator {allocator}\n")));
    ended
}

fn estimates_lie_within_their_error_and_freed_memory_is_gone(allocator: &str) {
    const INTERVAL: f64 = 32_768.0;
    let ended = run_on(allocator, host("mixed_sizes").set("HEAP_INTERVAL", INTERVAL));
    let [holding, freed, _] = &ended.profiles("heap-")[..] else { panic!("not three windows") };
    let dump = &ended.profiles("dump-heap-")[0];
    assert_eq!(holding.header().period, INTERVAL as i64);
    for site in ["tiny", "small", "medium", "large", "huge"] {
        let [size, count] = ["size", "count"].map(|fact| ended.fact(&format!("{site} {fact}")));
        let values = values_at(holding, site);
        for (what, values, count) in
            [("allocated", &values[..2], count), ("in use", &values[2..], count / 4.0)]
        {
            let percent = tolerance(size, count, INTERVAL);
            assert_within(&format!("{site} bytes {what}"), values[1] as f64, count * size, percent);
            // Counts are rounded at random, which for blocks near the interval adds half as much again.
            assert_within(
                &format!("{site} objects {what}"),
                values[0] as f64,
                count,
                percent * 1.5,
            );
        }
        assert_eq!(values_at(dump, site), values, "a dump counts what is in use once");
        assert_eq!(values_at(freed, site), [0; 4]);
    }
}

fn every_kind_of_block_is_counted_exactly_at_its_caller(allocator: &str) {
    let ended = run_on(allocator, host("odd_blocks"));
    let profile = &ended.profiles("heap-")[0];
    for (site, expected) in [
        ("before_main_starts_it", blocks(2, 1, LARGE)),
        ("before_the_tables", blocks(1, 1, LARGE)),
        ("passing", blocks(1, 0, LARGE)),
        ("grown", blocks(1, 0, 3 * LARGE)),
        ("shrunk", blocks(1, 1, 2 * LARGE)),
        ("refused_to_grow", blocks(2, 1, LARGE)),
        ("zeroed", blocks(1, 1, LARGE)),
        ("over_aligned", blocks(2, 1, LARGE)),
        ("handed_over", blocks(1, 0, LARGE)),
        ("in_teardown", blocks(2, 1, LARGE)),
        ("labelled", blocks(1, 1, LARGE)),
    ] {
        assert_eq!(values_at(profile, site), expected, "{site}");
        for sample in samples_at(profile, site) {
            let root = profile.marker(*sample.stack.last().unwrap());
            assert_eq!(root, None::<Marker>, "{:?}", functions(profile, &sample));
        }
    }
    assert!(profile.total(1) < 20 * LARGE, "a failed allocation was counted");
    let labels = samples_at(profile, "labelled")[0].labels;
    let label = |key| profile.label_text(profile.label(labels, key).unwrap());
    assert_eq!([label("route"), label(Label::THREAD_NAME)], ["/cart", "heap-host"]);
    let deep = functions(profile, &samples_at(profile, "kept")[0]);
    assert_eq!(deep.iter().filter(|&&name| name == "recurse").count(), 40);
}

fn no_free_is_lost_in_a_storm(allocator: &str) {
    let host = host("storm").set("HEAP_INTERVAL", "1KiB").set("CPU_FREQUENCY", 1000);
    let ended = run_on(allocator, host);
    let profile = &ended.profiles("heap-")[0];
    let [seen, lost] = ["churned", "[lost]"].map(|site| values_at(profile, site));
    assert_within("bytes seen or lost", (seen[1] + lost[1]) as f64, ended.fact("bytes"), 1.0);
    assert_eq!(seen[2..], [0, 0]);
    assert!(lost[3] < 32 << 10, "more than the threads' leavings is in use: {lost:?}");
    assert!(seen[1] > 0 && ended.recorded().under("churned") > 0.0);
}

fn a_child_can_allocate_and_be_profiled(allocator: &str) {
    let ended = run_on(allocator, host("fork"));
    let profiles = ended.profiles("heap-");
    let of = |service| profiles.iter().find(|each| each.origin().service.unwrap() == service);
    let (parent, child) = (of("heap-host").unwrap(), of("child").unwrap());
    assert_eq!(values_at(parent, "in_parent"), blocks(2, 2, LARGE));
    assert_eq!(values_at(parent, "passing"), [0; 4]);
    assert_eq!(values_at(child, "in_child"), blocks(1, 1, LARGE));
    assert_eq!(values_at(child, "in_parent"), [0; 4]);
    assert_eq!(values_at(child, "[unsampled]")[3] / LARGE, 1, "one inherited block is left");
}

macro_rules! on_each_allocator {
    ($($check:ident),*) => {$(
        mod $check {
            #[test]
            fn system() {
                super::$check("system");
            }

            #[test]
            #[ignore = "needs jemalloc: run .ci/tools/heap"]
            fn jemalloc() {
                super::$check("jemalloc");
            }

            #[test]
            #[ignore = "needs mimalloc: run .ci/tools/heap"]
            fn mimalloc() {
                super::$check("mimalloc");
            }
        }
    )*};
}

on_each_allocator!(
    estimates_lie_within_their_error_and_freed_memory_is_gone,
    every_kind_of_block_is_counted_exactly_at_its_caller,
    no_free_is_lost_in_a_storm,
    a_child_can_allocate_and_be_profiled
);
