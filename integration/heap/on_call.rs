//! What filled the memory: the peak, what the profile does not explain, and the state before an exit.

use std::path::Path;
use std::process::Command;

use pilotlight::profile::Profile;
use pilotlight_integration::{Host, assert_within};

use crate::support::{LARGE, samples_at, values_at};

fn host(scenario: &str) -> Host {
    Host::new(env!("CARGO_BIN_EXE_heap-host")).arg(scenario)
}

/// What the command line prints, on one line.
fn pilotlight(arguments: &[&str], inputs: &[&Path]) -> String {
    let program = Path::new(env!("CARGO_BIN_EXE_heap-host")).with_file_name("pilotlight");
    let output = Command::new(program).args(arguments).args(inputs).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    let text = String::from_utf8(output.stdout).unwrap();
    println!("{text}");
    Vec::from_iter(text.split_whitespace()).join(" ")
}

fn peak_at(profile: &Profile, leaf: &str) -> i64 {
    samples_at(profile, leaf).iter().map(|sample| sample.values[5]).sum()
}

/// The mebibytes that follow `words`.
fn size_after(text: &str, words: &str) -> f64 {
    text.split_once(words).unwrap().1.split_once("MiB").unwrap().0.trim().parse().unwrap()
}

#[test]
fn a_spike_that_is_gone_by_the_end_of_its_window_is_in_the_peak_with_its_time() {
    let ended = host("spike").run();
    let [_, spiked, brief, .., last] = &ended.profiles("heap-")[..] else {
        panic!("too few windows")
    };
    // Its standard error is 3.5%.
    assert_within("the spike", peak_at(spiked, "spiking") as f64, (400 << 20) as f64, 15.0);
    assert_eq!(values_at(spiked, "spiking")[3], 0);
    let others = ["steady", "freed_before", "allocated_after"];
    assert_eq!(others.map(|site| peak_at(spiked, site)), [LARGE, 0, 0]);
    assert_eq!(
        ["instant", "allocated_after"].map(|site| peak_at(brief, site)),
        [4 * LARGE, 2 * LARGE]
    );
    assert_eq!(["instant", "steady"].map(|site| values_at(last, site)[3]), [0, LARGE]);
    let time = spiked.header().comments.iter().find_map(|it| it.strip_prefix("peak_time="));
    let time = time.unwrap().parse::<f64>().unwrap() / 1e9;
    let start = spiked.header().time_nanos as f64 / 1e9;
    assert!((start..=ended.fact("gone")).contains(&time));
    assert_eq!(peak_at(&ended.profiles("dump-heap-")[0], "spiking"), peak_at(spiked, "spiking"));

    let folder = ended.scratch().join("profiles");
    let report = pilotlight(&["report", "--peak", "--limit", "1"], &[&folder]);
    assert!(report.contains("The peak was at 20") && report.contains("on_call::spiking"));
    let folded = pilotlight(&["folded", "--peak", "--focus", "spiking"], &[&folder]);
    let total: i64 = folded.split(' ').filter_map(|word| word.parse::<i64>().ok()).sum();
    assert_eq!(total, peak_at(spiked, "spiking"));
}

#[test]
fn a_report_says_how_much_memory_it_does_not_explain_and_that_it_grows() {
    let ended = host("foreign_leak").run();
    let report = pilotlight(&["report", "--kind", "heap"], &[&ended.scratch().join("profiles")]);
    let (resident, rest) = (size_after(&report, "Resident:"), size_after(&report, "of which"));
    assert!((resident - rest - 32.0).abs() < 10.0 && rest >= 96.0);
    assert_within("the growth", size_after(&report, "That part grew by"), 96.0, 12.0);
    let first = pilotlight(&["report"], &[&ended.files("heap-")[0]]);
    assert!(first.contains("Resident:") && !first.contains("grew"));
}

#[test]
fn without_the_allocator_each_window_still_has_the_resident_size() {
    let ended = host("foreign_leak").set("PROFILES", "cpu").run();
    let resident = |window: &Profile| {
        let text = window.header().comments.iter().find_map(|it| it.strip_prefix("resident="));
        text.unwrap().parse::<f64>().unwrap()
    };
    let sizes = Vec::from_iter(ended.profiles("cpu-").iter().map(resident));
    assert_within("three leaks", sizes[3] - sizes[0], 3.0 * LARGE as f64, 12.0);
}

#[test]
fn a_process_that_has_ended_counts_as_of_before_it_began_to_shut_down() {
    let run = |mebibytes: u32, pause: u32| {
        let mut host = host("leak_and_return");
        host.command.env("LEAK", mebibytes.to_string()).env("PAUSE", pause.to_string());
        host.run()
    };
    let [before, after] = [run(128, 0), run(256, 500)];
    for (ended, blocks) in [(&before, 4), (&after, 8)] {
        assert_eq!(
            values_at(ended.profiles("heap-").last().unwrap(), "leaking")[3],
            blocks * LARGE
        );
    }
    let folders = [&before, &after].map(|ended| ended.scratch().join("profiles"));
    let diff = pilotlight(&["diff", "--kind", "heap"], &[&folders[0], &folders[1]]);
    assert!(diff.contains("before the shutdown") && diff.contains("+128MiB"));
}
