//! Keeping the files' time apart while they are summed, for a flame graph's [`Timeline`].

mod bars;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use super::levels::Levels;
use super::plan::Accepted;
use super::source::ProfileSource;
use super::summary::ProcessKey;
use crate::profile::{Error, Measures, Merger};
use crate::report::{Bar, CountedSlice, SLICE_LABEL, Slice, Timeline};

#[derive(Clone, Default)]
struct BarFiles {
    windows: Vec<Range<i64>>,
    unfiltered_totals: Vec<i64>,
    /// Each stands as its position in [`TimelineBuilder::level_totals`].
    levels: Levels<usize>,
}

/// The flows of bar `n` get the slice label `n`, and the levels get those after the last bar's.
pub struct TimelineBuilder {
    times: Vec<Range<i64>>,
    bars: Vec<BarFiles>,
    /// The time of a file was not known beforehand, as that of a pipe is not.
    has_stray_file: bool,
    /// Each process's latest bar, whose levels a later file may yet replace.
    open: BTreeMap<Rc<ProcessKey>, (usize, Levels<Accepted>)>,
    /// Those of the sum, which change when a file lacks a sample type or has a finer unit.
    measures: Option<Measures>,
    pub levels: Merger,
    level_totals: Vec<Vec<i64>>,
}

impl TimelineBuilder {
    pub fn new(sources: &[ProfileSource]) -> Self {
        let window = |source: &ProfileSource| {
            let decoded =
                || source.regular_path().and_then(|_| source.decode().ok()?.header().time_range());
            source.peek_time().or_else(decoded)
        };
        let windows = sources.iter().filter(|_| sources.len() > 1).filter_map(window);
        let times = bars::divide(windows.collect());
        Self {
            bars: vec![BarFiles::default(); times.len()],
            times,
            has_stray_file: false,
            open: BTreeMap::new(),
            measures: None,
            levels: Merger::default(),
            level_totals: Vec::new(),
        }
    }

    fn place(&self, file: &Accepted) -> Option<(usize, Range<i64>)> {
        let window = file.profile.header().time_range()?;
        Some((bars::bar_of(&self.times, &window)?, window))
    }

    /// The label with which to merge a file's flows.
    pub fn label(&self, file: &Accepted) -> Option<(&'static str, i64)> {
        self.place(file).map(|(bar, _)| (SLICE_LABEL, bar as i64))
    }

    /// Takes note of a file whose flows were merged, and of the levels that were taken from it.
    pub fn add(
        &mut self,
        file: &Accepted,
        levels: Option<&(Rc<ProcessKey>, Levels<Accepted>)>,
    ) -> Result<(), Error> {
        let Some((bar, window)) = self.place(file) else {
            self.has_stray_file = true;
            return Ok(());
        };
        self.convert(Measures::of(&file.profile))?;
        let BarFiles { windows, unfiltered_totals: sums, .. } = &mut self.bars[bar];
        windows.push(window);
        sums.resize(file.totals.len(), 0);
        sums.iter_mut().zip(&file.totals).for_each(|(sum, it)| *sum = sum.saturating_add(*it));

        let Some((process, levels)) = levels.cloned() else { return Ok(()) };
        let (open_bar, open) = self.open.entry(process).or_insert((bar, Levels::default()));
        if *open_bar == bar {
            open.add(levels);
            return Ok(());
        }
        let closed = (std::mem::replace(open_bar, bar), std::mem::replace(open, levels));
        self.close(closed)
    }

    fn convert(&mut self, to: Measures) -> Result<(), Error> {
        let Some(from) = self.measures.replace(to.clone()).filter(|from| *from != to) else {
            return Ok(());
        };
        let flows = self.bars.iter_mut().map(|bar| &mut bar.unfiltered_totals);
        for totals in flows.chain(&mut self.level_totals) {
            *totals = from.convert(totals, &to)?;
        }
        self.levels.convert(&to)
    }

