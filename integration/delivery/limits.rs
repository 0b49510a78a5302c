//! Windows that are too much for a collector as they are.

use std::collections::BTreeSet;

use crate::stand_in::{StandIn, cpu_by_window};
use crate::support::{collector, window};

const FITTED_PROTOCOLS: [&str; 3] = ["pyroscope", "parca", "otlp"];

#[test]
fn a_hundred_thousand_stacks_are_folded_and_the_total_stays() {
    let hot = (vec!["hot".into(), "main".into()], "main".into(), 1_000_000_000);
    let rare = (0..100_000).map(|n| {
        let names =
            [format!("shop::generated::leaf_{n}"), format!("route_{}", n % 500), "main".into()];
        (names.into(), "main".into(), 1000 + n)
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
        assert!(samples.iter().any(|it| it.functions[0] == "hot" && it.cpu_nanos == 1_000_000_000));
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
            let sample = |n| (vec!["main".into()], name(n), 1 + i64::from(n == 4001) * 9);
            collector.push(&window((first..first + 5000).map(sample))).unwrap();
        }
        let windows = server.windows();
        assert!(cpu_by_window(&windows).into_values().eq([5009, 5000]));
        let mut series = BTreeSet::new();
        for window in &windows {
            let labels = window.samples.iter().flat_map(|it| &it.labels).chain(&window.labels);
            series.extend(labels.filter(|(name, _)| name.starts_with("thread")).map(|it| &**it.1));
        }
        assert!(series.len() <= 100, "{} series", series.len());
        assert!(series.is_superset(&["eaab", "pool-*", "[other]"].into()), "{series:?}");
    }
}
