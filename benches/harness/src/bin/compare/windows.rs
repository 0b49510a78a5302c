//! The memory and CPU that each profiler adds to the example service, window after window.
//!
//! Two saturated services run at a time. The one under pilotlight goes on while others take their
//! turns beside it, since it takes five minutes for its history to fill.

use std::time::Duration;

use harness::process::{
    Memory, cpu_beside_main_thread, memory, millis, written_beside_main_thread,
};
use harness::statistics::Values;
use harness::subject::WINDOW;
use harness::timer::FREQUENCY;

use crate::bursts::Bursts;
use crate::collector::Collector;
use crate::subject::{OURS, PEERS, PYROSCOPE, Profiler, Subject};

const PUSHING: Profiler = ("pilotlight, pushing", OURS.1);
/// The floor: it samples, counts and writes, and names nothing.
const NO_SYMBOLS: Profiler = ("pilotlight, no symbols", OURS.1);

/// `of_samples` is our handler's mean time in nanoseconds and the signals' percentage, if they are known.
pub fn compare(of_samples: Option<(f64, f64)>) {
    let windows = crate::setting("WINDOWS", 7);
    println!(
        "| Profiler | Memory kept | Peak | First window | 15th to 35th second | A steady window | Worst 100 ms: starting, later | Written an hour | ÷ pilotlight: memory, CPU |"
    );
    println!("|---|---|---|---|---|---|---|---|---|");
    let mut last_steady = f64::NAN;
    let [libgcc, framehop, pyroscope, gperftools] = PEERS;
    let turns = [(OURS, &[libgcc, framehop, NO_SYMBOLS][..]), (PUSHING, &[pyroscope, gperftools])];
    for (ours, peers) in turns {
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
    if let Some((handler, signals)) = of_samples {
        let handler = handler * f64::from(FREQUENCY) / 1e7;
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
    /// With the milliseconds of the profiler's threads, and the bytes that they have written. The first
    /// is from before it started.
    readings: Vec<(Memory, f64, f64)>,
    bursts: Option<Bursts>,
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
        let symbols = (profiler == NO_SYMBOLS).then_some(("PILOTLIGHT_SYMBOLS", "none"));
        let variables = collector.iter().map(Collector::variable).chain(symbols);
        let subject = Subject::spawn(profiler, "service", variables);
        let mut run = Self { subject, collector, readings: Vec::new(), bursts: None };
        run.serve(WINDOW / 2);
        run.read();
        run.bursts = Some(Bursts::watch(run.subject.pid()));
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
            self.readings.push((
                memory(pid),
                millis(cpu_beside_main_thread(pid)),
                written_beside_main_thread(pid),
            ));
        }
    }

    fn finish(self) -> Footprint {
        let Self { subject, collector, readings, bursts } = self;
        let [starting, later_on, early] = bursts.map_or([f64::NAN; 3], Bursts::finish);
        let files = subject.folder.path().read_dir().unwrap().count();
        let delivered = collector.as_ref().map_or(files, Collector::pushes);
        assert!(delivered > 0 || subject.has_failed, "{} delivered nothing", subject.name);

        let half = readings.len() / 2;
        let later = || readings[half..].iter().map(|(memory, ..)| memory);
        let most = |values: Values| values.quantile(1.0) - readings[0].0.now;
        let kept = most(later().map(|memory| memory.now).collect());
        let peak = most(later().map(|memory| memory.peak).collect());
        let costs = || readings.windows(2).map(|two| two[1].1 - two[0].1);
        let first = costs().next().unwrap_or(f64::NAN);
        let written = Values::from_iter(readings[half..].windows(2).map(|two| two[1].2 - two[0].2));
        let hourly = written.mean() * 3600.0 / WINDOW.as_secs_f64() / 1e6;
        let steady = Values::from_iter(costs().skip(half));
        let (title, shown) = (subject.title(), steady.show(1, "ms"));
        let cells = format!(
            "| {title} | {kept:.1} MiB | {peak:.1} MiB | {first:.0} ms | {early:.2}% | {shown} | {starting:.1}, {later_on:.1} ms | {hourly:.0} MB |"
        );
        Footprint { cells, kept, steady }
    }
}
