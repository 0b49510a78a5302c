//! When the open waits of one site began, in few entries however many there are.

use std::collections::BTreeMap;
use std::time::Duration;

use super::units::Time;

/// Waits whose ages differ by less than one part in this many share an entry.
const PRECISION: u32 = 10;

/// By the earliest start of each entry: its latest start, and the sum of its weights.
#[derive(Default)]
pub(super) struct Ages(BTreeMap<Time, (Time, i64)>);

impl Ages {
    /// A negative weight takes back what was added with the same start.
    pub(super) fn add(&mut self, began: Time, weight: i64) {
        let around = self.0.range(..=began).next_back().filter(|(_, (last, _))| began <= *last);
        let first = around.map_or(began, |(&first, _)| first);
        let (_, sum) = self.0.entry(first).or_insert((began, 0));
        *sum += weight;
        if *sum == 0 {
            self.0.remove(&first);
        }
    }

    /// The greatest age and the weight of each entry that is at least `least` old, oldest first.
    pub(super) fn older_than(&mut self, least: Duration, now: Time) -> Vec<(Duration, i64)> {
        let mut merged: Vec<(Time, (Time, i64))> = Vec::new();
        while let Some(entry) = self.0.first_entry().filter(|it| now.since(*it.key()) >= least) {
            let (first, (last, weight)) = entry.remove_entry();
            match merged.last_mut() {
                Some((oldest, sum)) if last.since(*oldest) <= now.since(last) / PRECISION => {
                    *sum = (last, sum.1 + weight);
                }
                _ => merged.push((first, (last, weight))),
            }
        }
        self.0.extend(merged.iter().copied());
        merged.into_iter().map(|(first, (_, weight))| (now.since(first), weight)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_of_starts_takes_few_entries_and_each_can_be_taken_back() {
        let (second, mut ages) = (Duration::from_secs(1), Ages::default());
        let at = |seconds: u32| Time::default() + second * seconds;
        (0..86_400).for_each(|start| ages.add(at(start), 1));
        let entries = ages.older_than(second, at(86_400));
        assert!(entries.len() < 120, "{}", entries.len());
        assert_eq!((entries[0].0, entries.iter().map(|it| it.1).sum()), (second * 86_400, 86_400));

        (0..86_400).filter(|&start| start != 43_200).for_each(|start| ages.add(at(start), -1));
        let [(age, 1)] = ages.older_than(second, at(86_400))[..] else { panic!("not one is left") };
        assert!((43_200..=47_520).contains(&age.as_secs()), "{age:?}");
    }
}
