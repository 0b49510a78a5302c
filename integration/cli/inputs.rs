//! Which files a command reads, and what it does to their samples.

use std::fs::File;
use std::time::{SystemTime, UNIX_EPOCH};

use pilotlight::profile::{Kind, Profile};

use crate::support::{Desk, Ran, SHOP, Snapshot, TWO_PM};

#[test]
fn files_folders_standard_input_and_the_default_folder_agree() {
    let desk = Desk::new();
    let file = desk.record(SHOP, &["main a 2", "main b 1"]);
    desk.write("agent/shop/.cpu-1.partial", "half written");
    desk.write("agent/shop/.unsent/cpu-1.unsent", desk.read(&file));
    desk.write("stacks.txt", desk.output("folded --sample-index samples"));
    for input in
        ["", "agent", "agent/shop", &file, &format!("agent agent/shop {file}"), "stacks.txt"]
    {
        assert_eq!(desk.stacks(input), "main;a 2, main;b 1", "{input}");
    }
    let piped =
        desk.command("folded -").stdin(File::open(desk.path("stacks.txt")).unwrap()).output();
    assert_eq!(Ran::from(piped.unwrap()).stdout, "main;a 2\nmain;b 1\n");
}

#[test]
fn an_empty_default_folder_is_explained() {
    let refusal = Desk::new().refusal("report");
    assert!(refusal.starts_with("no profiles yet in agent, where the agent writes"), "{refusal}");
}

#[test]
fn times_select_the_windows_that_they_touch() {
    let desk = Desk::new();
    for (start, sample) in [(290, "before 1"), (300, "slow 1"), (310, "after 1")] {
        desk.record(SHOP.at(start), &[sample]);
    }
    assert_eq!(desk.stacks("--since 2025-03-01T14:05:00Z"), "after 1, slow 1");
    assert_eq!(desk.stacks("--until 2025-03-01T16:05:01+02:00"), "before 1, slow 1");
    assert_eq!(desk.stacks("--since 2025-03-01T14:05 --until 14:05:10"), "slow 1");
    let local = desk.command("folded --since 2025-03-01T09:05:10").env("TZ", "EST5").output();
    assert_eq!(Ran::from(local.unwrap()).stdout, "after 1000000000\n");
    assert_eq!(
        desk.refusal("report --until 2025-03-01"),
        "no profiles until 2025-03-01 00:00:00 UTC in agent; it has 2025-03-01 14:04:50 to 14:05:20 \
         UTC"
    );

    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() as i64;
    desk.record(SHOP.at(now - TWO_PM - 1800), &["older 1"]);
    desk.record(SHOP.at(now - TWO_PM - 60), &["recent 1"]);
    assert_eq!(desk.stacks("--since 10m"), "recent 1");
    let minute = (now - 2400) / 60 % (24 * 60);
    assert_eq!(
        desk.stacks(&format!("--since {}:{:02} --until 10m", minute / 60, minute % 60)),
        "older 1"
    );
}

#[test]
fn services_are_summed_only_on_request() {
    let desk = Desk::new();
    let shop = desk.record(SHOP, &["sell 1"]);
    let cart = desk.record(Snapshot { service: "cart", ..SHOP }, &["push 2"]);
    assert_eq!(
        desk.refusal("report"),
        "there are several services in agent: cart, shop; choose with --service"
    );
    assert!(desk.refusal(&format!("report {shop} {cart}")).contains("several services"));
    assert_eq!(desk.stacks("--service cart"), "push 2");
    assert_eq!(desk.stacks(&format!("--service shop {shop} {cart}")), "sell 1");
    assert_eq!(desk.stacks("--service cart --service shop"), "push 2, sell 1");
    assert_eq!(
        desk.refusal("report --service shoe"),
        "no profiles of shoe in agent; it has cart, shop"
    );
}

