//! Stacks are right, or marked; and reading them does no harm.

use pilotlight::profile::Marker;
use pilotlight_integration::{Stack, assert_within};

use crate::{assert_sampled, storm, with_plugins};

#[test]
fn portable_a_known_chain_is_whole_on_the_main_thread_and_on_another() {
    let ended = storm("known_chain").run();
    let working = ended.recorded().only(|stack| stack.has("spin"));
    assert_within("the work", working.total(), 0.8, 30.0);
    working.assert_share("whole", 1.0, |stack| {
        stack.is_whole() && stack.has_chain(&["outermost", "between", "innermost", "burn"])
    });
    // With `panic=abort`, the compiler may give `main` no CFI, and it is then the root.
    let is_root = |name| name == "_start" || name == "main" && ended.fact("aborts") == 1.0;
    assert!(working.stacks.iter().any(|stack| is_root(&*stack.functions[0])));
    assert!(working.stacks.iter().any(|stack| stack.has("thread_start")));
    if std::env::var("STORMS").is_ok_and(|command| command.contains("pauth")) {
        assert_eq!(ended.fact("signed"), 1.0);
    }
}

#[test]
fn portable_every_instruction_of_a_varied_program_has_its_true_stack() {
    // It passes for the thread's timer, whose signals are ignored while the thread changes its clock.
    let host = storm("every_instruction").set("WINDOW", "1h").set("CPU_CLOCK", "timer");
    // These make room in the ring for 2,048 steps.
    let ended = host.set("CPU_FREQUENCY", 999).set("MAX_STACK", 100).run();
    assert_eq!(ended.fact("wrong"), 0.0);
    assert!(ended.fact("distinct") > 500.0);
    // The last instructions of `longjmp`, between two stacks, are marked. libgcc has jumped there.
    assert!(ended.fact("marked") <= 16.0 && ended.fact("disputed") <= 16.0);
    assert_eq!(ended.fact("whole") + ended.fact("marked"), ended.fact("distinct"));
}

#[test]
fn portable_a_last_call_and_a_signal_handler_have_their_right_callers() {
    let recorded = storm("last_call_and_signal_handler").run().recorded();
    let is_right = |stack: &Stack| {
        stack.is_whole()
            && stack.has_chain(&["call_as_last_instruction", "end_with_a_call", "never_return"])
    };
    recorded.only(|stack| stack.has("called_back")).assert_share("a last call", 1.0, is_right);
    let is_right = |stack: &Stack| stack.is_whole() && stack.has("raise_from_here");
    recorded.only(|stack| stack.has("in_handler")).assert_share("a handler", 1.0, is_right);
}

#[test]
fn portable_bad_assembly_keeps_the_good_frames_under_a_marker() {
    let recorded = storm("bad_assembly").run().recorded().only(|stack| stack.has("burn"));
    assert_within("the work", recorded.total(), 0.5, 15.0);
    recorded.assert_share("marked", 1.0, |stack| {
        // There, what has no CFI is read from its instructions.
        if crate::is_musl() && stack.has("call_without_cfi") {
            return stack.is_whole() && stack.has("profiled") && stack.functions[0] == "_start";
        }
        let beyond =
            stack.functions.iter().take_while(|function| !function.ends_with("called_back"));
        stack.marker == Some(Marker::UnwindFailed)
            && stack.has("called_back")
            && beyond.into_iter().all(|function| function.starts_with("call_with"))
    });
}

#[test]
fn portable_code_on_a_stack_of_its_own_making_has_its_frames_shown() {
    let recorded = storm("own_stack").run().recorded().only(|stack| stack.has("burn"));
    assert_within("the work", recorded.total(), 0.4, 15.0);
    recorded.assert_share("shown", 1.0, |stack| {
        stack.has_chain(&["called_back", "burn"]) && stack.depth <= 8
    });
}

#[test]
fn portable_the_depth_bound_keeps_the_innermost_frames_with_both_unwinders() {
    for unwind in ["dwarf", "fp"] {
        let spinning = |bound| {
            let ended = storm("frame_pointer_recursion")
                .set("UNWIND", unwind)
                .set("MAX_STACK", bound)
                .run();
            ended.recorded().only(|stack| stack.has("spin_with_frame_pointer"))
        };
        let recursions = |stack: &Stack| {
            stack.functions.iter().filter(|name| name.starts_with("recurse_with")).count()
        };
        let cut = spinning(20);
        assert!(cut.stacks.iter().all(|stack| stack.depth <= 20));
        // In a prologue, frame pointers miss one caller.
        cut.assert_share(unwind, 0.9, |stack| {
            stack.marker == Some(Marker::Truncated) && (stack.depth, recursions(stack)) == (20, 19)
        });
        spinning(999).assert_share(unwind, 0.9, |stack| {
            stack.marker != Some(Marker::Truncated) && recursions(stack) == 50
        });
    }
}

#[test]
fn portable_recursion_through_large_frames_is_whole_and_very_deep_recursion_is_marked() {
    let recursions = |stack: &Stack| {
        stack.functions.iter().filter(|name| name.contains("stacks::recurse")).count()
    };
    let large = storm("large_frames").run().recorded().only(|stack| stack.has("innermost"));
    large.assert_share("whole", 1.0, |stack| stack.is_whole() && recursions(stack) == 100);
    let deep = storm("deep_recursion").run().recorded().only(|stack| stack.has("innermost"));
    deep.assert_share("marked", 1.0, |stack| {
        stack.marker == Some(Marker::Truncated) && stack.depth == 256
    });
}

#[test]
fn a_nearly_full_stack_does_not_overflow() {
    assert_sampled(&storm("nearly_full_stack").run(), &["fill_stack"]);
}

#[test]
fn a_slow_handler_on_a_small_alternate_stack_does_not_overflow() {
    let run = |spare: &str| {
        storm("slow_handler_on_small_stack").arg(spare).set("CPU_FREQUENCY", 999).run()
    };
    let ended = run("2048");
    assert_sampled(&ended, &["in_handler"]);
    // With no room to unwind, the time is still counted, and sampling goes on afterwards.
    let ended = run("768");
    assert_within("total", ended.recorded().total(), ended.fact("cpu"), 3.0);
    ended.recorded().assert_ran("innermost", 0.3, 1, 999);
}

#[test]
fn the_handler_needs_under_a_kibibyte_of_stack() {
    let ended = storm("handlers_stack_use").set("CPU_FREQUENCY", 999).run();
    assert_sampled(&ended, &["in_handler"]);
    assert!(ended.fact("bytes") <= 1024.0);
}

#[test]
fn a_library_that_takes_anothers_address_is_never_given_its_name() {
    let ended = with_plugins(storm("one_library_after_another")).set("CPU_FREQUENCY", 249).run();
    assert!(ended.fact("same address") >= 10.0);
    let recorded = ended.recorded();
    for name in ["first", "second"] {
        let named = recorded.only(|stack| stack.has(&format!("{name}_work")));
        named.assert_share("on its own thread", 1.0, |stack| stack.thread == name);
        // Up to 200 ms are unseen at a thread's start, and as much unnamed at each end of a turn.
        assert!(named.only(Stack::is_whole).total() > 0.2, "{recorded}");
    }
}
