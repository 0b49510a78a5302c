//! Forks, other programs and sandboxes.

use pilotlight_integration::{Recorded, assert_within};

use crate::{assert_sampled, storm, with_plugins};

const NOTHING_BLOCKED: &str = "blocked 0000000000000000\n";

#[test]
fn a_program_that_is_executed_lives_with_the_mask_that_the_host_left() {
    let ended = storm("exec_under_fire").arg("5").run();
    assert_eq!(ended.stdout, NOTHING_BLOCKED);
    assert_sampled(&ended, &["in_parent"]);
}

#[test]
fn programs_that_are_spawned_live_with_the_mask_that_the_host_left() {
    let ended = storm("spawn_programs").set("CPU_FREQUENCY", 999).run();
    assert!(ended.stdout.starts_with(&NOTHING_BLOCKED.repeat(10)));
    assert_sampled(&ended, &["in_parent"]);
}

#[test]
fn a_forked_child_can_exit_load_libraries_and_be_profiled_without_its_parents_data() {
    let ended = with_plugins(storm("fork_repeatedly")).run();
    let is_parents = |profile: &&pilotlight::profile::Profile| {
        profile.origin().pid == Some(ended.fact("pid") as u32)
    };
    let profiles = ended.profiles("cpu-");
    let (parent, children): (Vec<_>, Vec<_>) = profiles.iter().partition(is_parents);
    assert_eq!(children.len(), 3);
    let (parent, children) = (Recorded::of(parent), Recorded::of(children));
    assert_within("the parent", parent.under("in_parent"), 0.2, 15.0);
    assert_within("the children", children.under("in_child"), 0.6, 15.0);
    assert_eq!((parent.under("in_child"), children.under("in_parent")), (0.0, 0.0));
}

#[test]
fn a_daemon_can_fork_just_as_the_agent_starts() {
    let ended = storm("become_a_daemon").run();
    assert_within("the children", ended.recorded().under("in_child"), 0.5, 25.0);
}

#[test]
fn a_sandboxed_process_that_is_not_root_is_profiled_as_usual() {
    let working = storm("locked_down").run().recorded().only(|stack| stack.has("burn"));
    assert_within("the work", working.total(), 0.4, 10.0);
    working.assert_share("whole", 1.0, |stack| stack.is_whole() && stack.has("in_parent"));
}
