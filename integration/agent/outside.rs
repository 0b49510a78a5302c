//! The example service, and our files in Go's pprof.

use std::path::Path;
use std::process::Command;

use pilotlight::profile::Marker;
use pilotlight_integration::{Host, Recorded, assert_within};

use crate::host;

#[test]
#[ignore = "needs the example built: run .ci/tools/agent"]
fn the_example_service_unwinds_to_its_roots_and_names_its_hottest_route() {
    let example = Path::new(env!("CARGO_BIN_EXE_host")).with_file_name("examples/service");
    let ended = Host::new(example).arg("8").set("WINDOW", "2s").run();
    // A test build takes several times as long over its tables as a release does. Until they are
    // ready a sample is only its leaf; any other failure counts.
    let windows = ended.profiles("cpu-");
    let mut recorded = Recorded::of(&windows[..1]).only(|stack| stack.depth > 1);
    recorded.stacks.extend(Recorded::of(&windows[1..]).stacks);
    let sampled = recorded.only(|stack| stack.marker != Some(Marker::Unsampled));
    sampled.assert_share("at a thread's root", 0.995, |stack| {
        stack.is_whole()
            && (stack.functions[0] == "_start"
                || stack.has("thread_start")
                || stack.thread.starts_with("pilotlight"))
    });
    sampled.assert_share("in the planted mistake", 0.02, |stack| stack.has("compile_pattern"));
    assert!(ended.stdout.contains(ended.files("cpu-")[0].parent().unwrap().to_str().unwrap()));
}

#[test]
#[ignore = "needs Go: run .ci/tools/agent"]
fn gos_pprof_shows_our_names_lines_and_totals() {
    let ended = host("chain_after_an_idle_window").set("WINDOW", "200ms").run();
    let pprof = |options: &[&str]| {
        let mut command = Command::new("go");
        command.args(["tool", "pprof", "-top", "-unit=ms", "-nodefraction=0", "-nodecount=0"]);
        let output = command.args(options).args(ended.files("cpu-")).output().unwrap();
        assert_eq!(
            (output.status.success(), &*String::from_utf8_lossy(&output.stderr)),
            (true, "")
        );
        String::from_utf8(output.stdout).unwrap()
    };
    let seconds = |text: &str| text.trim_end_matches("ms").parse::<f64>().unwrap() / 1000.0;
    let (top, recorded) = (pprof(&[]), ended.recorded());
    println!("{top}");
    let total = top.split_once("% of ").unwrap().1.split(' ').next().unwrap();
    assert_within("total", seconds(total), recorded.total(), 0.01);
    assert!(top.contains("File: host") && top.contains("Type: cpu") && top.contains("Build ID: "));

    // Names with angle brackets are among them, which pprof cuts if it takes them for C++.
    let names: std::collections::BTreeSet<_> = recorded
        .stacks
        .iter()
        .flat_map(|stack| &stack.functions)
        .filter(|name| *name != "?")
        .collect();
    assert!(names.iter().any(|name| name.contains('<')));
    for name in names {
        let is_its_row = |row: &&str| {
            row.trim_end_matches(" (inline)")
                .trim_end_matches(" (partial-inline)")
                .ends_with(&format!("%  {name}"))
        };
        let row = top.lines().find(is_its_row).unwrap_or_else(|| panic!("no row for {name}"));
        let ours = recorded.only(|stack| stack.functions.contains(name)).total();
        assert_within(name, seconds(row.split_whitespace().nth(3).unwrap()), ours, 0.1);
    }
    assert!(pprof(&["-lines"]).contains(&format!("agent.rs:{} (inline)", ended.fact("line"))));
}