#[test]
fn kinds_are_never_summed() {
    let desk = Desk::new();
    let cpu = desk.record(SHOP, &["run 1"]);
    let wall = desk.record(Snapshot { kind: Kind::Wall, ..SHOP }, &["wait 9"]);
    assert_eq!(desk.stacks(""), "run 1");
    assert_eq!(desk.stacks("--kind WALL"), "wait 9");
    assert_eq!(desk.output("folded --sample-index wall"), "wait 9000000000\n");
    assert_eq!(
        desk.refusal(&format!("report {cpu} {wall}")),
        "there are several kinds of profile: cpu, wall; choose with --kind"
    );
    desk.write("stacks.txt", "run 1");
    assert!(
        desk.refusal(&format!("report {cpu} stacks.txt"))
            .starts_with("cannot sum stacks.txt and agent/")
    );
}

#[test]
fn no_sample_counts_twice() {
    let desk = Desk::new();
    let dump = Snapshot { is_dump: true, seconds: 20, ..SHOP };
    let older = desk.record(dump, &["a 3"]);
    let newer = desk.record(dump.at(10), &["a 6"]);
    let skipping = |arguments: &str, skipped: &str| {
        let ran = desk.run(&format!("folded --sample-index 0 {arguments}"));
        assert_eq!(
            ran.stderr,
            format!("warning: skipped {skipped}: it repeats samples that were already read\n")
        );
        ran.stdout
    };
    // Half of the older one's time is in no other file, and which half of its samples is not known.
    assert_eq!(desk.stacks(""), "a 8");
    assert!(desk.output("report").contains("its share is an estimate"));

    let first = desk.record(SHOP, &["a 1"]);
    let second = desk.record(SHOP.at(10), &["a 2"]);
    // The newer dump alone has the last ten seconds.
    assert_eq!(desk.stacks(""), "a 7");
    assert_eq!(desk.stacks(&newer), "a 6");
    assert_eq!(skipping(&format!("{older} {first} {second}"), &older), "a 3\n");
    desk.output("merge -o agent/merged.pb.gz");
    assert_eq!(skipping("", "agent/merged.pb.gz"), "a 7\n");
}

#[test]
fn a_merge_of_several_processes_does_not_count_twice_either() {
    for other in [Snapshot { pid: 8, ..SHOP }, Snapshot { host: "db", ..SHOP }.at(1)] {
        let desk = Desk::new();
        let files = [desk.record(SHOP, &["a 1"]), desk.record(other, &["b 2"])];
        desk.output("merge -o agent/merged.pb.gz");
        let ran = desk.run("folded --sample-index 0");
        assert_eq!(ran.stdout, "a 1\nb 2\n");
        assert!(ran.stderr.contains("skipped agent/merged.pb.gz: it repeats"), "{}", ran.stderr);

        // Once it has replaced its sources it counts, beside later windows and other processes.
        files.iter().for_each(|file| std::fs::remove_file(desk.path(file)).unwrap());
        desk.record(SHOP.at(10), &["c 4"]);
        desk.record(Snapshot { pid: 9, ..SHOP }, &["d 8"]);
        assert_eq!(desk.stacks(""), "a 1, b 2, c 4, d 8");
        desk.write("agent/copy.pb.gz", desk.read("agent/merged.pb.gz"));
        assert_eq!(desk.run("folded --sample-index 0").stdout, "a 1\nb 2\nc 4\nd 8\n");
    }
}

#[test]
fn the_default_folder_is_read_as_the_agent_reads_it() {
    let desk = Desk::new();
    desk.record(SHOP, &["a 1"]);
    let ran = desk.command("folded").env("PILOTLIGHT_DIR", " \"agent\"\r").output();
    assert_eq!(Ran::from(ran.unwrap()).stdout, "a 1000000000\n");
}

