//! What each of our clocks costs a thread in the kernel. Processes with and without it take turns.

use harness::process::pin;
use harness::statistics::Values;

use crate::subject::{OURS, Subject};

const ROUNDS: usize = 15;
const CLOCKS: [&str; 2] = ["task", "timer"];

/// Returns the percentage of a spinning thread's time that the signals of task clocks take.
pub fn compare() -> f64 {
    let spawn = |clock: Option<&str>| {
        let mut subject =
            Subject::spawn(OURS, "service", clock.map(|it| ("PILOTLIGHT_CPU_CLOCK", it)));
        clock.inspect(|_| drop(subject.ask("start")));
        subject.ask("spin 1000");
        subject
    };
    let mut subjects = [None, Some(CLOCKS[0]), Some(CLOCKS[1])].map(spawn);
    let round = |cpu| {
        subjects.each_mut().map(|subject| {
            pin(subject.pid(), cpu);
            ["spin 400", "switch 200"].map(|command| subject.ask(command)[0])
        })
    };
    let rounds = Vec::from_iter((0..ROUNDS).map(round));
    let added = |clock: usize, figure: usize| {
        Values::from_iter(rounds.iter().map(|round| round[clock + 1][figure] - round[0][figure]))
    };
    println!(
        "| Clock | Signals, of a busy thread's time | Added to a thread's sleep and wake |\n|---|---|---|"
    );
    for (index, clock) in CLOCKS.iter().enumerate() {
        println!(
            "| {clock} | {} | {} |",
            added(index, 0).show(2, "%"),
            added(index, 1).show(2, "µs")
        );
    }
    let bare = Values::from_iter(rounds.iter().map(|round| round[0][1])).median();
    println!("\nWith no agent, a sleep and wake takes {bare:.2} µs.");
    added(0, 0).median()
}
