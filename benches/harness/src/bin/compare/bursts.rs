//! Watches a profiler's threads for the most CPU time that they use in 100 ms, and for their early cost.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use harness::process::{cpu_beside_main_thread, millis};

const SPAN: Duration = Duration::from_millis(100);
const STARTING: Duration = Duration::from_secs(5);
const EARLY: [Duration; 2] = [Duration::from_secs(15), Duration::from_secs(35)];

pub struct Bursts(Sender<()>, JoinHandle<Vec<(Duration, Duration)>>);

impl Bursts {
    /// The profiler is just about to start.
    pub fn watch(pid: u32) -> Self {
        let ((stop, stopped), began) = (mpsc::channel(), Instant::now());
        let read = move || {
            let mut readings = vec![(Duration::ZERO, cpu_beside_main_thread(pid))];
            while stopped.recv_timeout(SPAN / 10) == Err(RecvTimeoutError::Timeout) {
                readings.push((began.elapsed(), cpu_beside_main_thread(pid)));
            }
            readings
        };
        Self(stop, thread::spawn(read))
    }

    /// The worst milliseconds in its first five seconds and after them, and its early percentage of a core.
    pub fn finish(self) -> [f64; 3] {
        drop(self.0);
        // The watcher panics if the profiler's program has crashed.
        let Ok(readings) = self.1.join() else { return [f64::NAN; 3] };
        let mut worst = [0.0_f64; 2];
        for (index, &(from, before)) in readings.iter().enumerate() {
            if let Some(&(to, after)) = readings[index..].iter().find(|it| it.0 >= from + SPAN) {
                let used = millis(after.saturating_sub(before)) * SPAN.div_duration_f64(to - from);
                let phase = &mut worst[usize::from(from >= STARTING)];
                *phase = phase.max(used);
            }
        }
        let [from, to] = EARLY.map(|at| readings.iter().find(|it| it.0 >= at));
        let early = from.zip(to).map(|(from, to)| (to.1 - from.1).div_duration_f64(to.0 - from.0));
        [worst[0], worst[1], 100.0 * early.unwrap_or(f64::NAN)]
    }
}
