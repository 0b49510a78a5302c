//! The headers of reports and diffs, as lines that the terminal and the flame graph both show.

use crate::cli::input::{Loaded, Part};
use crate::cli::terminal::units;
use crate::report::{Event, HeaderLine, Topic};

/// Durations that differ by more than this factor make a comparison of raw values misleading.
const SIMILAR_DURATIONS: f64 = 1.1;

impl Loaded {
    /// The header of a report of the chosen sample type.
    pub fn header(&self) -> Vec<HeaderLine> {
        let total = match self.events().unwrap_or_default()[..] {
            [(part, event)] => Some(part.total_line(event)),
            _ => None,
        };
        [self.source_line("")].into_iter().chain(total).chain(self.caveats()).collect()
    }

    /// What a reader should know before trusting the figures of the chosen sample type.
    pub fn caveats(&self) -> Vec<HeaderLine> {
        let events = self.events().unwrap_or_default();
        let of_events = events.into_iter().flat_map(|(part, event)| part.caveats(event));
        distinct(self.notes.iter().cloned().chain(of_events))
    }

    fn source_line(&self, lead: &str) -> HeaderLine {
        Topic::Source.line(format!("{lead}{}", self.summary.describe()))
    }
}

impl Part {
    /// `cpu: 13.0s in 30.1s`
    pub fn total_line(&self, event: Event<'_>) -> HeaderLine {
        let (value_type, nanos) = (event.value_type(), self.profile.header().duration_nanos);
        let total = units::value(self.profile.total(event.sample_index), &value_type.unit);
        let duration = (nanos > 0).then(|| format!(" in {}", units::duration(nanos)));
        Topic::Total.line(format!("{}: {total}{}", value_type.name, duration.unwrap_or_default()))
    }

    /// The caveats of any one of its sample types. [`Loaded::notes`] has those that hold for all.
    pub fn caveats(&self, event: Event<'_>) -> Vec<HeaderLine> {
        let mut lines = Vec::new();
        let (name, index) = (&event.value_type().name, event.sample_index);
        let (kept, all) = (self.profile.total(index), self.unfiltered_totals[index]);
        if kept != all {
            let (share, all) =
                (units::share(kept, all), units::value(all, &event.value_type().unit));
            lines.push(Topic::Kept.line(format!(
                "The filters kept {share} of {all} ({name}); shares are of what they kept."
            )));
        }
        if event.value_type().is_level() && self.summary.files > 1 {
            let text = match self.summary.processes.len() {
                0 => format!("{name} is summed over the files, since they name no process."),
                _ if event.value_type().is_peak() => {
                    format!("{name} is that of the highest window, not a sum over the files.")
                }
                _ => {
                    let ended = self.summary.describe_ended().map(|text| format!(", and {text}"));
                    let ended = ended.unwrap_or_default();
                    format!("{name} is that at the end, not a sum over the files{ended}.")
                }
            };
            let has_ended =
                self.summary.describe_ended().is_some() && !event.value_type().is_peak();
            lines.push(if has_ended { Topic::Ended } else { Topic::Basis }.line(text));
        }
        if let Some(base) = event.diff_base() {
            let base = units::value(base, &event.value_type().unit);
            let text = format!("This is a saved diff; shares are of its base's total, {base}.");
            lines.push(Topic::Basis.line(text));
        }
        if self.summary.periods.len() > 1 {
            let text = "The files were sampled at different rates; --split event keeps them apart.";
            lines.push(Topic::Basis.line(text));
        }
        lines.extend(super::gauges::lines(self, event));
        lines.extend(HeaderLine::warnings(&self.profile));
        lines.extend(HeaderLine::incomplete(event, &self.coverage(event)));
        lines
    }
}

/// The header of a diff of the chosen sample type.
pub fn of_diff(base: &Loaded, new: &Loaded, normalize: bool) -> Vec<HeaderLine> {
    let mut lines = Vec::new();
    let is_shared = |line: &HeaderLine| base.notes.contains(line) && new.notes.contains(line);
    for (lead, side) in [("Base: ", base), ("New:  ", new)] {
        lines.push(side.source_line(lead));
        lines.extend(side.caveats().into_iter().filter(|line| !is_shared(line)));
    }
    lines.extend(new.notes.iter().filter(|line| is_shared(line)).cloned());
    let [before, after] = [base, new].map(|side| side.events().unwrap_or_default());
    let bases = before.into_iter().zip(after).flat_map(|((base, _), (new, event))| {
        let nanos = [base, new].map(|part| part.profile.header().duration_nanos);
        scaling(event, nanos, normalize)
    });
    lines.extend(distinct(bases));
    lines.push(Topic::Basis.line("Each change is given as a share of the base's total."));
    lines
}

/// Whether the base of a diff was scaled, given the durations of the base and of the new side.
pub fn scaling(event: Event<'_>, nanos: [i64; 2], normalize: bool) -> Option<HeaderLine> {
    let [base, new] = nanos.map(units::duration);
    let (shorter, longer) = (nanos[0].min(nanos[1]), nanos[0].max(nanos[1]));
    let text = if event.value_type().is_level() {
        normalize
            .then(|| format!("{} is no rate, so it is not scaled.", event.value_type().name))?
    } else if normalize {
        format!("The base is scaled from {base} to {new}.")
    } else if shorter > 0 && longer as f64 > shorter as f64 * SIMILAR_DURATIONS {
        format!("The base covers {base} and the new {new}: --normalize compares rates.")
    } else {
        "The base is not scaled.".to_owned()
    };
    Some(Topic::Scaling.line(text))
}

fn distinct(lines: impl Iterator<Item = HeaderLine>) -> Vec<HeaderLine> {
    let mut seen = std::collections::HashSet::new();
    lines.filter(|line| seen.insert(line.text.clone())).collect()
}
