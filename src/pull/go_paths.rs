//! Go's profiles that scrapers ask for by default. A path that failed would mark the target as down, so
//! each gets the nearest thing that there is, or a profile without samples.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::profile::{Builder, Importer, Kind, Profile, Sample, ValueType};

pub(super) const GOROUTINE: &str = "goroutine";

/// The answer at one of Go's paths for which nothing is recorded.
pub(super) fn empty(path: &str) -> Option<Profile> {
    Some(match path {
        GOROUTINE => blank(&[count(path)], count(path), "see `await` in PILOTLIGHT_PROFILES"),
        "threadcreate" => blank(&[count(path)], count(path), "see /debug/pprof/wall for threads"),
        "block" | "mutex" => {
            let types = [count("contentions"), ValueType::new("delay", "nanoseconds")];
            blank(&types, count("contentions"), "see /debug/pprof/wall and /await for waits")
        }
        _ => return None,
    })
}

pub(super) fn empty_heap() -> Profile {
    let mut types = Kind::Heap.sample_types();
    types.retain(|each| !each.is_peak());
    blank(&types, Kind::Heap.period_type(), "see `heap` in PILOTLIGHT_PROFILES")
}

/// The open waits of an await profile, as goroutines.
pub(super) fn goroutines(awaits: &Profile) -> Profile {
    let mut builder = Builder::new([count(GOROUTINE)]);
    let header = builder.header_mut();
    *header = awaits.header().at_end();
    (header.period_type, header.period) = (count(GOROUTINE), 1);
    // The comments would make a reader take it for an await profile.
    header.comments.clear();
    let mut importer = Importer::new(awaits, &mut builder);
    if let Some(at) = awaits.sample_types().iter().position(ValueType::is_level) {
        for sample in awaits.samples().filter(|sample| sample.values[at] > 0) {
            importer.sample(Sample { values: &sample.values[at..=at], ..sample });
        }
    }
    builder.finish()
}

fn count(name: &str) -> ValueType {
    ValueType::new(name, "count")
}

fn blank(types: &[ValueType], period_type: ValueType, advice: &str) -> Profile {
    let mut builder = Builder::new(types.iter().cloned());
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let header = builder.header_mut();
    header.time_nanos = now.as_nanos().try_into().unwrap_or(i64::MAX);
    (header.period_type, header.period) = (period_type, 1);
    header.comments.push(format!("warning: this profile is not recorded: {advice}"));
    builder.finish()
}
