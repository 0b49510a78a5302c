//! An await window, in the form that each collector wants.

use pilotlight::export::Snapshot;
use pilotlight::profile::{Builder, Kind, ValueType};

use crate::stand_in::{StandIn, Window};
use crate::support::{collector, small_window};

fn await_window() -> Snapshot {
    let (model, time) = (small_window().profile().unwrap(), ValueType::new("await", "nanoseconds"));
    let mut builder = Builder::new([ValueType::new("open_waits", "count"), time.clone()]);
    let header = builder.header_mut();
    *header = model.header().clone();
    (header.period_type, header.period) = (time, 1_000_000);
    let (stack, state) = ([builder.frame("checkout")], builder.text_label("state", "waiting"));
    let ages = [5, 60].map(|age| builder.id_label("wait_age", age));
    builder.sample(&stack, &[state], &[0, 900]);
    ages.into_iter().for_each(|age| builder.sample(&stack, &[state, age], &[2, 0]));
    let (mut profile, mut origin) = (builder.finish(), model.origin());
    origin.kind = Some(Kind::Await);
    profile.set_origin(&origin);
    Snapshot::new(&profile)
}

#[test]
fn every_collector_gets_the_time_and_none_a_series_for_each_age() {
    let time = ("await:nanoseconds:await:nanoseconds", 1, 900, 1);
    let open = ("open_waits:count:await:nanoseconds", 1, 4, 0);
    for (protocol, expected) in [
        ("pyroscope", &[time][..]),
        ("parca", &[time, open]),
        ("otlp", &[open, time]),
        ("post", &[(time.0, 3, 900, 1)]),
    ] {
        let stand_in = StandIn::start();
        let mut collector =
            collector(&[("PROTOCOL", protocol), ("URL", &stand_in.url_for(protocol))]);
        collector.push(&await_window()).unwrap();
        let windows = stand_in.windows();
        let shapes =
            windows.iter().map(|Window { profile_type, samples, duration_nanos, .. }| {
                let total = samples.iter().map(|sample| sample.cpu_nanos).sum::<i64>();
                (&**profile_type, samples.len(), total, duration_nanos / 1_000_000_000)
            });
        assert_eq!(Vec::from_iter(shapes), expected, "{protocol}");
    }
}
