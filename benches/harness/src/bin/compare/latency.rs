//! The service's throughput and latency with the agent on, against the same program with it off.
//!
//! The two run at once, each with all its threads on one CPU, and swap CPUs every second. A pair with
//! the agent off in both shows the noise.

use harness::process::pin;
use harness::statistics::{Values, percent_above};

use crate::collector::Collector;
use crate::subject::{OURS, Subject, ask_both};

/// Each has new processes, since where one's memory happens to lie can cost it a few percent for life.
const PAIRS: usize = 4;

pub fn compare() {
    let collector = Collector::start();
    let mut rows =
        [("Agent on, pushing", true, Vec::new()), ("Agent off in both", false, Vec::new())];
    for _ in 0..PAIRS {
        for (_, is_on, changes) in &mut rows {
            changes.extend(changes_in_a_pair(*is_on, &collector));
        }
    }
    assert!(collector.pushes() > 0);
    println!("| Against the agent off | Throughput | 99th percentile of latency |\n|---|---|---|");
    for (title, _, changes) in rows {
        let column = |index: usize| {
            let changes = Values::from_iter(changes.iter().map(|change| change[index]));
            let [low, median, high] = [0.25, 0.5, 0.75].map(|share| changes.quantile(share));
            format!("{median:+.1}% ({low:+.1} to {high:+.1})")
        };
        println!("| {title} | {} | {} |", column(0), column(1));
    }
}

/// In percent, for each two seconds.
fn changes_in_a_pair(is_on: bool, collector: &Collector) -> Vec<[f64; 2]> {
    let mut pair = [(); 2].map(|()| Subject::spawn(OURS, "service", [collector.variable()]));
    if is_on {
        pair[1].ask("start");
    }
    ask_both(&mut pair, "serve 2000");
    let two_seconds = |_| {
        let [first, second] = [0, 1].map(|turn| {
            (0..2).for_each(|side| pin(pair[side].pid(), side + turn));
            ask_both(&mut pair, "serve 1000")
        });
        let sum = |side: usize, figure: usize| first[side][figure] + second[side][figure];
        [0, 1].map(|figure| percent_above(sum(1, figure), sum(0, figure)))
    };
    (0..10).map(two_seconds).collect()
}
