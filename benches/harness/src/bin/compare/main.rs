//! `compare SECTION...` runs the profilers side by side, and prints a table for each section.

mod bursts;
mod clocks;
mod collector;
mod growth;
mod handler;
mod latency;
mod subject;
mod windows;

fn main() {
    let (mut handler_nanos, mut signals) = (None, None);
    for section in std::env::args().skip(1) {
        match section.as_str() {
            "handler" => handler_nanos = Some(handler::compare()),
            "clocks" => signals = Some(clocks::compare()),
            "windows" => windows::compare(handler_nanos.zip(signals)),
            "growth" => growth::measure(),
            "latency" => latency::compare(),
            _ => panic!("there is no section {section}"),
        }
        println!();
    }
}

/// A count from the environment, for a longer run or a quicker one.
fn setting(name: &str, default: u32) -> u32 {
    std::env::var(name).map_or(default, |count| count.parse().expect("a number"))
}
