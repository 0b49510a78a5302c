//! Keeping the sources of a merge apart. The `Merger` adds to each sample labels that name its
//! source's process, executable or time, so that only samples that agree in them are summed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Builder, Header, Label, Profile};

/// A way in which the sources of a [`Merger`](super::Merger) may differ.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MergeKey {
    /// The origin's process id, as [`Label::PID`]. A second process with pid 1 gets `1#2`.
    Process,
    /// The path of the main executable, as [`Label::APPLICATION`].
    Application,
    /// The origin's label of this name.
    Label(String),
    /// The time, as [`Label::WINDOW_START`] and [`Label::WINDOW_END`]: a flame graph's timeline.
    /// A profile joins the window in which it starts, or else opens one of this length. With a
    /// length of zero, each profile is its own window.
    Time(Duration),
}

#[derive(Default)]
pub(super) struct Separator {
    keys: Vec<MergeKey>,
    window_starts: BTreeSet<i64>,
    /// The processes that have had each pid, in the order of their first profiles.
    processes: BTreeMap<u32, Vec<Option<u64>>>,
}

impl Separator {
    pub fn new(keys: Vec<MergeKey>) -> Self {
        Self { keys, ..Self::default() }
    }

    /// The labels that say where the samples of `source` came from, in the ids of `target`.
    pub fn labels(&mut self, source: &Profile, target: &mut Builder) -> Vec<Label> {
        let (origin, mut labels) = (source.origin(), Vec::new());
        for key in &self.keys {
            match key {
                MergeKey::Process => {
                    let Some(pid) = origin.pid else { continue };
                    let known = self.processes.entry(pid).or_default();
                    known.extend((!known.contains(&origin.process)).then_some(origin.process));
                    labels.push(
                        match known.iter().take_while(|it| **it != origin.process).count() {
                            0 => target.id_label(Label::PID, pid.into()),
                            earlier => {
                                target.text_label(Label::PID, &format!("{pid}#{}", earlier + 1))
                            }
                        },
                    );
                }
                MergeKey::Application => {
                    let path = source.executable();
                    labels.extend(path.map(|path| target.text_label(Label::APPLICATION, path)));
                }
                MergeKey::Label(key) => {
                    labels.extend(origin.labels.get(key).map(|it| target.text_label(key, it)));
                }
                MergeKey::Time(step) => {
                    let bounds = window(source.header(), &mut self.window_starts, *step);
                    let keys = [Label::WINDOW_START, Label::WINDOW_END];
                    for (time, key) in bounds.into_iter().flatten().zip(keys) {
                        let [key, unit] = [key, "nanoseconds"].map(|text| target.string(text));
                        labels.push(Label::number(key, time, unit));
                    }
                }
            }
        }
        labels
    }
}

/// A fixed grid would drift against the profiles, and leave some windows empty and others double.
fn window(header: &Header, starts: &mut BTreeSet<i64>, length: Duration) -> Option<[i64; 2]> {
    let own = header.time_range()?;
    if length.is_zero() {
        return Some([own.start, own.end]);
    }
    let length = i64::try_from(length.as_nanos()).unwrap_or(i64::MAX);
    // A little way in, so that a profile that starts a moment early does not join the one before.
    let probe = own.start + (own.end - own.start) / 8;
    let open =
        starts.range(..=probe).next_back().filter(|start| probe < start.saturating_add(length));
    let start = open.copied().unwrap_or(own.start);
    starts.insert(start);
    Some([start, start.saturating_add(length)])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Merger;
    use crate::profile::testing::{profile_of, stacks};

    #[test]
    fn sources_stay_apart_and_a_sample_keeps_its_own_label() {
        let step = MergeKey::Time(Duration::from_nanos(20));
        let mut merger =
            Merger::separating(vec![MergeKey::Process, MergeKey::Label("host".into()), step]);
        for (pid, time, sample) in [(1, 100, "a 1"), (1, 109, "a 2"), (2, 119, "a host=own 4")] {
            let mut profile = profile_of(&[sample]);
            let header = profile.header_mut();
            (header.time_nanos, header.duration_nanos) = (time, 10);
            header.comments = vec![format!("pid={pid}"), "label:host=web".into()];
            merger.add(&profile).unwrap();
        }
        assert_eq!(
            stacks(&merger.finish()),
            [
                "a host=own pid=2 window_end=139 window_start=119 4",
                "a host=web pid=1 window_end=120 window_start=100 3",
            ]
        );
    }

    #[test]
    fn windows_stay_even_when_profiles_drift() {
        for actual in [970, 1030] {
            let mut merger = Merger::separating(vec![MergeKey::Time(Duration::from_nanos(1000))]);
            for start in (1..=100).flat_map(|window| [window * actual, window * actual + 500]) {
                let mut profile = profile_of(&["a 1"]);
                let header = profile.header_mut();
                (header.time_nanos, header.duration_nanos) = (start, actual);
                merger.add(&profile).unwrap();
            }
            let sums: Vec<_> = merger.finish().samples().map(|sample| sample.values[0]).collect();
            assert_eq!(sums, [2; 100]);
        }
    }
}
