//! The lines of a header that tell what no stack shows: memory that the profile does not explain, and
//! time in which the process got no CPU.

use chrono::SecondsFormat;

use crate::cli::input::Part;
use crate::cli::terminal::units;
use crate::profile::Gauge;
use crate::report::{Event, HeaderLine, Topic};

/// Less growth than this, or than a tenth of the resident size, is the allocator's slack and the
/// profile's own error.
const LEAST_GROWTH: i64 = 8 << 20;

pub fn lines(part: &Part, event: Event<'_>) -> Vec<HeaderLine> {
    let gauge = |gauge| part.profile.header().gauge(gauge);
    let lines = match &*event.value_type().name {
        "peak_space" | "peak_objects" => {
            vec![gauge(Gauge::PeakTime).map(|at| format!("The peak was at {}.", units::time(at)))]
        }
        "inuse_space" | "inuse_objects" => {
            let earlier = gauge(Gauge::LevelsTime).map(units::time);
            let earlier = earlier.map(|at| format!("This is as of {at}, before the shutdown."));
            vec![earlier, unexplained_memory(part), part.summary.last_killed.map(killed)]
        }
        _ => vec![run_queue_wait(part), throttling(part)],
    };
    lines.into_iter().flatten().map(|text| Topic::Gauge.line(text)).collect()
}

fn killed((end, bytes): (i64, i64)) -> String {
    let until = units::utc(end).to_rfc3339_opts(SecondsFormat::Millis, true);
    let bytes = units::value(bytes, "bytes");
    format!(
        "An earlier process was killed or crashed with {bytes} in use: --until {until} shows it."
    )
}

fn unexplained_memory(part: &Part) -> Option<String> {
    let (header, size) = (part.profile.header(), |bytes| units::value(bytes, "bytes"));
    let resident = header.gauge(Gauge::Resident)?;
    let in_use = part.unfiltered_totals[part.profile.sample_index(Some("inuse_space")).ok()?];
    let rest = resident.saturating_sub(in_use);
    if rest <= 0 {
        return Some(format!("Resident: {}, all of which this profile explains.", size(resident)));
    }
    let trend = match header.gauge(Gauge::UnexplainedGrowth) {
        None => String::new(),
        Some(growth) if growth.saturating_abs() < LEAST_GROWTH.max(resident / 10) => {
            " That part is steady.".into()
        }
        Some(growth @ 1..) => format!(" That part grew by {}.", size(growth)),
        Some(growth) => format!(" That part shrank by {}.", size(growth.saturating_neg())),
    };
    Some(format!(
        "Resident: {}, of which {} is not in this profile: C's malloc, mmap, code, stacks, or freed \
         memory that the allocator keeps.{trend}",
        size(resident),
        size(rest)
    ))
}

/// It matters from a twentieth of the time on, and from a quarter of the CPU time in a process that is
/// mostly idle.
fn run_queue_wait(part: &Part) -> Option<String> {
    let header = part.profile.header();
    let cpu =
        part.profile.sample_index(Some("cpu")).map_or(i64::MAX, |at| part.unfiltered_totals[at]);
    let least = (header.duration_nanos / 20).min(cpu / 4).max(100_000_000);
    let wait = header.gauge(Gauge::RunQueueWait).filter(|&wait| wait >= least)?;
    let [wait, duration] = [wait, header.duration_nanos].map(units::duration);
    Some(format!("Short of CPU: threads were ready and got no CPU for {wait} in {duration}."))
}

fn throttling(part: &Part) -> Option<String> {
    let header = part.profile.header();
    let stopped =
        header.gauge(Gauge::Throttled).filter(|&time| time > header.duration_nanos / 100)?;
    let [stopped, duration] = [stopped, header.duration_nanos].map(units::duration);
    Some(format!(
        "Throttled: the cgroup's CPU limit stopped its threads for {stopped} in {duration}."
    ))
}
