//! Watches a profiler's threads for the most CPU time that they use in 100 ms.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use harness::process::{cpu_beside_main_thread, millis};

const SPAN: Duration = Duration::from_millis(100);
const STARTING: Duration = Duration::from_secs(5);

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

    /// In milliseconds: in its first five seconds, and after them.
    pub fn worst(self) -> [f64; 2] {
        drop(self.0);
        // The watcher panics if the profiler's program has crashed.
        let Ok(readings) = self.1.join() else { return [f64::NAN; 2] };
        let mut worst = [0.0_f64; 2];
        for (index, &(from, before)) in readings.iter().enumerate() {
            if let Some(&(to, after)) = readings[index..].iter().find(|it| it.0 >= from + SPAN) {
                let used = millis(after.saturating_sub(before)) * SPAN.div_duration_f64(to - from);
                let phase = &mut worst[usize::from(from >= STARTING)];
                *phase = phase.max(used);
            }
        }
        worst
    }
}
