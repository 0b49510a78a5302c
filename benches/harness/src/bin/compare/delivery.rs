//! What the kernel takes to fire a CPU timer and deliver its signal.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use harness::statistics::Values;
use harness::timer;

const LENGTH: Duration = Duration::from_secs(10);
/// A longer gap between two readings of the clock is an interruption.
const SHORTEST_GAP: Duration = Duration::from_micros(1);

/// In nanoseconds: how much longer a spinning thread is away for a tick that has a signal for an empty
/// handler than for one that has none.
pub fn nanos() -> f64 {
    static SIGNALS: AtomicU64 = AtomicU64::new(0);
    unsafe extern "C" fn count(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
        SIGNALS.fetch_add(1, Relaxed);
    }
    timer::install(count);
    let mut gaps = [(); 2].map(|()| Vec::with_capacity(1 << 16));
    timer::during(|| {
        let began = Instant::now();
        let (mut last, mut signals) = (began, SIGNALS.load(Relaxed));
        while last - began < LENGTH {
            let now = Instant::now();
            if now - last > SHORTEST_GAP {
                let had_signal = std::mem::replace(&mut signals, SIGNALS.load(Relaxed)) != signals;
                gaps[usize::from(had_signal)].push((now - last).as_nanos() as f64);
            }
            last = now;
        }
    });
    let [plain, signalled] = gaps.map(|gaps| Values::from_iter(gaps).median());
    signalled - plain
}
