//! Picks what a host does by its first argument.

pub type Scenario = (&'static str, fn());

/// Lists functions under their own names.
macro_rules! scenarios {
    ($($name:ident),* $(,)?) => {
        pub const SCENARIOS: &[crate::scenario::Scenario] = &[$((stringify!($name), $name)),*];
    };
}
pub(crate) use scenarios;

pub fn run(lists: &[&[Scenario]]) {
    let wanted = std::env::args().nth(1).expect("a scenario");
    let mut all = lists.iter().copied().flatten();
    all.find(|(name, _)| *name == wanted).expect("a known scenario").1();
}

/// The scenario's own arguments, from 0.
pub fn argument<T: std::str::FromStr>(index: usize) -> T {
    std::env::args().nth(index + 2).and_then(|text| text.parse().ok()).expect("an argument")
}
