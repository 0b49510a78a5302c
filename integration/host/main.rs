//! The program that the tests profile: `host SCENARIO [ARGUMENT]...`.
//!
//! A scenario prints what it measured as `name = number`, and asserts what only it can see.

mod agent;
mod labels;
mod symbols;
mod work;

type Scenario = (&'static str, fn());

/// Lists functions under their own names.
macro_rules! scenarios {
    ($($name:ident),* $(,)?) => {
        pub const SCENARIOS: &[crate::Scenario] = &[$((stringify!($name), $name)),*];
    };
}
use scenarios;

fn main() {
    let wanted = std::env::args().nth(1).expect("a scenario");
    let mut all = [agent::SCENARIOS, labels::SCENARIOS, symbols::SCENARIOS].into_iter().flatten();
    all.find(|(name, _)| *name == wanted).expect("a known scenario").1();
}

/// The scenario's own arguments, from 0.
fn argument<T: std::str::FromStr>(index: usize) -> T {
    std::env::args().nth(index + 2).and_then(|text| text.parse().ok()).expect("an argument")
}