    fn close(&mut self, (bar, levels): (usize, Levels<Accepted>)) -> Result<(), Error> {
        let levels = levels.try_map(|mut file| {
            if let Some(to) = &self.measures {
                file.totals = Measures::of(&file.profile).convert(&file.totals, to)?;
                file.profile.convert(to)?;
            }
            let position = self.level_totals.len();
            let label = (SLICE_LABEL, (self.times.len() + position) as i64);
            self.level_totals.push(file.totals);
            self.levels.add_labelled(&file.profile, Some(label)).map(|()| position)
        })?;
        self.bars[bar].levels.add(levels);
        Ok(())
    }

    /// `None` unless there is a choice of bars.
    pub fn finish(mut self) -> Result<Option<Timeline>, Error> {
        std::mem::take(&mut self.open).into_values().try_for_each(|open| self.close(open))?;
        let used = (0..self.bars.len()).filter(|&bar| !self.bars[bar].windows.is_empty());
        let used = Vec::from_iter(used);
        if self.has_stray_file || used.len() < 2 {
            return Ok(None);
        }
        let last = used[used.len() - 1];
        let ends = self.bars[last].windows.iter().map(|window| window.end);
        self.times[last].end = ends.fold(self.times[last].end, i64::max);
        let mut counted = counted_levels(&Vec::from_iter(used.iter().map(|&it| &self.bars[it])));
        let levels = BTreeSet::from_iter(counted.iter().flatten().map(|it| it.slice));
        let levels = Vec::from_iter(levels);
        for each in counted.iter_mut().flatten() {
            each.slice = used.len() + levels.partition_point(|&level| level < each.slice);
        }
        let flows = used.iter().map(|&bar| (bar, &self.bars[bar].unfiltered_totals));
        let levels = levels.iter().map(|&it| (self.times.len() + it, &self.level_totals[it]));
        let slices = flows.chain(levels).map(|(label, totals)| Slice {
            label: label as i64,
            unfiltered_totals: totals.clone(),
        });
        let slices = slices.collect();
        let bars = used.iter().map(|&bar| self.bar(bar)).collect();
        Ok(Some(Timeline { bars, slices, counted, levels: self.levels.finish() }))
    }

    fn bar(&self, bar: usize) -> Bar {
        let time = self.times[bar].clone();
        let length = |window: &Range<i64>| window.end.saturating_sub(window.start).max(0);
        let duration_nanos = self.bars[bar].windows.iter().map(length).fold(0, i64::saturating_add);
        let all = self.bars.iter().flat_map(|bar| &bar.windows);
        let overlaps = all.map(|it| length(&(it.start.max(time.start)..it.end.min(time.end))));
        let processes = overlaps.map(|it| it as f64).sum::<f64>() / length(&time).max(1) as f64;
        Bar { time, duration_nanos, seconds: duration_nanos as f64 / 1e9 / processes.max(1.0) }
    }
}

/// Asks the rule of [`Levels`] about every range of bars, so that the page needs no rule of its own.
fn counted_levels(bars: &[&BarFiles]) -> Vec<Vec<CountedSlice>> {
    let ending_at = |last: usize| {
        let (mut range, mut counted) = (Levels::default(), Vec::<CountedSlice>::new());
        let mut latest_entry = BTreeMap::<usize, usize>::new();
        for first in (0..=last).rev() {
            range.add(bars[first].levels.clone());
            for &slice in range.counted() {
                match latest_entry.get(&slice).map(|&entry| &mut counted[entry].first_bars) {
                    Some(firsts) if firsts.start == first + 1 => firsts.start = first,
                    _ => {
                        latest_entry.insert(slice, counted.len());
                        counted.push(CountedSlice { slice, first_bars: first..first + 1 });
                    }
                }
            }
        }
        counted
    };
    (0..bars.len()).map(ending_at).collect()
}
