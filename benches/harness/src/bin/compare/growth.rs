//! The memory that pilotlight adds to the example service over a thousand short windows.

use harness::process::memory;

use crate::subject::{OURS, Subject};

const WINDOW_MILLIS: u64 = 200;
const WINDOWS_A_READING: u64 = 100;

pub fn measure() {
    // The history holds thirty windows, as it does by default.
    let (window, history) = (format!("{WINDOW_MILLIS}ms"), format!("{}ms", 30 * WINDOW_MILLIS));
    let settings = [("PILOTLIGHT_WINDOW", &*window), ("PILOTLIGHT_HISTORY", &*history)];
    let mut subject = Subject::spawn(OURS, "service", settings);
    subject.ask("serve 5000");
    let before = memory(subject.pid()).now;
    subject.ask("start");
    let reading = |_| {
        subject.ask(&format!("serve {}", WINDOWS_A_READING * WINDOW_MILLIS));
        format!("{:.1}", memory(subject.pid()).now - before)
    };
    let readings = Vec::from_iter((0..10).map(reading)).join(", ");
    println!("MiB kept after each {WINDOWS_A_READING} windows of {window}: {readings}");
}
