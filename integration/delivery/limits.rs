//! Windows that are too much for a collector as they are.

use std::collections::BTreeSet;

use pilotlight::agent;
use pilotlight::export::Snapshot;
use pilotlight::profile::{Builder, Line, Mapping};

use crate::heap::heap_window;
use crate::stand_in::{RateLimit, StandIn, Window, cpu_by_window};
use crate::support::{collector, window};

const PERIOD: i64 = 10_000_000;
const FITTED_PROTOCOLS: [&str; 3] = ["pyroscope", "parca", "otlp"];

#[test]
fn a_hundred_thousand_stacks_are_folded_and_the_total_stays() {
    let hot = (vec!["hot".into(), "main".into()], "main".into(), 1_000_000 * PERIOD);
    let rare = (0..100_000).map(|n| {
        let names =
            [format!("shop::generated::leaf_{n}"), format!("route_{}", n % 500), "main".into()];
        (names.into(), "main".into(), (1000 + n) * PERIOD)
    });
    let snapshot = window(rare.chain([hot]));
    let total = snapshot.profile().unwrap().total(1);
    let push = |settings: &[_]| collector(settings).push(&snapshot);

    let server = StandIn::start();
    let unfitted = [("URL", &*server.url()), ("PUSH_SAMPLES", "999999"), ("PUSH_BYTES", "1GB")];
    assert!(push(&unfitted).unwrap_err().to_string().contains("burst"));

    for protocol in FITTED_PROTOCOLS {
        let server = StandIn::start();
        collector(&[("URL", &server.url()), ("PROTOCOL", protocol)]).push(&snapshot).unwrap();
        let windows = server.windows();
        assert!(cpu_by_window(&windows).into_values().eq([total]));
        let samples = &windows[0].samples;
        assert!((8_000..=16_000).contains(&samples.len()), "{} samples", samples.len());
        assert!(
            samples.iter().any(|it| it.functions[0] == "hot" && it.cpu_nanos == 1_000_000 * PERIOD)
        );
        assert!(samples.iter().any(|it| it.functions == ["[folded]", "route_7", "main"]));
    }
}

#[test]
fn ten_thousand_thread_names_make_a_hundred_series_over_all_windows() {
    for protocol in FITTED_PROTOCOLS {
        let server = StandIn::start();
        let mut collector = collector(&[("URL", &server.url()), ("PROTOCOL", protocol)]);
        for first in [0, 5000] {
            // Half differ by a number, and half by letters.
            let name = |n: i64| match n % 2 {
                0 => format!("pool-{n}"),
                _ => n.to_string().bytes().map(|digit| char::from(digit + 49)).collect(),
            };
            let sample =
                |n| (vec!["main".into()], name(n), PERIOD + i64::from(n == 4001) * 9 * PERIOD);
            collector.push(&window((first..first + 5000).map(sample))).unwrap();
        }
        let windows = server.windows();
        assert!(cpu_by_window(&windows).into_values().eq([5009 * PERIOD, 5000 * PERIOD]));
        let mut series = BTreeSet::new();
        for window in &windows {
            let labels = window.samples.iter().flat_map(|it| &it.labels).chain(&window.labels);
            series.extend(labels.filter(|(name, _)| name.starts_with("thread")).map(|it| &**it.1));
        }
        assert!(series.len() <= 100, "{} series", series.len());
        assert!(series.is_superset(&["eaab", "pool-*", "[other]"].into()), "{series:?}");
    }
}

/// A heap window of so many stacks, each through three images, with so many labels.
fn busy_heap(stacks: u64, labels: usize) -> Snapshot {
    let model = heap_window(1, 1).profile().unwrap();
    let mut builder = Builder::new(model.sample_types().to_vec());
    *builder.header_mut() = model.header().clone();
    let frames = Vec::from_iter((0..300).map(|n| {
        let mut mapping = Mapping::default();
        (mapping.memory_start, mapping.file_offset) = ((0x7f00 + n % 3) << 32, 1 << 20);
        mapping.memory_limit = mapping.memory_start + (1 << 24);
        mapping.build_id = builder.string(&format!("{:040}", n % 3));
        let mut function = pilotlight::profile::Function::default();
        function.name = builder.string(&format!("shop::step_{n}"));
        let (image, lines) = (builder.mapping(mapping), [Line::new(builder.function(function), 7)]);
        builder.location(Some(image), mapping.memory_start + n, &lines)
    }));
    let labels = Vec::from_iter((0..labels).map(|n| builder.text_label(&format!("own_{n}"), "x")));
    let mut random = fastrand::Rng::with_seed(1);
    for n in 1..=stacks as i64 {
        let stack = [(); 12].map(|()| frames[random.usize(..frames.len())]);
        builder.sample(&stack, &labels, &[2, 2000 * n, 1, 1000 * n]);
    }
    Snapshot::new(&builder.finish())
}

