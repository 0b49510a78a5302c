//! Work that shows what the kernel takes from a thread.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use crate::process::thread_cpu;

/// The percentage of its time that a spinning thread loses to interrupts and signals.
pub fn interrupted_share(length: Duration) -> f64 {
    /// A longer gap between two readings of the clock is another thread's turn.
    const INTERRUPTION: std::ops::Range<Duration> =
        Duration::from_micros(1)..Duration::from_micros(100);
    let (began, mut lost, mut away) = (Instant::now(), Duration::ZERO, Duration::ZERO);
    let mut last = began;
    while last - began < length + away {
        let now = Instant::now();
        match now - last {
            gap if INTERRUPTION.contains(&gap) => lost += gap,
            gap if gap >= INTERRUPTION.end => away += gap,
            _ => {}
        }
        last = now;
    }
    100.0 * lost.div_duration_f64(length)
}

/// The microseconds of CPU time that a sleep and a wake take, as two threads on one CPU take turns.
pub fn switch_micros(length: Duration) -> f64 {
    let ((ping, pinged), (pong, ponged)) = (mpsc::sync_channel(1), mpsc::sync_channel(1));
    let other = thread::spawn(move || pinged.iter().for_each(|()| pong.send(()).unwrap()));
    // The agent gives a new thread its clock within a second.
    thread::sleep(Duration::from_millis(1100));
    let (before, mut turns) = (thread_cpu(), 0);
    while thread_cpu() - before < length / 2 {
        (0..1000).for_each(|_| (ping.send(()).unwrap(), ponged.recv().unwrap()).1);
        turns += 1000;
    }
    let micros = (thread_cpu() - before).as_secs_f64() * 1e6 / f64::from(turns);
    drop(ping);
    other.join().unwrap();
    micros
}
