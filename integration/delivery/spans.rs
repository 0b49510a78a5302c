//! Links to spans, from the OpenTelemetry SDK to a collector.

use std::collections::{HashMap, HashSet};

use pilotlight_integration::{Ended, Host, assert_within};

use crate::stand_in::{Sample, StandIn};

/// A span as the SDK exported it.
struct Span {
    name: String,
    /// The trace's id and its own, in hexadecimal.
    ids: (String, String),
    /// The values of `pyroscope.profile.id`.
    profile_ids: Vec<String>,
}

struct Traced {
    ended: Ended,
    spans: Vec<Span>,
    samples: Vec<Sample>,
}

impl Traced {
    fn run(scenario: &str, protocol: &str, settings: &[(&str, &str)]) -> Self {
        let collector = StandIn::start();
        let host = Host::new(env!("CARGO_BIN_EXE_host")).arg(scenario).set("URL", collector.url());
        let host = host.set("PROTOCOL", protocol).set("SYMBOLS", "names").set("WINDOW", "1h");
        let host = host.set("CPU_FREQUENCY", 999);
        let ended = settings.iter().fold(host, |host, (name, value)| host.set(name, value)).run();
        assert_eq!(ended.stderr, "");
        let span = |line: &str| {
            let mut words = line.strip_prefix("span ")?.split(' ').map(str::to_owned);
            let (name, ids) = (words.next()?, (words.next()?, words.next()?));
            Some(Span { name, ids, profile_ids: words.collect() })
        };
        let spans = ended.stdout.lines().filter_map(span).collect();
        let samples = collector.windows().into_iter().flat_map(|window| window.samples).collect();
        Self { ended, spans, samples }
    }

    /// The samples in the host's function `for_NAME`. There must be some.
    fn work_for(&self, name: &str) -> Vec<&Sample> {
        let function = format!("::for_{name}");
        let is_in = |sample: &&Sample| sample.functions.iter().any(|it| it.ends_with(&function));
        let samples: Vec<_> = self.samples.iter().filter(is_in).collect();
        assert!(!samples.is_empty(), "no samples in {function}");
        samples
    }
}

fn seconds<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> f64 {
    samples.into_iter().map(|sample| sample.cpu_nanos as f64 / 1e9).sum()
}

fn each_requests_time_arrives_under_its_own_ids(protocol: &str) {
    let traced = Traced::run("traced_requests", protocol, &[]);
    assert!(traced.ended.fact("moves") > 0.0);
    for name in ["fresh", "continued", "by_hand", "unsampled", "nobody"] {
        let ids = traced.spans.iter().find(|span| span.name == name).map(|span| &span.ids);
        assert_eq!(ids.is_none(), ["unsampled", "nobody"].contains(&name), "{name}");
        for sample in traced.work_for(name) {
            assert_eq!(sample.link.as_ref(), ids, "{name}");
            let tenant = sample.labels.get("tenant").map(String::as_str);
            assert_eq!(tenant, (name == "fresh").then_some("acme"), "{name}");
        }
        if ids.is_some() {
            let linked = traced.samples.iter().filter(|sample| sample.link.as_ref() == ids);
            // Each turn of 25 ms is known to a tick of the kernel's.
            assert_within(name, seconds(linked), traced.ended.fact(name), 20.0);
        }
    }
    for Span { name, ids: (_, id), profile_ids } in &traced.spans {
        let is_outermost = !["task", "child", "pooled"].contains(&name.as_str());
        assert_eq!(*profile_ids, Vec::from_iter(is_outermost.then(|| id.clone())), "{name}");
    }
}

#[test]
fn pyroscope_gets_each_requests_time_under_its_own_ids() {
    each_requests_time_arrives_under_its_own_ids("pyroscope");
}

#[test]
fn otlp_gets_each_requests_time_under_its_own_link() {
    each_requests_time_arrives_under_its_own_ids("otlp");
}

#[test]
fn thousands_of_traces_use_up_neither_label_sets_nor_series() {
    for protocol in ["pyroscope", "otlp"] {
        let traced = Traced::run("many_traces", protocol, &[("PUSH_SERIES", "20")]);
        // They end in the order in which they began.
        let numbers: HashMap<_, _> = traced.spans.iter().map(|span| &span.ids).zip(0..).collect();
        assert_eq!(numbers.len(), 20_000);
        let mut seen = HashSet::new();
        for sample in traced.work_for("one_of_many") {
            let number: usize = numbers[sample.link.as_ref().expect("a link")];
            assert_eq!(sample.labels["tenant"], ["acme", "initech"][number % 2]);
            seen.insert(number);
        }
        assert!(seen.len() > 20, "only {} spans were sampled", seen.len());
        for sample in traced.work_for("nobody") {
            assert_eq!((&*sample.labels["tenant"], &sample.link), ("newcomer", &None));
        }
    }
}

#[test]
fn a_window_with_too_many_spans_loses_links_and_not_stacks() {
    let traced = Traced::run("many_traces", "pyroscope", &[("PUSH_SAMPLES", "40")]);
    assert!(traced.samples.len() <= 40);
    let work = traced.work_for("one_of_many");
    assert!(work.iter().all(|sample| sample.labels.contains_key("tenant")));
    let in_the_folder = traced.ended.recorded().only(|stack| stack.has("for_one_of_many"));
    assert!(in_the_folder.stacks.len() > 40);
    assert_within("time with its stack", seconds(work), in_the_folder.total(), 10.0);
}
