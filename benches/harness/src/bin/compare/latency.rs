//! The service's latency at half load on one core, with the agent on, against the same with it off.
//!
//! The two run at once, each with all its threads on one CPU. A pair with the agent off in both shows
//! the noise. Little is left of that, since the two have the same layout in memory, get the same
//! requests at the same moments, and swap CPUs twenty times a second. The machine's own interruptions
//! still decide the elapsed tail, so a latency is also taken in the process's own time.

use std::thread;

use harness::process::{fix_layout_of_children, pin};
use harness::statistics::{Values, percent_above};
use harness::subject::WINDOW;

use crate::collector::Collector;
use crate::subject::{OURS, Subject, ask_both};

/// For each pair of processes. A round is as long as a window, so each has one's closing in it.
const ROUNDS: usize = 4;
const SWAPS_IN_A_ROUND: u32 = 300;

pub fn compare() {
    fix_layout_of_children();
    let collector = Collector::start();
    let mut rows =
        [("Agent on, pushing", true, Vec::new()), ("Agent off in both", false, Vec::new())];
    for _ in 0..crate::setting("PAIRS", 6) {
        for (_, is_on, rounds) in &mut rows {
            rounds.extend(rounds_of_a_pair(*is_on, &collector));
        }
    }
    assert!(collector.pushes() > 0);
    println!(
        "| Against the agent off | Time | Median latency | p99 | p99.9 |\n|---|---|---|---|---|"
    );
    for (time, columns) in [("elapsed", [0, 1, 2]), ("own", [3, 4, 5])] {
        for (title, _, rounds) in &rows {
            let column = |index: usize| {
                let changes = rounds.iter().map(|[off, on]| percent_above(on[index], off[index]));
                Values::from_iter(changes).show_change("%")
            };
            println!("| {title} | {time} | {} |", columns.map(column).join(" | "));
        }
        let bare = |index: usize| {
            let times = Values::from_iter(rows[1].2.iter().map(|[off, _]| off[index]));
            format!("{:.2} ms", times.median())
        };
        println!("| With the agent off | {time} | {} |", columns.map(bare).join(" | "));
    }
}

/// The quantiles of both sides, for each round.
fn rounds_of_a_pair(is_on: bool, collector: &Collector) -> Vec<[Vec<f64>; 2]> {
    let mut pair = [(); 2].map(|()| Subject::spawn(OURS, "service", [collector.variable()]));
    if is_on {
        pair[1].ask("start");
    }
    // As long as the agent takes to start.
    let saturated = ask_both(&mut pair, "serve 5000")[0][0];
    let round = |_| {
        for swap in 0..SWAPS_IN_A_ROUND {
            (0..2).for_each(|side| pin(pair[side].pid(), side + swap as usize));
            if swap == 0 {
                pair.iter_mut().for_each(|it| it.tell(&format!("offer {:.0}", saturated / 2.0)));
            }
            thread::sleep(WINDOW / SWAPS_IN_A_ROUND);
        }
        pair.each_mut().map(Subject::answer)
    };
    (0..ROUNDS).map(round).collect()
}
