//! Running the heap host, and reading its profiles.

use pilotlight::profile::{Profile, Sample};
use pilotlight_integration::{Host, Process};

/// The host's block that is always sampled.
pub const LARGE: i64 = 32 << 20;

/// Only a flush closes a window.
pub fn host(scenario: &str) -> Host {
    Host::new(env!("CARGO_BIN_EXE_heap-host")).arg(scenario).set("WINDOW", "1h")
}

/// Has the scenario `grow` take the step with this number.
pub fn step(process: &mut Process, number: usize) {
    process.tell("go");
    process.wait_for(&format!("step {number}"));
}

/// Leaf first, each without its module.
pub fn functions<'a>(profile: &'a Profile, sample: &Sample<'_>) -> Vec<&'a str> {
    let lines = sample.stack.iter().flat_map(|&frame| profile.location(frame).lines);
    lines.filter_map(|line| profile.function_name(line.function).rsplit("::").next()).collect()
}

/// The samples whose stacks start exactly at `leaf`.
pub fn samples_at<'a>(profile: &'a Profile, leaf: &str) -> Vec<Sample<'a>> {
    profile.samples().filter(|sample| functions(profile, sample).first() == Some(&leaf)).collect()
}

/// Their objects and bytes allocated, and their objects and bytes in use.
pub fn values_at(profile: &Profile, leaf: &str) -> [i64; 4] {
    let samples = samples_at(profile, leaf);
    [0, 1, 2, 3].map(|index| samples.iter().map(|sample| sample.values[index]).sum())
}

/// The values of `allocated` blocks of one size, of which `in_use` are left.
pub fn blocks(allocated: i64, in_use: i64, size: i64) -> [i64; 4] {
    [allocated, allocated * size, in_use, in_use * size]
}

/// Five standard deviations of the estimate of `count` blocks, in percent.
pub fn tolerance(size: f64, count: f64, interval: f64) -> f64 {
    let chance = 1.0 - (-size / interval).exp();
    500.0 * ((1.0 - chance) / (chance * count)).sqrt() + 1e-9
}
