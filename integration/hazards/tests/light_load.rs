//! Far from saturation the profile is right, or says what it cannot know.

use pilotlight::profile::Marker;
use pilotlight_integration::{Ended, assert_within};

use crate::{has_task_clocks, storm};

const HALVES: [&str; 2] = ["first_half", "second_half"];

fn warnings(ended: &Ended) -> Vec<String> {
    let comments = ended.profiles("cpu-").into_iter().flat_map(|it| it.header().comments.clone());
    comments.filter(|comment| comment.starts_with("warning: ")).collect()
}

#[test]
fn work_that_timers_start_is_split_as_the_threads_clocks_say() {
    if !has_task_clocks() {
        return assert_admits_lockstep(None, "Task clocks could, but");
    }
    // 1 ms every 10 or 20 ms, at phases that ticks miss and phases that they find: 1,300 samples.
    let every_ten = (0..8).map(|index| format!("10000+{}", 1250 * index));
    let every_twenty = (0..4).map(|index| format!("20000+{}", 5000 * index + 3250));
    let host = storm("two_halves").arg("660").arg("500").arg("1000000");
    let ended = every_ten.chain(every_twenty).fold(host, |host, timer| host.arg(timer)).run();
    let recorded = ended.recorded();
    HALVES
        .iter()
        .for_each(|half| assert_within(half, recorded.under(half), ended.fact(half), 15.0));
    assert_eq!((ended.fact("interruptions"), warnings(&ended)), (0.0, vec![]));
}

#[test]
fn on_timers_such_work_is_unsampled_and_the_profile_and_the_status_say_why() {
    assert_admits_lockstep(Some("timer"), "PILOTLIGHT_CPU_CLOCK is set to timer");
}

/// At 100 or 250 Hz, ticks find one thread only in its second half, and never find the other.
fn assert_admits_lockstep(clock: Option<&str>, why: &str) {
    let host =
        storm("two_halves").arg("400").arg("1000").arg("450").arg("20000+18500").arg("20000+500");
    let ended = clock.iter().fold(host, |host, clock| host.set("CPU_CLOCK", clock)).run();
    let recorded = ended.recorded();
    assert_within("total", recorded.total(), ended.fact("cpu"), 3.0);
    for half in HALVES {
        println!("{half}: {:.3} s of {:.3}", recorded.under(half), ended.fact(half));
        assert!(recorded.under(half) < 1.15 * ended.fact(half));
    }
    recorded.assert_share("unsampled", 0.3, |stack| stack.marker == Some(Marker::Unsampled));
    assert!(warnings(&ended).iter().any(|it| it.contains("kernel's tick") && it.contains(why)));
    assert!(ended.stdout.contains("clock:   timer") && ended.stdout.contains(why));
    assert_eq!(ended.fact("interruptions"), 0.0);
}

#[test]
fn two_thousand_threads_that_work_in_bursts_are_sampled() {
    let ended = storm("bursty_threads").arg("10").arg("400").arg("300000").run();
    let recorded = ended.recorded();
    recorded.assert_share("sampled", 0.95, |stack| stack.marker != Some(Marker::Unsampled));
    assert_within("the bursts", recorded.under("in_a_burst"), ended.fact("in_a_burst"), 25.0);
}

#[test]
fn brief_system_calls_and_page_faults_are_charged_to_their_own_callers() {
    let ended = storm("in_and_out_of_the_kernel").arg("4").set("CPU_FREQUENCY", 999).run();
    let recorded = ended.recorded();
    for part in ["in_user_mode", "in_system_calls", "in_page_faults"] {
        // Four standard errors of a share, among the 400 ticks of a 100 Hz kernel.
        let share = ended.fact(part) / 4.0;
        let percent = 400.0 * ((1.0 - share) / share / 400.0).sqrt();
        assert_within(part, recorded.under(part), ended.fact(part), percent);
    }
}

#[test]
fn the_agent_works_in_no_bursts() {
    // On a crowded machine one system call can spin for milliseconds. A burst of ours is in every run.
    let mut runs = (0..3).map(|_| storm("agent_bursts").run());
    assert!(runs.any(|ended| ended.fact("starting") <= 0.25 && ended.fact("later") <= 0.05));
}