#[track_caller]
fn assert_stored_once(server: &StandIn, window: &Snapshot, types: &[usize]) {
    let profile = window.profile().unwrap();
    let totals = Vec::from_iter(server.windows().iter().map(Window::total));
    assert_eq!(totals, Vec::from_iter(types.iter().map(|&at| profile.total(at))));
}

#[test]
fn the_four_profiles_of_a_busy_heap_fit_one_burst_over_otlp() {
    let (server, window) = (StandIn::start(), busy_heap(15_000, 1));
    server.state().rate_limit = RateLimit::new(2 << 20, 0);
    collector(&[("URL", &server.url()), ("PROTOCOL", "otlp")]).push(&window).unwrap();
    assert_stored_once(&server, &window, &[0, 1, 2, 3]);
    let charged: usize = server.windows().iter().map(|it| it.charged_bytes).sum();
    println!("{charged} bytes were charged");
    assert!(charged > 800_000);
}

#[test]
fn a_429_in_the_middle_of_a_window_repeats_none_of_its_profiles() {
    let (server, window) = (StandIn::start(), busy_heap(100, 1));
    let mut collector = collector(&[("URL", &server.url()), ("PROTOCOL", "otlp")]);
    server.state().rate_limit = RateLimit::new(60_000, 0);
    assert!(collector.push(&window).unwrap_err().is_temporary());
    assert!((1..4).contains(&server.windows().len()));
    server.state().rate_limit = RateLimit::new(1 << 20, 0);
    collector.push(&window).unwrap();
    assert_stored_once(&server, &window, &[0, 1, 2, 3]);
}

#[test]
fn windows_shrink_until_a_small_burst_takes_them_and_grow_back() {
    for (protocol, types) in [("pyroscope", &[3][..]), ("otlp", &[0, 1, 2, 3])] {
        let (server, window) = (StandIn::start(), busy_heap(2500, 1));
        let mut collector = collector(&[("URL", &server.url()), ("PROTOCOL", protocol)]);
        let mut attempts = |burst| {
            server.state().windows.clear();
            server.state().rate_limit = RateLimit::new(burst, usize::MAX);
            let attempts = (1..10).find(|_| collector.push(&window).is_ok()).expect(protocol);
            assert_stored_once(&server, &window, types);
            attempts
        };
        let attempts_by_window = [(); 2].map(|()| attempts(40_000));
        println!("{protocol}: {attempts_by_window:?} attempts");
        assert!(attempts_by_window[0] > 2 && attempts_by_window[1] <= 2);
        let is_whole = |_| attempts(2 << 20) == 1 && server.windows()[0].samples.len() == 2500;
        assert!((0..8).any(is_whole), "{protocol}");
    }
}

#[test]
fn no_number_of_labels_and_attributes_passes_the_thirty_of_a_series() {
    let attributes = Vec::from_iter((0..30).map(|n| format!("k8s.a{n}={}", "x".repeat(n * 99))));
    for protocol in ["pyroscope", "otlp"] {
        let (server, mut profile) = (StandIn::start(), busy_heap(1, 30).profile().unwrap());
        let mut origin = profile.origin();
        for most in [1, 22] {
            origin.labels.extend((1..most).map(|n| (format!("label_{n}"), "x".into())));
            profile.set_origin(&origin);
            let builder = agent::builder().environment([
                ("PILOTLIGHT_URL", server.url()),
                ("PILOTLIGHT_PROTOCOL", protocol.into()),
                ("OTEL_RESOURCE_ATTRIBUTES", attributes.join(",") + ",service_name=other"),
            ]);
            builder.into_collector().unwrap().push(&Snapshot::new(&profile)).unwrap();
        }
        for window in server.windows() {
            assert!(
                window.labels.contains_key("process_id") && window.samples[0].labels.len() >= 2
            );
        }
    }
}
