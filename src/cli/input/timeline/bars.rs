//! Dividing the time of some windows into about as many bars as a timeline can show.

use std::ops::Range;

const BARS: usize = 120;

fn middle(window: &Range<i64>) -> i64 {
    window.start.midpoint(window.end)
}

/// The bar of a window: as in a time range of `diff`, the one that has its middle. An open window
/// may have outgrown the bar that was made for it, and then goes by its start.
pub fn bar_of(bars: &[Range<i64>], window: &Range<i64>) -> Option<usize> {
    [middle(window), window.start].into_iter().find_map(|time| {
        let bar = bars.partition_point(|bar| bar.start <= time).checked_sub(1)?;
        (time <= bars[bar].end).then_some(bar)
    })
}

/// Each bar ends where a window does. A fixed grid would drift against the windows, and leave some
/// bars empty and others double.
pub fn divide(mut windows: Vec<Range<i64>>) -> Vec<Range<i64>> {
    let (usual, step) = lengths(&mut windows);
    windows.sort_by_key(middle);
    let (mut bars, mut rest) = (Vec::<Range<i64>>::new(), &windows[..]);
    while let Some(first) = rest.first() {
        let start = bars.last().map_or(first.start, |bar| bar.end.max(first.start));
        let aim = start.saturating_add(step);
        let latest = aim.saturating_add(usual / 8);
        let ends = rest.iter().take_while(|it| middle(it) <= latest).map(|window| window.end);
        let end = ends.filter(|&end| end <= latest).min_by_key(|end| end.abs_diff(aim));
        let end = end.unwrap_or(first.end);
        bars.push(start..end);
        rest = &rest[rest.partition_point(|it| middle(it) < end || middle(it) == middle(first))..];
    }
    // Gaps can leave far more.
    let together = if bars.len() > 2 * BARS { bars.len().div_ceil(BARS) } else { 1 };
    bars.chunks(together).map(|run| run[0].start..run[run.len() - 1].end).collect()
}

/// The usual length of a window, and that of a bar: a whole number of those, so that bars are even.
fn lengths(windows: &mut [Range<i64>]) -> (i64, i64) {
    windows.sort_by_key(|window| window.start);
    let (mut covered, mut reached) = (0_i64, i64::MIN);
    for window in &*windows {
        let added = window.end.saturating_sub(window.start.max(reached));
        (covered, reached) = (covered.saturating_add(added.max(0)), reached.max(window.end));
    }
    let mut lengths = Vec::from_iter(windows.iter().map(|it| it.end.saturating_sub(it.start)));
    lengths.sort_unstable();
    let usual = lengths.get(lengths.len() / 2).copied().unwrap_or(0);
    (usual, usual.saturating_mul(covered.saturating_sub(1) / BARS as i64 / usual.max(1) + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of the windows each bar has.
    fn counts(windows: impl Iterator<Item = Range<i64>>) -> Vec<usize> {
        let windows = Vec::from_iter(windows);
        let bars = divide(windows.clone());
        let mut counts = vec![0; bars.len()];
        windows.iter().for_each(|window| counts[bar_of(&bars, window).unwrap()] += 1);
        counts
    }

    #[test]
    fn a_short_window_has_a_short_bar() {
        let windows = vec![0..300, 300..1300, 1300..2300, 2300..3300, 3300..3400];
        assert_eq!(divide(windows.clone()), windows);
    }

    #[test]
    fn an_open_window_keeps_its_bar_as_it_grows() {
        let bars = divide(vec![10..20, 20..21]);
        assert_eq!([20..28, 30..40, 0..5].map(|it| bar_of(&bars, &it)), [Some(1), None, None]);
    }

    #[test]
    fn a_long_recording_gets_few_even_bars() {
        assert_eq!(counts((0..300).map(|at| at * 1000..at * 1000 + 1000)), [3; 100]);
        assert_eq!(counts((0..600).map(|at| at * 9000..at * 9000 + 1000)), [5; 120]);
        assert_eq!(counts((0..600).map(|at| at..at)), [5; 120]);
    }

    #[test]
    fn each_bar_has_one_window_of_each_process() {
        let process =
            |offset: i64| (0..100).map(move |at| offset + at * 970..offset + (at + 1) * 970);
        assert_eq!(counts([0, 300, 700].into_iter().flat_map(process))[1..100], [3; 99]);
    }

    #[test]
    fn any_windows_get_a_bar() {
        let mut random = fastrand::Rng::with_seed(0);
        for _ in 0..2000 {
            let windows = (0..random.usize(..20)).map(|_| {
                let start = random.i64(-20..60);
                start..start + random.i64(0..12)
            });
            counts(windows);
        }
    }
}