#[test]
fn shared_options_shape_the_stacks() {
    let desk = Desk::new();
    desk.record(SHOP, &["main a b route=x 1", "main c route=y 2", "main __rust_try c 4"]);
    desk.record(Snapshot { host: "db", pid: 8, ..SHOP }, &["main d route=x 8"]);
    for (options, stacks) in [
        ("--focus ^a", "main;a;b 1"),
        ("--ignore c --ignore d", "main;a;b 1"),
        ("--hide ^a|try --label host=web", "main;b 1, main;c 6"),
        ("--drop-frames [a-d] --keep-frames a", "main 10, main;__rust_try 4, main;a 1"),
        ("--max-stack 2 --label pid=7", "[truncated];__rust_try;c 4, [truncated];a;b 1, main;c 2"),
        ("--fold-runtime --focus c", "main;c 6"),
        ("--label route=x", "main;a;b 1, main;d 8"),
        ("--label route=x --label host=db", "main;d 8"),
    ] {
        assert_eq!(desk.stacks(options), stacks, "{options}");
    }
    assert_eq!(desk.json("report --label host=db")["source"]["files"], 1);
    assert!(desk.refusal("report --focus a(").starts_with("bad pattern `a(`: "));
    assert_eq!(
        desk.refusal("report --sample-index -1"),
        "sample index -1 is outside the range 0 to 1"
    );
    assert_eq!(
        desk.run("folded --keep-frames a").stderr,
        "warning: --keep-frames does nothing without --drop-frames\n"
    );
}

#[test]
fn merge_applies_the_options_and_changes_nothing_else() {
    let desk = Desk::new();
    let mut profile = SHOP.profile(&["main f<T> noise leaf route=x 1", "main g 2"]);
    profile.header_mut().drop_frames = "noise".into();
    desk.write("in.pb", profile.encode());
    assert_eq!(desk.stacks("in.pb"), "main;f<T> 1, main;g 2");

    desk.output("merge in.pb -o out.pb.gz");
    assert_eq!(
        Profile::decode(&desk.read("out.pb.gz")).unwrap().encode(),
        Profile::merge([&profile]).unwrap().encode()
    );

    desk.output("merge in.pb --drop-frames g --sample-index samples -o out.pb.gz");
    let pruned = Profile::decode(&desk.read("out.pb.gz")).unwrap();
    assert_eq!((pruned.sample_types().len(), pruned.header().drop_frames.as_str()), (1, ""));
    assert_eq!(desk.stacks("out.pb.gz"), "main 2, main;f<T> 1");
}

#[test]
fn a_name_pasted_from_a_report_is_a_filter() {
    let desk = Desk::new();
    desk.record(SHOP, &["main shop::products::{{closure}} sort<[T]> 1", "main lost 2", "[lost] 4"]);
    assert_eq!(
        desk.stacks("--focus shop::products::{{closure}} --hide sort<[T]>"),
        "main;shop::products::{{closure}} 1"
    );
    assert_eq!(
        desk.stacks("--ignore [lost] --drop-frames shop::products::{{closure}}"),
        "main 1, main;lost 2"
    );
    let ran = desk.run("folded --focus shop::product::{{closure}}");
    assert_eq!(ran.stderr, "warning: no function matches `shop::product::{{closure}}`\n");
}

#[test]
fn a_label_that_matches_nothing_gets_those_that_exist() {
    let desk = Desk::new();
    desk.record(SHOP, &["a route=/quote 1", "b route=/cart 1"]);
    for (label, message) in [
        ("rout=/quote", "no sample has the label rout; the labels are host, pid, route"),
        ("route=quote", "no sample has route=quote; route is /cart, /quote"),
        ("host=db", "no sample has host=db; host is web"),
    ] {
        let Ran { stdout, stderr, .. } = desk.run(&format!("report --label {label}"));
        assert!(stderr.contains(message) && !stdout.contains("Function"), "{stdout}{stderr}");
    }
    // A window in which the route was not served is part of the time.
    desk.record(SHOP.at(10), &["idle 1"]);
    assert!(desk.output("report --label route=/cart").contains("cpu: 1.00s in 20.0s"));
}
