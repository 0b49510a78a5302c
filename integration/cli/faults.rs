//! The commands of docs/async.md find the faults that examples/faults.rs plants.

#![cfg(all(target_os = "linux", feature = "tower"))]

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::support::{Desk, SHOP};

fn desk_after_running(arguments: &[&str]) -> Desk {
    let example = Path::new(env!("CARGO_BIN_EXE_pilotlight")).with_file_name("examples/faults");
    assert!(example.exists(), "build it first: cargo build --examples --all-features");
    let desk = Desk::new();
    let mut command = Command::new(example);
    command.args(arguments).env_clear().env("PILOTLIGHT_DIR", desk.path("agent"));
    command.envs([("PILOTLIGHT_PROFILES", "cpu,wall"), ("PILOTLIGHT_WALL_FREQUENCY", "99")]);
    command.env("PILOTLIGHT_CPU_FREQUENCY", "499");
    let output = command.env("PILOTLIGHT_FLUSH_DEADLINE", "1m").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    desk
}

#[test]
fn each_planted_fault_is_found_by_one_command() {
    let desk = desk_after_running(&["25"]);
    // The agent's own start is no request's, and is large in so short a run.
    let worst = |key: &str| {
        let report = desk.json(&format!("report --sort label:{key} --label method=GET"));
        report["rows"][0][format!("label:{key}")].clone()
    };
    assert_eq!(worst("route"), "/recommendations");
    assert_eq!(worst("tenant"), "initech");

    let report = desk.json("report --blocking");
    let site = &report["sites"][0];
    assert_eq!(site["function"], "faults::ask_tax_office", "{report:#}");
    let source = include_str!("../../examples/faults.rs");
    let line = source.lines().nth(site["line"].as_u64().unwrap() as usize - 1).unwrap();
    assert!(line.contains("std::thread::sleep"), "{line}");
    let sets = site["by_labels"].as_array().unwrap();
    assert!(sets.iter().all(|set| set["labels"]["route"] == "/invoice"), "{site:#}");

    let text = desk.output("report --blocking");
    assert!(text.contains("faults::ask_tax_office → std::thread::"), "{text}");
    assert!(text.contains("method=GET route=/invoice tenant="), "{text}");
}

#[test]
fn a_healthy_service_shows_no_blocking() {
    let desk = desk_after_running(&["60", "healthy"]);
    let report = desk.json("report --blocking");
    assert_eq!(report["sites"], Value::Array(Vec::new()), "{report:#}");
    assert!(desk.output("report --blocking").contains("No task was seen blocking"));
    let in_the_pool =
        desk.output("folded --kind wall --label state=sleeping --label route=/invoice");
    assert!(in_the_pool.contains("ask_tax_office"), "{in_the_pool}");
}

#[test]
fn without_wall_clock_profiles_the_report_says_how_to_get_them() {
    let desk = Desk::new();
    desk.record(SHOP, &["main 1"]);
    assert!(desk.output("report --blocking").contains("PILOTLIGHT_PROFILES=cpu,wall"));
}
