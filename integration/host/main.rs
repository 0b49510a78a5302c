//! The program that the tests profile: `host SCENARIO [ARGUMENT]...`.
//!
//! A scenario prints what it measured as `name = number`, and asserts what only it can see.

mod agent;
mod await_hazards;
mod await_loads;
mod awaits;
mod daemon;
mod labels;
mod scenario;
mod slow_requests;
mod symbols;
mod traces;
mod wall;
mod work;

use scenario::{argument, scenarios};

fn main() {
    scenario::run(&[
        agent::SCENARIOS,
        await_hazards::SCENARIOS,
        await_loads::SCENARIOS,
        awaits::SCENARIOS,
        daemon::SCENARIOS,
        labels::SCENARIOS,
        slow_requests::SCENARIOS,
        symbols::SCENARIOS,
        traces::SCENARIOS,
        wall::SCENARIOS,
    ]);
}
