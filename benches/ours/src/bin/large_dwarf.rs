//! Shows that a window costs what its new addresses cost, whatever the size of the debug info.
//!
//! It links many copies of one object into a small library and a large one, and profiles the same
//! work in each. It needs `cc` and binutils, and 2 GB in the temporary folder.

use std::path::Path;
use std::process::{self, Command};
use std::time::{Duration, Instant};

use harness::process::{memory, millis};
use harness::statistics::Values;
use ours::library::{Library, Work};
use pilotlight::agent::{self, Agent};

const LARGE_DWARF_BYTES: u64 = 520_000_000;
/// How many parts run in one window.
const ACTIVE: usize = 2;
const FRESH_WINDOWS: usize = 5;
const SMALL_PARTS: usize = ACTIVE * (1 + FRESH_WINDOWS);
const WINDOW: Duration = Duration::from_secs(2);

fn main() {
    if let [_, library, parts] = &std::env::args().collect::<Vec<_>>()[..] {
        return profile(library, parts.parse().unwrap());
    }
    let folder = tempfile::tempdir().unwrap();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("part.rs");
    let sh = |script: &str| {
        let mut shell = Command::new("sh");
        let output = shell
            .args(["-ec", script])
            .env("SOURCE", &source)
            .current_dir(&folder)
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    sh(
        "rustc --edition 2024 -O -g -Clto -Cpanic=abort --crate-type staticlib \"$SOURCE\"; ld -r -u work libpart.a -o part.o",
    );
    let link = |parts: usize| -> u64 {
        let sizes = sh(&format!(
            "for n in $(seq 0 {}); do objcopy --redefine-sym work=work_$n -G work_$n part.o copy_$n.o; done
             cc -shared -Wl,--build-id copy_*.o -o {parts}.so; rm copy_*.o; size -A {parts}.so",
            parts - 1
        ));
        let debug = sizes.lines().filter(|line| line.starts_with(".debug_"));
        debug.map(|line| line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap()).sum()
    };
    let small = link(SMALL_PARTS);
    // The linker stores the strings once, so only what a part adds counts.
    let per_part = (small - link(1)) / (SMALL_PARTS as u64 - 1);
    let large_parts = LARGE_DWARF_BYTES.div_ceil(per_part) as usize;

    println!(
        "| DWARF | Symbols | First window | Same code again | New code | All the code at once | Memory kept | Peak | Lost | With lines |"
    );
    println!("|---|---|---|---|---|---|---|---|---|---|");
    for (parts, bytes) in [(SMALL_PARTS, small), (large_parts, link(large_parts))] {
        for level in ["none", "full"] {
            let mut child = Command::new(std::env::current_exe().unwrap());
            child.arg(folder.path().join(format!("{parts}.so"))).arg(parts.to_string());
            child
                .env("PILOTLIGHT_SYMBOLS", level)
                .env("PILOTLIGHT_DIR", folder.path().join("profiles"));
            let output = child.stderr(process::Stdio::inherit()).output().unwrap();
            assert!(output.status.success());
            print!(
                "| {} MB | `{level}` | {}",
                bytes / 1_000_000,
                String::from_utf8_lossy(&output.stdout)
            );
        }
    }
}

fn profile(library: &str, parts: usize) {
    let loaded = Library::open(Path::new(library));
    let work = Vec::from_iter((0..parts).map(|n| loaded.work(&format!("work_{n}"))));
    run(&work, WINDOW);
    let before = memory(process::id());
    // Only a flush ends a window, and no deadline cuts its lookups short.
    let never = Duration::from_secs(600);
    let agent = agent::builder().window(never).flush_deadline(never).start().unwrap();
    let window = |parts: &[Work], length| window(&agent, parts, length);

    let first = window(&work[..ACTIVE], WINDOW);
    let again = Values::from_iter((0..5).map(|_| window(&work[..ACTIVE], WINDOW))).median();
    let fresh =
        Values::from_iter(work[ACTIVE..SMALL_PARTS].chunks(ACTIVE).map(|it| window(it, WINDOW)))
            .median();
    let all = window(&work, WINDOW * 5);
    let after = memory(process::id());

    let history = agent.history(pilotlight::profile::Kind::Cpu).unwrap();
    let in_library = |at: &pilotlight::profile::Location<'_>| {
        at.mapping.is_some_and(|id| history.string(history.mapping(id).filename) == library)
    };
    let locations: Vec<_> = history.locations().map(|(_, at)| at).filter(in_library).collect();
    let has_file = |line: &pilotlight::profile::Line| {
        !history.string(history.function(line.function).filename).is_empty()
    };
    let with_lines = locations.iter().filter(|at| at.lines.iter().any(has_file)).count();
    println!(
        "{first:.0} ms | {again:.1} ms | {fresh:.1} ms | {all:.0} ms | {:.1} MiB | {:.1} MiB | {} | {with_lines} of {} |",
        after.now - before.now,
        after.peak - before.now,
        agent.status().samples_lost,
        locations.len(),
    );
}

/// The CPU that the agent's threads spend on closing a window of `parts`, which go on running.
fn window(agent: &Agent, parts: &[Work], length: Duration) -> f64 {
    let agent_cpu = || agent.status().agent_cpu;
    run(parts, length);
    let before = agent_cpu();
    std::thread::scope(|scope| {
        let flush = scope.spawn(|| agent.flush().unwrap());
        while !flush.is_finished() {
            run(parts, Duration::from_millis(1));
        }
    });
    millis(agent_cpu() - before)
}

fn run(parts: &[Work], length: Duration) {
    let start = Instant::now();
    for (seed, work) in parts.iter().cycle().enumerate().take_while(|_| start.elapsed() < length) {
        work(seed as u64);
    }
}
