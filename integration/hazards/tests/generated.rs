//! Code that was made at run time has its names and its callers, if it is listed.

use pilotlight::profile::Marker;
use pilotlight_integration::{Recorded, Stack};

use crate::storm;

#[test]
fn portable_generated_code_is_named_and_walked_through_if_it_is_listed() {
    let ended = storm("generated_code").set("CPU_FREQUENCY", 499).run();
    assert_eq!(ended.stderr, "");
    let recorded = ended.recorded();
    let through = |caller| move |stack: &Stack| stack.is_whole() && stack.has(caller);
    // Most of the leaf's instructions run while the frame pointer is its caller's.
    let leaf = recorded.only(|stack| stack.has("generated_leaf"));
    leaf.assert_share("a leaf", 1.0, |stack| {
        stack.is_whole() && stack.has_chain(&["first_caller", "generated_leaf"])
    });
    let working = recorded.only(|stack| stack.has("called_by_generated_code"));
    for (turn, name) in [("first_turn", "first_caller"), ("second_turn", "second_caller")] {
        working.only(|stack| stack.has(turn)).assert_share(turn, 0.3, through(name));
        working.only(|stack| stack.has(name)).assert_share(name, 1.0, through(turn));
    }
    assert_eq!(working.under("unlisted_turn"), 0.0);
    working.assert_share("unlisted", 0.1, |stack| {
        stack.marker == Some(Marker::UnwindFailed) && stack.functions[0].ends_with("work")
    });
}

#[test]
fn a_thread_that_sleeps_below_generated_code_has_its_whole_stack() {
    let ended = storm("generated_code").set("PROFILES", "cpu,wall").set("WALL_FREQUENCY", 99).run();
    let asleep = Recorded::of(&ended.profiles("wall-")).only(|it| it.has("generated_code::sleep"));
    asleep.assert_share("whole", 1.0, |stack| {
        stack.is_whole() && stack.has("sleeping_turn") && stack.has("first_caller")
    });
}

#[test]
#[ignore = "needs wasmtime: run integration/hazards/wasmtime"]
fn webassembly_in_wasmtime_has_its_names_and_reaches_the_rust_caller() {
    let host = storm("in_wasmtime").arg(std::env::var("WASMTIME").unwrap());
    let recorded = host.set("CPU_FREQUENCY", 999).run().recorded();
    recorded.assert_ran("into_wasmtime", 5.0, 1, 999);
    for (function, caller) in [("fibonacci", "begin"), ("tiny", "count")] {
        let has = |stack: &Stack, name| stack.functions.iter().any(|it| it.ends_with(name));
        recorded.only(|stack| has(stack, function)).assert_share(function, 1.0, |stack| {
            stack.is_whole() && stack.has("into_wasmtime") && has(stack, caller)
        });
    }
}
