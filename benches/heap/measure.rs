//! The clock and the statistics of both benchmarks.

/// Seconds of CPU time that the calling thread has used.
pub fn thread_cpu() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: writes `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// The median, and half the width of its 95% confidence interval.
pub fn median(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    let (middle, reach) = (values.len() / 2, (values.len() as f64).sqrt() as usize);
    (values[middle], (values[middle + reach] - values[middle - reach]) / 2.0)
}
