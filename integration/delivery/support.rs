//! Running the delivery host, and reading what it says that it recorded.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use pilotlight::agent;
use pilotlight::export::{Collector, Snapshot};
use pilotlight::profile::{self, Kind, Origin, ValueType};
use pilotlight_integration::{Host, Process};

use crate::stand_in::{StandIn, Window, cpu_by_window};

pub const PROTOCOLS: [&str; 4] = ["pyroscope", "parca", "otlp", "post"];

/// The service `shop`, with short windows.
pub fn host(scenario: &str) -> Host {
    let host = Host::new(env!("CARGO_BIN_EXE_delivery-host")).arg(scenario);
    let host = host.set("SERVICE", "shop");
    host.set("WINDOW", "100ms")
}

pub fn pushing(scenario: &str, collector: &StandIn) -> Host {
    host(scenario).set("URL", collector.url())
}

/// Makes each snapshot about 20 KB even when compressed, so that sizes and leaks show.
pub fn with_large_windows(host: Host) -> Host {
    let mut random = fastrand::Rng::with_seed(1);
    let label =
        |n| format!("l{n}={}", (0..2000).map(|_| random.alphanumeric()).collect::<String>());
    host.set("LABELS", (0..13).map(label).collect::<Vec<_>>().join(","))
}

/// A path under which not even root can create anything, until the file is removed.
pub fn blocked_folder(scratch: &Path) -> PathBuf {
    fs::write(scratch.join("profiles"), "").unwrap();
    scratch.join("profiles")
}

/// `[start, CPU time, heap in use]` of each window in the host's output.
pub fn ledger(stdout: &str) -> Vec<[i64; 3]> {
    let numbers = |line: &str| {
        let numbers = line.strip_prefix("window ")?.strip_suffix('\n')?.split(' ');
        numbers.map(|number| number.parse().unwrap()).collect::<Vec<_>>().try_into().ok()
    };
    stdout.split_inclusive('\n').filter_map(numbers).collect()
}

/// The CPU time of each window that has any, by its start. There must be some.
pub fn recorded(stdout: &str) -> BTreeMap<i64, i64> {
    let windows = ledger(stdout).into_iter().map(|[start, cpu, _]| (start, cpu));
    let windows: BTreeMap<_, _> = windows.filter(|&(_, cpu)| cpu > 0).collect();
    assert!(!windows.is_empty(), "nothing was recorded");
    windows
}

/// OTLP has CPU time in whole samples, so there each window is right to one period.
#[track_caller]
pub fn assert_received(protocol: &str, windows: &[Window], recorded: &BTreeMap<i64, i64>) {
    let mut received = cpu_by_window(windows);
    if protocol == "otlp" {
        for (&start, &nanos) in recorded {
            let got = received.entry(start).or_default();
            if (*got - nanos).abs() < 1_000_000_000 / 99 {
                *got = nanos;
            }
        }
    }
    assert_eq!(&received, recorded, "{protocol}");
}

#[track_caller]
pub fn wait_for_more_windows(process: &mut Process, count: usize) {
    let so_far = |process: &Process| ledger(&process.output("stdout")).len();
    let goal = so_far(process) + count;
    process.wait_until("more windows", |process| so_far(process) >= goal);
}

/// What the host printed after `word`.
#[track_caller]
pub fn told(process: &mut Process, word: &str) -> String {
    let find = |process: &Process| {
        let stdout = process.output("stdout");
        let mut lines = stdout.split_inclusive('\n');
        lines.find_map(|line| Some(line.strip_prefix(word)?.strip_suffix('\n')?.trim().to_owned()))
    };
    process.wait_until(word, |process| find(process).is_some());
    find(process).unwrap()
}

/// Every file below `folder` whose name ends so.
pub fn files_below(folder: &Path, ending: &str) -> Vec<PathBuf> {
    let below = |path: PathBuf| match path.is_dir() {
        true => files_below(&path, ending),
        false => Vec::from_iter(path.to_str().unwrap().ends_with(ending).then_some(path)),
    };
    fs::read_dir(folder).into_iter().flatten().flatten().flat_map(|it| below(it.path())).collect()
}

/// A collector with just these settings.
pub fn collector(settings: &[(&str, &str)]) -> Collector {
    let variables = settings.iter().map(|(name, value)| (format!("PILOTLIGHT_{name}"), value));
    agent::builder().environment(variables).into_collector().unwrap()
}

/// A recent window of `shop`. A sample is its functions from the leaf, its thread and its time.
pub fn window(samples: impl IntoIterator<Item = (Vec<String>, String, i64)>) -> Snapshot {
    let cpu = ValueType::new("cpu", "nanoseconds");
    let mut builder = profile::Builder::new([ValueType::new("samples", "count"), cpu.clone()]);
    let header = builder.header_mut();
    header.time_nanos = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as i64;
    (header.duration_nanos, header.period_type, header.period) = (1_000_000_000, cpu, 10_000_000);
    for (functions, thread, nanos) in samples {
        let stack: Vec<_> = functions.iter().map(|name| builder.frame(name)).collect();
        let labels = [builder.text_label("thread_name", &thread)];
        builder.sample(&stack, &labels, &[1, nanos]);
    }
    let (mut profile, mut origin) = (builder.finish(), Origin::default());
    (origin.service, origin.kind) = (Some("shop".into()), Some(Kind::Cpu));
    origin.labels.insert("zone".into(), "west".into());
    profile.set_origin(&origin);
    Snapshot::new(&profile)
}

pub fn small_window() -> Snapshot {
    window([(vec!["parse".into(), "main".into()], "main".into(), 10_000_000)])
}
