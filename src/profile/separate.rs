//! What a merge can keep apart, by turning a fact about each source into a label on its samples.

use std::time::Duration;

use super::{Builder, Header, Label, Profile};

/// A way in which the sources of a [`Merger`](super::Merger) may differ.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Separate {
    /// The origin's process id, as [`Label::PID`].
    Process,
    /// The path of the main executable, as [`Label::APPLICATION`].
    Application,
    /// The origin's label of this name.
    Label(String),
    /// The time, as [`Label::WINDOW_START`] and [`Label::WINDOW_END`]: a flame graph's timeline.
    /// Time is cut into steps of this length from the first profile's start, and a profile goes to
    /// the step that holds its middle. With a step of zero, each profile is its own window.
    Time(Duration),
}

/// The labels that say where the samples of `source` came from, in the ids of `target`.
pub(super) fn source_labels(
    separate: &[Separate],
    source: &Profile,
    first_time_nanos: i64,
    target: &mut Builder,
) -> Vec<Label> {
    let mut labels = Vec::new();
    for way in separate {
        match way {
            Separate::Process => {
                let pid = source.origin().pid;
                labels.extend(pid.map(|pid| target.id_label(Label::PID, pid.into())));
            }
            Separate::Application => {
                let path = source.executable();
                labels.extend(path.map(|path| target.text_label(Label::APPLICATION, path)));
            }
            Separate::Label(key) => {
                let value = source.origin().labels.remove(key);
                labels.extend(value.map(|value| target.text_label(key, &value)));
            }
            Separate::Time(step) => {
                let bounds = window(source.header(), first_time_nanos, *step).into_iter().flatten();
                for (key, time) in [Label::WINDOW_START, Label::WINDOW_END].into_iter().zip(bounds)
                {
                    labels.push(Label::number(
                        target.string(key),
                        time,
                        target.string("nanoseconds"),
                    ));
                }
            }
        }
    }
    labels
}

fn window(header: &Header, first_time_nanos: i64, step: Duration) -> Option<[i64; 2]> {
    let own = header.time_range()?;
    if step.is_zero() {
        return Some([own.start, own.end]);
    }
    let (step, first) = (step.as_nanos() as i128, i128::from(first_time_nanos));
    let middle = i128::from(own.start.midpoint(own.end));
    let start = first + (middle - first).div_euclid(step) * step;
    Some([start.try_into().ok()?, (start + step).try_into().ok()?])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Merger;
    use crate::profile::testing::{profile_of, stacks};

    #[test]
    fn sources_stay_apart_and_a_sample_keeps_its_own_label() {
        let step = Separate::Time(Duration::from_nanos(20));
        let mut merger =
            Merger::separating([Separate::Process, Separate::Label("host".into()), step]);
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
                "a host=own pid=2 window_end=140 window_start=120 4",
                "a host=web pid=1 window_end=120 window_start=100 3",
            ]
        );
    }
}
