//! How finely a flame graph's timeline divides the time.

use std::time::Duration;

use super::source::ProfileSource;

/// About as many bars as a timeline should have.
const BARS: i64 = 120;

/// The time that one bar covers: a whole number of the sources' windows, so that bars are even.
pub fn step(sources: &[ProfileSource]) -> Duration {
    let window = |source: &ProfileSource| {
        let decoded =
            || source.regular_path().and_then(|_| source.decode().ok()?.header().time_range());
        source.peek_time().or_else(decoded)
    };
    let mut windows: Vec<_> = sources.iter().filter_map(window).collect();
    windows.sort_by_key(|window| window.start);
    let (mut covered, mut reached) = (0_i64, i64::MIN);
    for window in &windows {
        covered =
            covered.saturating_add(window.end.saturating_sub(window.start.max(reached)).max(0));
        reached = reached.max(window.end);
    }
    let mut lengths: Vec<_> = windows.iter().map(|window| window.end - window.start).collect();
    lengths.sort_unstable();
    let usual = lengths.get(lengths.len() / 2).copied().unwrap_or(0);
    let step = usual * (covered.saturating_sub(1) / BARS / usual.max(1) + 1);
    Duration::from_nanos(step as u64)
}
