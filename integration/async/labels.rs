//! Labels, from a scope or a future to the profile.

use pilotlight_integration::assert_within;

use crate::host;

#[test]
fn tasks_that_take_turns_on_one_thread_keep_their_own_time() {
    let ended = host("tasks_take_turns").set("CPU_FREQUENCY", 999).run();
    let recorded = ended.recorded();
    for (function, label) in [("heavy", "heavy"), ("light", "light"), ("between", "")] {
        let stacks = recorded.only(|stack| stack.has(function));
        stacks.assert_share(function, 1.0, |stack| stack.label("task") == label);
    }
    let [heavy, light] =
        ["heavy", "light"].map(|task| recorded.only(|stack| stack.label("task") == task).total());
    let expected = ended.fact("heavy") / (ended.fact("heavy") + ended.fact("light"));
    assert_within("the heavy task's true share", expected, 0.75, 5.0);
    // Four standard deviations of 400 samples, which a kernel that ticks at 250 Hz gives.
    assert_within("its share by label", heavy / (heavy + light), expected, 12.0);
}

#[test]
fn request_ids_reach_the_profile_and_overflow_only_while_too_many_are_in_use() {
    let ended = host("request_ids").set("CPU_FREQUENCY", 999).run();
    let under = |function| ended.recorded().only(|stack| stack.has(function));
    under("for_a_request").assert_share("its own ids", 1.0, |stack| {
        stack.label("request").parse::<u64>().is_ok_and(|id| {
            id % 200 == 0
                && stack.label("span_id") == format!("{id:016x}")
                && stack.label("trace_id") == format!("{id:016x}{:016x}", 0)
        })
    });
    assert_within("the cap", ended.fact("sets"), 16_384.0, 2.0);
    for (function, id) in [("beyond_the_cap", "[overflow]"), ("after_the_cap", "2199023255552")] {
        under(function).assert_share(function, 1.0, |stack| {
            ["request", "route", "user_state"].map(|key| stack.label(key)) == [id, "/cart", "Ohio"]
        });
    }
}

#[test]
fn threads_too_short_for_a_timer_have_their_labels() {
    let working = host("short_labelled_threads").run().recorded().only(|stack| stack.has("light"));
    working.assert_share("labelled", 1.0, |stack| stack.label("task") == "light");
}

#[test]
fn a_forked_child_keeps_its_labels_and_can_make_more() {
    let working = host("labels_across_forks").run().recorded().only(|stack| stack.has("burn"));
    working.assert_share("labelled", 1.0, |stack| {
        ["role", "tenant"].map(|key| stack.label(key)) == ["daemon", "acme"]
    });
}

#[test]
fn samples_follow_spans_that_end_out_of_order_or_change_on_another_thread() {
    let recorded = host("spans_change").run().recorded();
    for (function, labels) in [
        ("in_the_scope", ["", "late"]),
        ("after_the_scope", ["", ""]),
        ("before_the_record", ["first", "leaf"]),
        ("after_the_record", ["second", "leaf"]),
    ] {
        recorded.only(|stack| stack.has(function)).assert_share(function, 1.0, |stack| {
            ["tenant", "step"].map(|key| stack.label(key)) == labels
        });
    }
}

#[test]
fn a_body_that_streams_has_its_requests_route() {
    let recorded = host("streamed_body").run().recorded();
    for function in ["streams", "cleans_up"] {
        let stacks = recorded.only(|stack| stack.has(function));
        stacks.assert_share(function, 1.0, |stack| stack.label("route") == "/feed/{id}");
    }
}
