//! Keeping levels, such as memory in use, from being summed over time. A level counts once for each
//! process, as of that process's last file, unless its snapshots show that it had ended by the end.
//! Of a peak, only the highest window counts.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use crate::profile::{Gauge, ValueType, WindowState};

use super::plan::{Accepted, hull};
use super::summary::ProcessKey;

#[derive(Clone)]
struct Process<T> {
    /// The levels of its last file.
    last: T,
    /// The time of all its files.
    time: Range<i64>,
    longest_window: i64,
    /// The agent wrote its files, so their end is its own. A scrape says nothing of that.
    is_series: bool,
    unexplained_growth: Option<i64>,
}

#[derive(Clone)]
struct Peak<T> {
    values: T,
    /// Its height before any filter, and then what settles a tie.
    rank: (i64, i64, Rc<ProcessKey>),
}

/// The levels of some files that may yet count. `T` is the values of one file, or stands for them.
#[derive(Clone)]
pub struct Levels<T> {
    processes: BTreeMap<Rc<ProcessKey>, Process<T>>,
    peak: Option<Peak<T>>,
}

impl<T> Default for Levels<T> {
    fn default() -> Self {
        Self { processes: BTreeMap::new(), peak: None }
    }
}

impl Levels<Accepted> {
    /// Leaves zeros in place of the file's levels, if it has any, and returns them with no duration.
    pub fn take_from(file: &mut Accepted, is_series: bool) -> Option<(Rc<ProcessKey>, Self)> {
        let types = file.profile.sample_types();
        types.iter().find(|each| each.is_level())?;
        let height = types.iter().rposition(ValueType::is_peak).map(|index| file.totals[index]);
        let header = file.profile.header();
        let time = header.time_nanos..header.time_nanos.saturating_add(header.duration_nanos);
        // Only files that are known to be of one process replace each other.
        let (key, longest_window) = (Rc::new(ProcessKey::of(&file.origin)?), header.duration_nanos);
        let only = |is_kept: fn(&ValueType) -> bool| {
            let mut part = file.clone();
            part.profile.header_mut().duration_nanos = 0;
            clear(&mut part, |each| !is_kept(each));
            part
        };
        let peak = height.map(|height| Peak {
            values: only(ValueType::is_peak),
            rank: (height, time.end, key.clone()),
        });
        let last = only(|each| each.is_level() && !each.is_peak());
        let unexplained_growth = file.profile.header().gauge(Gauge::UnexplainedGrowth);
        clear(file, ValueType::is_level);
        let processes =
            [(key.clone(), Process { last, time, longest_window, is_series, unexplained_growth })]
                .into();
        Some((key, Self { processes, peak }))
    }

    /// The latest of the processes that do not count because they were killed: its end, and its levels.
    pub fn last_killed(&self) -> Option<(i64, &Accepted)> {
        let running = Vec::from_iter(self.running().map(std::ptr::from_ref));
        let ended = self
            .processes
            .values()
            .filter(|&process| !running.contains(&std::ptr::from_ref(process)));
        let killed =
            ended.filter(|process| process.last.origin.window == Some(WindowState::Abandoned));
        killed.map(|process| (process.time.end, &process.last)).max_by_key(|&(end, _)| end)
    }
}

impl<T> Levels<T> {
    /// Adds the levels of more files, and drops those that can no longer count.
    pub fn add(&mut self, more: Self) {
        for (key, new) in more.processes {
            let process = match self.processes.remove(&key) {
                None => new,
                Some(old) => Process {
                    last: if new.time.end >= old.time.end { new.last } else { old.last },
                    time: hull(Some(old.time), &new.time),
                    longest_window: old.longest_window.max(new.longest_window),
                    is_series: old.is_series || new.is_series,
                    unexplained_growth: sum([old.unexplained_growth, new.unexplained_growth]),
                },
            };
            self.processes.insert(key, process);
        }
        self.peak =
            self.peak.take().into_iter().chain(more.peak).max_by(|a, b| a.rank.cmp(&b.rank));
    }

    /// The levels that count.
    pub fn counted(&self) -> impl Iterator<Item = &T> {
        let last = self.running().map(|process| &process.last);
        last.chain(self.peak.iter().map(|peak| &peak.values))
    }

    /// That of the processes which count. Each of the others grew as it started.
    pub fn unexplained_growth(&self) -> Option<i64> {
        sum(self.running().map(|process| process.unexplained_growth))
    }

    /// How many processes do not count.
    pub fn ended(&self) -> usize {
        self.processes.len() - self.running().count()
    }

    fn running(&self) -> impl Iterator<Item = &Process<T>> {
        let series = self.processes.values().filter(|process| process.is_series);
        let times = series.map(|process| process.time.clone());
        let newest =
            times.max_by_key(|time| (time.end, -i128::from(time.start))).unwrap_or_default();
        // One that ended before the newest began was replaced by it. One whose next window is
        // overdue has ended since.
        self.processes.values().filter(
            move |Process { time, longest_window, is_series, .. }| {
                !is_series
                    || time.end == newest.end
                    || time.end > newest.start
                        && time.end.saturating_add(*longest_window) >= newest.end
            },
        )
    }

    /// The same levels, with something else standing for their values.
    pub fn try_map<U, E>(self, mut map: impl FnMut(T) -> Result<U, E>) -> Result<Levels<U>, E> {
        let mut mapped = Levels::default();
        for (key, Process { last, time, longest_window, is_series, unexplained_growth }) in
            self.processes
        {
            let process =
                Process { last: map(last)?, time, longest_window, is_series, unexplained_growth };
            mapped.processes.insert(key, process);
        }
        if let Some(Peak { values, rank }) = self.peak {
            mapped.peak = Some(Peak { values: map(values)?, rank });
        }
        Ok(mapped)
    }
}

fn clear(file: &mut Accepted, is_cleared: impl Fn(&ValueType) -> bool) {
    file.profile.clear_values(&is_cleared);
    let totals = file.totals.iter_mut().zip(file.profile.sample_types());
    totals.filter(|(_, each)| is_cleared(each)).for_each(|(total, _)| *total = 0);
}

fn sum(values: impl IntoIterator<Item = Option<i64>>) -> Option<i64> {
    values.into_iter().flatten().reduce(i64::saturating_add)
}
