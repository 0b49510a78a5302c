//! The memory and CPU that each profiler adds to the example service, window after window.
//!
//! Two saturated services run at a time. The one under pilotlight goes on while two peers take their
//! turns beside it, since it takes five minutes for its history to fill.

use std::time::Duration;

use harness::process::{Memory, cpu_beside_main_thread, memory, millis};
use harness::statistics::Values;
use harness::subject::WINDOW;
use harness::timer::FREQUENCY;

use crate::collector::Collector;
use crate::delivery;
use crate::subject::{OURS, PEERS, PYROSCOPE, Profiler, Subject};

const PUSHING: Profiler = ("pilotlight, pushing", OURS.1);

/// `handler_nanos` is the mean time of our handler, if that has been measured.
pub fn compare(handler_nanos: Option<f64>) {
    let windows = crate::setting("WINDOWS", 18);
    println!(
        "| Profiler | Memory kept | Peak | First window | Next 11 | A steady one | ÷ pilotlight: memory, CPU |"
    );
    println!("|---|---|---|---|---|---|---|");
    let mut last_steady = f64::NAN;
    for (ours, peers) in [OURS, PUSHING].into_iter().zip(PEERS.chunks(2)) {
        let mut ours = Run::start(ours);
        let beside = |&peer| {
            ours.serve(WINDOW);
            let mut theirs = Run::start(peer);
            ours.read();
            for _ in 0..windows {
                [&mut ours, &mut theirs].into_iter().for_each(|run| run.serve(WINDOW));
                [&mut ours, &mut theirs].into_iter().for_each(Run::read);
            }
            theirs.finish()
        };
        let theirs = Vec::from_iter(peers.iter().map(beside));
        let ours = ours.finish();
        println!("{} |", ours.cells);
        for Footprint { cells, kept, steady } in theirs {
            println!(
                "{cells} {:.1}, {:.1} |",
                kept / ours.kept,
                steady.median() / ours.steady.median()
            );
        }
        last_steady = ours.steady.mean();
    }
    if let Some(handler) = handler_nanos {
        let percent = |nanos: f64| nanos * f64::from(FREQUENCY) / 1e7;
        let (signals, handler) = (percent(delivery::nanos()), percent(handler));
        let threads = 100.0 * last_steady / millis(WINDOW);
        println!(
            "\n| Share of a saturated core | Signals | Handler | The agent's threads | All in |"
        );
        println!("|---|---|---|---|---|");
        let all = signals + handler + threads;
        println!("| pilotlight | {signals:.3}% | {handler:.3}% | {threads:.3}% | {all:.3}% |");
    }
}

struct Run {
    subject: Subject,
    collector: Option<Collector>,
    /// With the milliseconds of the profiler's threads. The first is from before it started.
    readings: Vec<(Memory, f64)>,
}

/// The later half of a run counts as steady.
struct Footprint {
    cells: String,
    /// The most MiB between two steady windows.
    kept: f64,
    steady: Values,
}

impl Run {
    /// Takes as long as a window.
    fn start(profiler: Profiler) -> Self {
        let collector = [PUSHING, PYROSCOPE].contains(&profiler).then(Collector::start);
        let subject =
            Subject::spawn(profiler, "service", collector.as_ref().map(Collector::variable));
        let mut run = Self { subject, collector, readings: Vec::new() };
        run.serve(WINDOW / 2);
        run.read();
        run.subject.ask("start");
        // Each reading is taken half-way between the ends of two windows.
        run.serve(WINDOW / 2);
        run.subject.answer();
        run
    }

    fn serve(&mut self, length: Duration) {
        self.subject.tell(&format!("serve {}", length.as_millis()));
    }

    /// Waits until it has served.
    fn read(&mut self) {
        if !self.subject.answer().is_empty() {
            let pid = self.subject.pid();
            self.readings.push((memory(pid), millis(cpu_beside_main_thread(pid))));
        }
    }

    fn finish(self) -> Footprint {
        let Self { subject, collector, readings } = self;
        let files = subject.folder.path().read_dir().unwrap().count();
        let delivered = collector.as_ref().map_or(files, Collector::pushes);
        assert!(delivered > 0 || subject.has_failed, "{} delivered nothing", subject.name);

        let half = readings.len() / 2;
        let later = || readings[half..].iter().map(|(memory, _)| memory);
        let most = |values: Values| values.quantile(1.0) - readings[0].0.now;
        let kept = most(later().map(|memory| memory.now).collect());
        let peak = most(later().map(|memory| memory.peak).collect());
        let costs = || readings.windows(2).map(|two| two[1].1 - two[0].1);
        let first = costs().next().unwrap_or(f64::NAN);
        let early = Values::from_iter(costs().skip(1).take(11)).median();
        let steady = Values::from_iter(costs().skip(half));
        let (title, shown) = (subject.title(), steady.show(1, "ms"));
        let cells = format!(
            "| {title} | {kept:.1} MiB | {peak:.1} MiB | {first:.0} ms | {early:.1} ms | {shown} |"
        );
        Footprint { cells, kept, steady }
    }
}
