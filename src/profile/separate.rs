//! Keeping the sources of a merge apart. The `Merger` adds to each sample labels that name its
//! source's process, executable or labels, so that only samples that agree in them are summed.

use std::collections::BTreeMap;

use super::{Builder, Label, Profile};

/// A way in which the sources of a [`Merger`](super::Merger) may differ.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MergeKey {
    /// The origin's process id, as [`Label::PID`]. A second process with pid 1 gets `1#2`.
    Process,
    /// The path of the main executable, as [`Label::APPLICATION`].
    Application,
    /// The origin's label of this name.
    Label(String),
}

#[derive(Default)]
pub(super) struct Separator {
    keys: Vec<MergeKey>,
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
            }
        }
        labels
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Merger;
    use crate::profile::testing::{profile_of, stacks};

    #[test]
    fn sources_stay_apart_and_a_sample_keeps_its_own_label() {
        let mut merger =
            Merger::separating(vec![MergeKey::Process, MergeKey::Label("host".into())]);
        for (pid, sample) in [(1, "a 1"), (1, "a 2"), (2, "a host=own 4")] {
            let mut profile = profile_of(&[sample]);
            profile.header_mut().comments = vec![format!("pid={pid}"), "label:host=web".into()];
            merger.add(&profile).unwrap();
        }
        assert_eq!(stacks(&merger.finish()), ["a host=own pid=2 4", "a host=web pid=1 3"]);
    }
}
