//! The label `slow=true`, the counts of requests, and long polls.

use pilotlight::profile::Profile;
use pilotlight_integration::{Ended, Recorded, assert_within};

use crate::host;

/// A figure of a route, in the sum of some profiles.
fn figure(profiles: &[Profile], route: &str, name: &str) -> u64 {
    let sum = Profile::merge(profiles).unwrap();
    let mut comments = sum.header().comments.iter();
    let comment = comments.find(|it| it.ends_with(&format!(" route={route}"))).expect(route);
    let value = comment.split(' ').find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
    value.unwrap().parse().unwrap()
}

fn counts(ended: &Ended, route: &str) -> [u64; 3] {
    ["normal", "slow", "open"].map(|name| figure(&ended.profiles("cpu-"), route, name))
}

#[test]
fn every_sample_of_a_slow_request_is_marked_from_its_start_and_no_other() {
    let host = host("slow_and_normal").arg("12").set("SLOW_REQUEST", "12s").set("WINDOW", "500ms");
    let ended = host.set("PROFILES", "cpu,wall,await").set("WALL_FREQUENCY", 99).run();
    println!("the normal request took {} s of the 12", ended.fact("normal"));
    let steps = [
        ("cpu-", "compute", 0.1),
        ("cpu-", "thread", 0.1),
        ("cpu-", "task", 0.1),
        ("wall-", "block", 0.3),
        ("await-", "wait", 0.3),
    ];
    for (kind, step, seconds) in steps {
        let recorded = Recorded::of(&ended.profiles(kind));
        for (case, mark) in [("slow", "true"), ("normal", "")] {
            let own = recorded.only(|stack| stack.label("case") == case);
            own.assert_share(case, 1.0, |stack| stack.label("slow") == mark);
            let time = own.only(|stack| stack.label("step") == step).total();
            println!("{kind} {case} {step}: {time} s against {seconds}");
            assert!(time > seconds / 4.0, "{own}");
        }
    }
    assert_eq!([counts(&ended, "/a"), counts(&ended, "/never")], [[1, 1, 0], [0, 0, 1]]);

    // The request that never ends is in the windows that closed while it was under way.
    let windows = ended.profiles("await-");
    let never = |all| Recorded::of(all).only(|stack| stack.label("route") == "/never");
    never(&windows[..windows.len() - 1])
        .assert_share("never", 1.0, |it| it.label("slow") == "true");
    let lived = figure(&windows, "/never", "slow_time") as f64 / 1e9;
    assert_eq!(figure(&windows, "/never", "longest"), figure(&windows, "/never", "slow_time"));
    assert_within("its wait", never(&windows).total(), lived, 25.0);
}

#[test]
fn an_undecided_request_loses_no_sample_and_has_none_twice() {
    let host = |end| host("undecided").arg(end).set("SLOW_REQUEST", "1h");
    let ended = host("exit").run();
    assert_within("the history", ended.fact("history"), 0.2, 25.0);
    assert!(ended.fact("recording") < 0.05);
    let windows = ended.profiles("cpu-");
    assert_eq!(windows.len(), 2);
    windows.chunks(1).for_each(|window| Recorded::of(window).assert_ran("burn", 0.2, 1, 99));

    let mut process = host("wait").spawn();
    process.wait_for("computed");
    let open_window = |process: &pilotlight_integration::Process| {
        let folder = std::fs::read_dir(process.files("cpu-").first()?.parent()?).ok()?;
        let file =
            folder.flatten().find(|it| it.file_name().to_string_lossy().starts_with("open-"));
        Profile::decode(&std::fs::read(file?.path()).ok()?).ok()
    };
    process.wait_until("the open window has the samples", |process| {
        open_window(process).is_some_and(|open| Recorded::of([&open]).under("burn") > 0.15)
    });
    process.finish();
}

#[test]
fn requests_beyond_the_table_are_told_of_and_its_entries_come_back() {
    let ended = host("too_many_requests").set("SLOW_REQUEST", "1ms").run();
    assert_eq!([counts(&ended, "/many"), counts(&ended, "/later")], [[0, 65_536, 0], [0, 1, 0]]);
    let sum = Profile::merge(&ended.profiles("cpu-")).unwrap();
    assert!(
        sum.header().comments.iter().any(|it| it.starts_with("warning: requests beyond 65536"))
    );
}

#[test]
fn by_default_a_request_is_slow_beside_its_routes_median() {
    let ended = host("quick_then_slow").run();
    assert_eq!(counts(&ended, "/a")[..2].iter().sum::<u64>(), 51);
    assert_eq!(figure(&ended.profiles("cpu-"), "/a", "threshold"), 50_000_000);

    let ended = host("quick_then_slow").set("SLOW_REQUEST", "none").run();
    let sum = Profile::merge(&ended.profiles("cpu-")).unwrap();
    assert!(sum.header().comments.iter().all(|it| !it.starts_with("requests")));
}

#[test]
fn each_long_poll_is_counted_once_with_its_length() {
    let recorded = host("long_and_short_polls").run().recorded();
    // How many, and the longest in seconds.
    let polls = |task: &str| {
        let marked =
            recorded.only(|it| it.label("task") == task && !it.label("long_poll").is_empty());
        let lengths = marked.stacks.iter().map(|it| it.label("long_poll").parse::<f64>().unwrap());
        let longest = lengths.fold(0.0, f64::max) / 1e3;
        let count = marked.only(|it| it.label("long_poll_before").is_empty()).total() * 1e9;
        println!("{task}: {count} polls, the longest {longest} s");
        (count.round(), longest)
    };
    assert_eq!(["long", "lasting", "no future"].map(|it| polls(it).0), [5.0, 1.0, 0.0]);
    // Of their 30 samples. A virtual machine that stalls makes a poll long.
    assert!(polls("short").0 <= 3.0);
    assert_within("the longest", polls("lasting").1, 1.0, 10.0);
    recorded.only(|it| it.label("task") == "long").assert_ran("burn", 0.3, 1, 99);
}
