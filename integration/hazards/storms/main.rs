//! Hosts that do what has hurt other profilers: `storms SCENARIO [ARGUMENT]...`.
//!
//! A scenario prints what it measured as `name = number`, and asserts what only it can see.

mod accuracy;
mod allocator;
mod awkward;
mod coverage;
mod generated;
mod harm;
mod inject;
mod kinds;
mod libraries;
mod light_load;
mod memory;
mod processes;
mod signals;
mod soak;
mod stacks;
mod stepping;
mod survival;
mod system;
mod task_clocks;
#[path = "../../host/work.rs"]
#[allow(dead_code, reason = "shared with another program")]
mod work;

#[path = "../../host/scenario.rs"]
mod scenario;
use scenario::{argument, scenarios};

fn main() {
    scenario::run(&[
        accuracy::SCENARIOS,
        coverage::SCENARIOS,
        generated::SCENARIOS,
        harm::SCENARIOS,
        kinds::SCENARIOS,
        libraries::SCENARIOS,
        light_load::SCENARIOS,
        memory::SCENARIOS,
        processes::SCENARIOS,
        signals::SCENARIOS,
        soak::SCENARIOS,
        stacks::SCENARIOS,
        stepping::SCENARIOS,
        survival::SCENARIOS,
        task_clocks::SCENARIOS,
    ]);
    // Keeps this function's frame on the stack.
    std::hint::black_box(());
}
