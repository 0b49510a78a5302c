use super::*;
use crate::profile::Profile;
use crate::profile::testing::{profile_of, random_profile};

fn arrange<'a>(profiles: &'a [Profile], axes: &str) -> Result<Classes<'a>, String> {
    let split: Vec<Key> = axes.split_terminator(',').map(|key| key.parse().unwrap()).collect();
    let events: Vec<_> = profiles.iter().flat_map(Event::all).collect();
    Classes::arrange(&events, &split).map_err(|error| error.to_string())
}

fn columns(classes: &Classes<'_>) -> Vec<String> {
    classes.classes.iter().map(|class| format!("{}: {}", class.short_name, class.total)).collect()
}

fn with_period(period: i64, samples: &[&str]) -> Profile {
    let mut profile = profile_of(samples);
    profile.header_mut().period = period;
    profile
}

#[test]
fn classes_sort_numerically_and_share_a_header() {
    let profiles = [with_period(5, &["a cpu=10 pid=7 1", "a cpu=9 pid=7 2", "b cpu=9 pid=7 4"])];
    let classes = arrange(&profiles, "cpu,process").unwrap();
    assert_eq!(classes.axis, Axis::Cpu);
    assert_eq!(columns(&classes), ["cpu 9: 6", "cpu 10: 1"]);
    assert_eq!(classes.shared, "samples/count, period 5, pid 7");
    assert_eq!(classes.classes[0].long_name, "samples/count, period 5, pid 7, cpu 9");
}

#[test]
fn periods_never_merge_and_share_their_axis_with_the_label() {
    let profiles =
        [with_period(10, &["a route=x 1"]), with_period(9, &["a route=x 2", "a route=w 4"])];
    assert_eq!(columns(&arrange(&profiles, "").unwrap()), ["period 9: 6", "period 10: 1"]);
    assert_eq!(
        columns(&arrange(&profiles, "label:route").unwrap()),
        ["period 9 route=w: 4", "period 9 route=x: 2", "period 10 route=x: 1"]
    );
}

#[test]
fn two_axes_are_refused_with_their_values_and_the_cure() {
    let samples: Vec<_> = (0..7).map(|cpu| format!("a cpu={cpu} pid={} 1", 1 + cpu % 2)).collect();
    let profiles = [profile_of(&samples.iter().map(String::as_str).collect::<Vec<_>>())];
    assert_eq!(
        arrange(&profiles, "cpu,process").unwrap_err(),
        "columns can differ in only one way, and these differ by process (pid 1, pid 2) and by \
         cpu (cpu 0, cpu 1, cpu 2, cpu 3, cpu 4, and 2 more); add --merge cpu"
    );
}

#[test]
fn process_and_thread_vary_together_only_when_equal() {
    let single_threaded = [profile_of(&["a pid=1 tid=1 1", "a pid=2 tid=2 1"])];
    assert_eq!(arrange(&single_threaded, "process,thread").unwrap().axis, Axis::Process);
    let threaded = [profile_of(&["a pid=1 tid=1 1", "a pid=2 tid=3 1"])];
    assert!(arrange(&threaded, "process,thread").unwrap_err().ends_with("--merge thread"));
}

#[test]
fn matching_needs_equal_counts_and_agreeing_axes() {
    let samples = ["a pid=1 tid=5 cpu=0 1", "a pid=2 tid=6 cpu=1 1"];
    let (ours, slower) = ([with_period(1, &samples)], [with_period(2, &samples)]);
    let matches = |left: &str, right: &str, theirs: &[Profile]| {
        arrange(&ours, left).unwrap().check_match(&arrange(theirs, right).unwrap()).is_ok()
    };
    assert!(matches("", "", &ours));
    assert!(matches("process", "thread", &ours));
    assert!(matches("cpu", "cpu", &slower));
    assert!(!matches("cpu", "thread", &ours));
    assert!(!matches("", "cpu", &ours));
    assert!(!matches("", "", &slower));
}

#[test]
fn classes_conserve_the_total() {
    for seed in 0..50 {
        let profile = random_profile(seed);
        let split = [Key::Thread];
        let classes = Classes::arrange(&[Event::new(&profile, None).unwrap()], &split).unwrap();
        assert_eq!(classes.classes.iter().map(|class| class.total).sum::<i64>(), profile.total(1));
    }
}
