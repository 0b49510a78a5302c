//! Heap profiles, in which what is in use must never be summed over time.

use std::path::Path;
use std::process::Command;

use pilotlight::profile::{Builder, Kind, ValueType};

use crate::support::{Desk, SHOP, Snapshot};

const HEAP: Snapshot<'_> = Snapshot { kind: Kind::Heap, ..SHOP };

/// One window in which `load` allocated 100 bytes, and at whose end it held `in_use`.
fn record(desk: &Desk, snapshot: Snapshot<'_>, in_use: i64) {
    let mut builder =
        Builder::new(["alloc_space", "inuse_space"].map(|name| ValueType::new(name, "bytes")));
    *builder.header_mut() = snapshot.profile(&[]).header().clone();
    let stack = [builder.frame("load")];
    builder.sample(&stack, &[], &[100, in_use]);
    desk.write(&desk.record(snapshot, &[]), builder.finish().encode_gzip());
}

fn totals(desk: &Desk, arguments: &str) -> [String; 2] {
    let folded = |index| desk.output(&format!("folded --sample-index {index} {arguments}"));
    ["alloc_space", "inuse_space"].map(|index| folded(index).trim().replace("load ", ""))
}

#[test]
fn allocations_are_summed_and_memory_in_use_is_that_at_the_end() {
    let desk = Desk::new();
    [(0, 5), (10, 9), (20, 7)].into_iter().for_each(|(at, held)| record(&desk, HEAP.at(at), held));
    assert_eq!(totals(&desk, ""), ["300", "7"]);
    assert_eq!(totals(&desk, "--until 2025-03-01T14:00:15Z"), ["200", "9"]);
    let file = |at| format!("agent/shop/heap-20250301T{at:06}Z-7-0.pb.gz");
    assert_eq!(totals(&desk, &format!("{} {}", file(20), file(0))), ["200", "7"]);
    let report = desk.output("report");
    assert!(report.contains("not a sum") && !report.contains("filters"), "{report}");
    desk.run("merge -o merged.pb.gz");
    assert_eq!(totals(&desk, "merged.pb.gz"), ["300", "7"]);

    let diff = desk.json("diff --normalize ..2025-03-01T14:00:10Z 2025-03-01T14:00:10Z..");
    let total = &diff["columns"][0]["total"];
    assert_eq!([&total["base"], &total["new"]], [5, 7]);
}

#[test]
fn replicas_are_summed_but_not_processes_that_have_ended() {
    let desk = Desk::new();
    let process = |pid, start| Snapshot { pid, ..HEAP.at(start) };
    record(&desk, process(1, 0), 1000);
    record(&desk, process(2, 10), 1);
    assert_eq!(totals(&desk, ""), ["200", "1"], "a restart");
    let ended = "leaves out 1 of the 2 processes, which had ended";
    assert!(
        desk.output("report").contains(ended) && desk.run("merge -o out").stderr.contains(ended)
    );
    // Under other names they may be scrapes of two replicas, one after the other.
    for (name, file) in [("a", "000000Z-1"), ("b", "000010Z-2")] {
        desk.write(name, desk.read(&format!("agent/shop/heap-20250301T{file}-0.pb.gz")));
    }
    assert_eq!(totals(&desk, "a b"), ["200", "1001"], "two scrapes");
    record(&desk, process(3, 5), 20);
    assert_eq!(totals(&desk, ""), ["300", "21"], "a replica");
    record(&desk, process(2, 20), 3);
    assert_eq!(totals(&desk, ""), ["400", "3"], "a replica that has gone");
}

#[test]
fn the_command_that_the_leak_example_prints_finds_the_leak() {
    let name = format!("examples/leak{}", std::env::consts::EXE_SUFFIX);
    let example = Path::new(env!("CARGO_BIN_EXE_pilotlight")).with_file_name(name);
    let desk = Desk::new();
    let mut leak = Command::new(example);
    leak.arg("2").env_clear().env("PILOTLIGHT_DIR", desk.path("agent"));
    let ran = leak.env("PILOTLIGHT_FLUSH_DEADLINE", "60s").output();
    let said =
        String::from_utf8(ran.expect("run `cargo build --example leak` first").stdout).unwrap();
    let command = said.lines().find_map(|line| line.strip_prefix("pilotlight ")).unwrap();

    let diff = desk.json(command);
    let rows = diff["columns"][0]["rows"].as_array().unwrap().iter();
    let mut hosts = rows.filter(|row| row["function"] != "[profiler]");
    let first = hosts.next().unwrap();
    assert!(first["function"].as_str().unwrap().ends_with("open_session"), "{diff:#}");
    assert!(first["new"].as_i64() > first["base"].as_i64());

    // Neither what is largest nor what is allocated most gives it away.
    for (index, function) in [("inuse_space", "load_catalog"), ("alloc_space", "render_page")] {
        let report = desk.output(&format!("report --kind heap --sample-index {index} -n 1"));
        assert!(report.contains(function) && !report.contains("open_session"), "{report}");
    }
}
