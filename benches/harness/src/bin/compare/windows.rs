//! The memory and CPU that each profiler adds to the example service, window after window.
//!
//! Two saturated services run at a time, one under a peer and one under pilotlight.

use std::time::Duration;

use harness::process::{cpu_beside_main_thread, memory, millis};
use harness::statistics::Values;
use harness::subject::WINDOW;
use harness::timer::FREQUENCY;

use crate::collector::Collector;
use crate::delivery;
use crate::subject::{OURS, PEERS, PYROSCOPE, Profiler, Subject, ask_both};

/// In MiB and milliseconds. The later half of the windows counts as steady.
struct Footprint {
    title: String,
    kept: Values,
    peak: f64,
    first_window: f64,
    steady_windows: Values,
}

/// `handler_nanos` is the mean time of our handler, if that has been measured.
pub fn compare(handler_nanos: Option<f64>) {
    println!("| Profiler | Memory kept | Peak | CPU of the first window | Of a steady one |");
    println!("|---|---|---|---|---|");
    let only = std::env::var("PEER").unwrap_or_default();
    let mut threads_pushing = None;
    for peer in PEERS.into_iter().filter(|(name, _)| name.contains(&only)) {
        let [theirs, ours] = measure(peer);
        for row in [&theirs, &ours] {
            let Footprint { title, kept, peak, first_window, steady_windows } = row;
            let (kept, steady) = (kept.median(), steady_windows.show(1, "ms"));
            println!("| {title} | {kept:.1} MiB | {peak:.1} MiB | {first_window:.0} ms | {steady} |");
        }
        let memory = theirs.kept.median() / ours.kept.median();
        let cpu = theirs.steady_windows.median() / ours.steady_windows.median();
        println!("| *ratio* | *{memory:.1}* | | | *{cpu:.1}* |");
        if peer == PYROSCOPE {
            threads_pushing = Some(100.0 * ours.steady_windows.mean() / millis(WINDOW));
        }
    }
    if let Some((threads, handler)) = threads_pushing.zip(handler_nanos) {
        let percent = |nanos: f64| nanos * f64::from(FREQUENCY) / 1e7;
        let (signals, handler) = (percent(delivery::nanos()), percent(handler));
        println!("\n| Share of a saturated core | Signals | Handler | Worker and push | All in |");
        println!("|---|---|---|---|---|");
        let all = signals + handler + threads;
        println!("| pilotlight | {signals:.3}% | {handler:.3}% | {threads:.3}% | {all:.3}% |");
    }
}

fn measure(peer: Profiler) -> [Footprint; 2] {
    let windows = crate::setting("WINDOWS", 12) as usize;
    let collectors = [(); 2].map(|()| (peer == PYROSCOPE).then(Collector::start));
    let ours = if peer == PYROSCOPE { ("pilotlight, pushing", OURS.1) } else { OURS };
    let mut pair = [0, 1].map(|side| {
        let url = collectors[side].as_ref().map(|collector| &*collector.url);
        Subject::spawn([peer, ours][side], "service", url)
    });
    let serve = |pair: &mut [Subject; 2], length: Duration| {
        ask_both(pair, &format!("serve {}", length.as_millis()));
        let read = |subject: &Subject| {
            let pid = Some(subject.pid()).filter(|_| !subject.has_failed)?;
            Some((memory(pid), millis(cpu_beside_main_thread(pid))))
        };
        pair.each_ref().map(read)
    };
    let mut readings = vec![serve(&mut pair, WINDOW)];
    ask_both(&mut pair, "start");
    // Each reading is taken half-way between the ends of two windows.
    serve(&mut pair, WINDOW / 2);
    readings.extend((0..windows).map(|_| serve(&mut pair, WINDOW)));

    [0, 1].map(|side| {
        let files = pair[side].folder.path().read_dir().unwrap().count();
        let delivered = collectors[side].as_ref().map_or(files, Collector::pushes);
        assert!(delivered > 0 || pair[side].has_failed, "{} delivered nothing", pair[side].name);
        let readings = Vec::from_iter(readings.iter().filter_map(|pair| pair[side]));
        let (before, steady) = (readings[0].0.now, &readings[readings.len() / 2..]);
        Footprint {
            title: pair[side].title(),
            kept: steady.iter().map(|(memory, _)| memory.now - before).collect(),
            peak: readings[readings.len() - 1].0.peak - before,
            first_window: readings.get(1).map_or(f64::NAN, |(_, cpu)| cpu - readings[0].1),
            steady_windows: steady.windows(2).map(|two| two[1].1 - two[0].1).collect(),
        }
    })
}
