//! The timeline that Grafana draws of what Pyroscope has stored.

use std::collections::{BTreeMap, BTreeSet};

use super::Window;

/// Grafana divides by the step whatever it does not know for a level, if it is in time or in bytes.
pub fn is_drawn_as_a_rate(window: &Window) -> bool {
    let is_known_level =
        window.name == "memory" && window.profile_type == "inuse_space:bytes:space:bytes";
    !is_known_level
        && matches!(window.profile_type.split(':').nth(1), Some("bytes" | "nanoseconds"))
}

/// The sum in each step after `from`. A profile counts wholly in the step in which it begins, and one
/// with the same millisecond as another is taken for its replica.
pub fn steps(windows: &[Window], from_nanos: i64, step_nanos: i64, count: i64) -> Vec<i64> {
    let (mut sums, mut seen) = (BTreeMap::new(), BTreeSet::new());
    for window in windows.iter().filter(|it| seen.insert(it.start_nanos / 1_000_000)) {
        let step = (window.start_nanos - from_nanos - 1).div_euclid(step_nanos);
        *sums.entry(step).or_default() += window.total();
    }
    (0..count).map(|step| sums.get(&step).copied().unwrap_or(0)).collect()
}
