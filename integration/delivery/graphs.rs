//! What Grafana draws of a process whose windows grow large and close early, pushed and scraped.

use std::thread;

use pilotlight::profile::Profile;
use pilotlight_integration::{Host, Process};

use crate::pull::get;
use crate::stand_in::{Alloy, StandIn, Window, grafana};
use crate::support::told;

/// A fifth of the default window, and of Grafana's step.
const STEP_NANOS: i64 = 3_000_000_000;
const STEPS: i64 = 2;
const HELD_BYTES: i64 = 256 << 20;
const MOST_SAMPLES: usize = 2000;

fn start(protocol: &str, collector: &StandIn) -> Process {
    let host = Host::new(env!("CARGO_BIN_EXE_allocating-host")).set("URL", collector.url());
    let host = host.set("PROTOCOL", protocol).set("WINDOW", format!("{STEP_NANOS}ns"));
    host.set("LISTEN", 0).set("PUSH_SAMPLES", MOST_SAMPLES).set("FLUSH_DEADLINE", "1m").spawn()
}

fn of_type(collector: &StandIn, prefix: &str) -> Vec<Window> {
    let mut windows = collector.windows();
    windows.retain(|window| window.profile_type.starts_with(prefix));
    windows
}

#[test]
fn every_step_has_one_windows_worth_and_alloys_differences_add_up() {
    thread::scope(|scope| {
        scope.spawn(|| assert_steady("otlp", |_| {}));
        assert_steady("pyroscope", assert_differences_add_up);
    });
}

fn assert_steady(protocol: &str, meanwhile: fn(&mut Process)) {
    let collector = StandIn::start();
    let mut process = start(protocol, &collector);
    meanwhile(&mut process);
    process.wait_until("whole steps", |_| {
        let (cpu, in_use) = (of_type(&collector, "cpu:"), of_type(&collector, "inuse_space:"));
        let covered = cpu.last().map_or(0, |last| last.start_nanos - cpu[0].start_nanos);
        covered >= STEPS * STEP_NANOS - STEP_NANOS / 6 && in_use.len() as i64 >= STEPS
    });
    // Taken before the exit, whose window is off the beat.
    let (cpu, in_use) = (of_type(&collector, "cpu:"), of_type(&collector, "inuse_space:"));
    let ended = process.finish();
    let first = ended.profiles("cpu-")[0].header().time_nanos;
    // OTLP has memory in use at the window's end.
    let lag = if protocol == "otlp" { STEP_NANOS } else { 0 };
    // A query may begin at any time.
    let graphs = Vec::from_iter((1..6).map(|sixths| {
        let from = first - sixths * STEP_NANOS / 6;
        let held = grafana::steps(&in_use, from + lag, STEP_NANOS, STEPS);
        (
            grafana::steps(&cpu, from, STEP_NANOS, STEPS),
            Vec::from_iter(held.iter().map(|it| (it + HELD_BYTES / 2) / HELD_BYTES)),
        )
    }));
    println!("{protocol}: {} windows; CPU and times the memory in use: {graphs:?}", cpu.len());
    let is_early = |window: &&Profile| window.header().duration_nanos < STEP_NANOS * 3 / 4;
    assert!(ended.profiles("cpu-").iter().rev().skip(1).any(|it| is_early(&it)));
    for (cpu, in_use) in &graphs {
        assert_eq!((cpu, in_use), (&graphs[0].0, &vec![1; STEPS as usize]), "{protocol}");
    }
}

/// There are more stacks than Pyroscope takes, and new ones all the time.
fn assert_differences_add_up(process: &mut Process) {
    process.tell("address");
    let address = told(process, "listening");
    let (mut alloy, mut forwarded, mut scrapes_with_folds) = (Alloy::default(), 0, 0);
    process.wait_until("scrapes that are folded", |_| {
        thread::sleep(std::time::Duration::from_millis(900));
        let file = get(&address, "/debug/pprof/allocs", "User-Agent: Alloy/v1.12.0\r\n").1;
        let allocated = alloy.forward(&file, "alloc_space").unwrap();
        assert!(allocated.samples.len() <= MOST_SAMPLES, "{} samples", allocated.samples.len());
        forwarded += allocated.total();
        assert_eq!(forwarded, Profile::decode(&file).unwrap().total(1));
        let in_use = Alloy::default().forward(&file, "inuse_space").unwrap();
        let is_held = |functions: &[String]| functions.iter().any(|it| it.ends_with("::hold"));
        let held = in_use.samples.iter().filter(|it| is_held(&it.functions));
        assert_eq!(held.map(|it| it.cpu_nanos).sum::<i64>(), HELD_BYTES);
        scrapes_with_folds +=
            usize::from(allocated.samples.iter().any(|it| it.functions == ["[folded]"]));
        scrapes_with_folds == 3
    });
}
