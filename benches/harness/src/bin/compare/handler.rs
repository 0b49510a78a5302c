//! What each profiler's handler takes above an empty one. The profilers take turns in short rounds.

use harness::statistics::Values;

use crate::subject::{OURS, PEERS, Subject};

const COMMANDS: [&str; 3] = ["depth 32", "depth 128", "serve 500"];

/// Returns our mean on the service's stacks, in nanoseconds.
pub fn compare() -> f64 {
    let spawn = |profiler| (Subject::spawn(profiler, "handler", None), <[Vec<f64>; 3]>::default());
    let mut subjects = Vec::from_iter([OURS].into_iter().chain(PEERS).map(spawn));
    for round in 0..=crate::setting("ROUNDS", 30) {
        for (subject, times) in &mut subjects {
            for (command, times) in COMMANDS.iter().zip(times) {
                let answer = subject.ask(command);
                // The first round fills the profilers' caches.
                times.extend(answer.iter().filter(|_| round > 0).map(|nanos| nanos / 1e3));
            }
        }
    }

    for (subject, _) in &mut subjects {
        if let [sent, recorded] = subject.ask("check")[..] {
            assert!(recorded >= sent, "{} recorded {recorded} of {sent} stacks", subject.name);
        }
    }

    println!("| Handler | Depth 32 | Depth 128 | The service's stacks | Their 99th percentile |");
    println!("|---|---|---|---|---|");
    let mut rows = Vec::new();
    for (subject, times) in &subjects {
        let columns = times.each_ref().map(|times| Values::from_iter(times.iter().copied()));
        let decimals = if rows.is_empty() { 2 } else { 1 };
        let medians = columns.each_ref().map(|column| column.show(decimals, "µs")).join(" | ");
        println!("| {} | {medians} | {:.1} µs |", subject.title(), columns[2].quantile(0.99));
        rows.push(columns);
    }
    let ratio = |column: usize| {
        let fastest = rows[1..].iter().map(|row| row[column].median()).fold(f64::NAN, f64::min);
        format!("{:.0}", fastest / rows[0][column].median())
    };
    println!("| Fastest peer ÷ pilotlight | {} | |", [0, 1, 2].map(ratio).join(" | "));
    rows[0][2].mean() * 1e3
}
