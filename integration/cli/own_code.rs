//! `--mine` and `source`, and comparing deploys with `diff`.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use pilotlight::profile::{Builder, Function, Line, Mapping, Profile, WindowState};
use serde_json::json;

use crate::support::{Desk, Ran, SECOND, SHOP, Snapshot, TWO_PM, table};

const REGEX: &str = "/root/.cargo/registry/src/index-1/regex-1.11.0/src/lib.rs";
const VEC: &str = "/rustc/0123456789abcdef/library/alloc/src/vec.rs";
const SHOP_SOURCE: &str = "\
use regex::Regex;

fn search(word: &str) {
\tlet pattern = Regex::new(word);
    db::query(pattern);
}

fn unrelated() {}
";

/// A build of the shop.
#[derive(Clone, Copy)]
struct Build {
    id: &'static str,
    version: Option<&'static str>,
    has_debug_info: bool,
}

const FIRST: Build = Build { id: "aaaa", version: Some("1"), has_debug_info: true };
const SECOND_BUILD: Build = Build { id: "bbbb", version: Some("2"), ..FIRST };

impl Build {
    /// Each sample is its `function@line`s from the root, then its count.
    fn profile(self, snapshot: Snapshot<'_>, samples: &[&str]) -> Profile {
        let model = snapshot.profile(&[]);
        let mut builder = Builder::new(model.sample_types().iter().cloned());
        *builder.header_mut() = model.header().clone();
        let mut mapping = Mapping::default();
        (mapping.filename, mapping.build_id) =
            (builder.string("/opt/shop"), builder.string(self.id));
        let mapping = builder.mapping(mapping);
        for sample in samples {
            let mut words = sample.split(' ').rev();
            let count: i64 = words.next().unwrap().parse().unwrap();
            let stack = Vec::from_iter(words.map(|word| {
                let (name, line) = word.split_once('@').unwrap_or((word, "1"));
                let mut function = Function::default();
                function.name = builder.string(name);
                let mut line = line.parse().unwrap();
                if self.has_debug_info {
                    function.start_line = if name == "shop::search" { 3 } else { 1 };
                    function.filename = builder.string(match name.split("::").next().unwrap() {
                        "shop" => "/ci/checkout/src/main.rs",
                        "db" => "/ci/checkout/db/src/lib.rs",
                        "alloc" => VEC,
                        _ => REGEX,
                    });
                } else {
                    line = 0;
                }
                let line = Line::new(builder.function(function), line);
                builder.location(Some(mapping), 0, &[line])
            }));
            builder.sample(&stack, &[], &[count, count * SECOND]);
        }
        let (mut profile, mut origin) = (builder.finish(), model.origin());
        origin.labels.extend(self.version.map(|it| ("version".into(), it.into())));
        profile.set_origin(&origin);
        profile
    }

    fn record(self, desk: &Desk, snapshot: Snapshot<'_>, samples: &[&str]) {
        desk.write(&desk.record(snapshot, &[]), self.profile(snapshot, samples).encode_gzip());
    }
}

const SAMPLES: [&str; 5] = [
    "tokio::run shop::search@4 regex::new regex::compile alloc::grow 5",
    "tokio::run shop::search@4 regex::new regex::parse 1",
    "tokio::run shop::search@4 1",
    "tokio::run shop::search@5 db::query@9 alloc::sort 2",
    "tokio::run tokio::park 1",
];

fn desk_with(build: Build) -> Desk {
    let desk = Desk::new();
    build.record(&desk, SHOP, &SAMPLES);
    desk
}

#[test]
fn a_sample_goes_to_the_innermost_own_function_with_its_line_and_call() {
    let desk = desk_with(FIRST);
    let text = desk.output("report --mine");
    assert!(text.contains("Your code: db, shop") && !text.contains("debug ="), "{text}");
    assert_eq!(
        table(&text)[1..],
        [
            "7.00s 70.0% 9.00s 90.0% shop::search",
            "6.00s 60.0% src/main.rs:4 → regex::new",
            "1.00s 10.0% src/main.rs:4",
            "2.00s 20.0% 2.00s 20.0% db::query",
            "2.00s 20.0% src/lib.rs:9 → alloc::sort",
            "1.00s 10.0% 1.00s 10.0% [no own code]",
            "1.00s 10.0% → tokio::run",
        ]
    );
    assert_eq!(
        desk.json("report --mine")["rows"][1]["sites"],
        json!([{ "file": "/ci/checkout/db/src/lib.rs", "line": 9, "callee": "alloc::sort", "value": 2 * SECOND }])
    );
    assert_eq!(
        desk.stacks("--mine"),
        "[no own code];tokio::run 1, shop::search 1, shop::search;db::query;alloc::sort 2, \
         shop::search;regex::new 6"
    );
}

#[test]
fn without_debug_info_crates_go_by_name_and_can_be_told() {
    let desk = desk_with(Build { has_debug_info: false, ..FIRST });
    let own = |options: &str| {
        let rows = desk.json(&format!("report --sample-index 0 {options}"))["rows"].take();
        let row = |row: &serde_json::Value| format!("{} {}", row["function"], row["self"][0]);
        Vec::from_iter(rows.as_array().unwrap().iter().map(row)).join(", ").replace('"', "")
    };
    assert_eq!(own("--mine"), "shop::search 9, [no own code] 1");
    assert_eq!(own("--mine=db,shop"), "shop::search 7, db::query 2, [no own code] 1");
    let lock = "[[package]]\r\nname = \"db\"\r\n\r\n[[package]]\r\nname = \"regex\"\r\nsource = \"registry\"";
    desk.write("Cargo.lock", lock);
    assert_eq!(own("--mine"), own("--mine=db,shop"));

    for command in [
        "report --mine",
        "report --sort line",
        "report --mine --sort file",
        "diff agent agent --mine",
    ] {
        let text = desk.output(command);
        assert_eq!(
            text.matches("`debug = \"limited\"` under [profile.release]").count(),
            1,
            "{text}"
        );
    }
    assert!(desk.refusal("source search").contains("debug = \"limited\""));
    assert_eq!(
        desk.refusal("report --mine=shoe"),
        "no sample is in shoe; the profile has the crates db, regex, shop, tokio"
    );
    desk.write("c.txt", "main;parse 1");
    assert!(desk.refusal("report c.txt --mine").starts_with("cannot tell which code is yours"));
}

#[test]
fn source_has_self_and_total_beside_each_line() {
    let desk = desk_with(FIRST);
    let missing = desk.output("source shop::search");
    assert!(
        missing.contains("Cannot find this file: run this in the program's workspace"),
        "{missing}"
    );
    assert_eq!(table(&missing)[1..], ["1.00s 7.00s 4", ". 2.00s 5"]);

    desk.write("src/main.rs", SHOP_SOURCE);
    let newer = desk.output("source shop::search");
    assert!(newer.contains("this file is newer than the build"), "{newer}");
    let before = SystemTime::UNIX_EPOCH + Duration::from_secs(TWO_PM as u64 - 60);
    File::options()
        .write(true)
        .open(desk.path("src/main.rs"))
        .unwrap()
        .set_modified(before)
        .unwrap();
    let text = desk.output("source shop::search");
    assert!(
        text.contains("Self 1.00s (10.0%), total 9.00s (90.0%)") && !text.contains("Warning"),
        "{text}"
    );
    assert_eq!(
        table(&text)[1..],
        [
            ". . 3 fn search(word: &str) {",
            "1.00s 7.00s 4 let pattern = Regex::new(word);",
            ". 2.00s 5 db::query(pattern);",
            ". . 6 }",
        ]
    );
    assert!(desk.output("source search --sample-index samples").contains("Self 1 (10.0%)"));
    assert!(desk.refusal("source checkout").starts_with("no function that matches `checkout`"));
}

#[cfg(unix)]
#[test]
fn source_finds_the_registry_and_rust_src_of_this_machine() {
    let desk = desk_with(FIRST);
    let source = |function: &str| {
        let mut command = desk.command(&format!("source {function}"));
        // Asked for its sysroot, `echo` answers with the question.
        command.env("CARGO_HOME", desk.path("cargo")).env("RUSTC", "/bin/echo");
        Ran::from(command.output().unwrap()).stdout
    };
    assert!(source("regex::parse").contains("`cargo fetch`"));
    desk.write("cargo/registry/src/mirror-2/regex-1.11.0/src/lib.rs", "fn parse() {}");
    let text = source("regex::parse");
    assert!(text.ends_with("1  fn parse() {}\n") && !text.contains("Warning"), "{text}");

    assert!(source("alloc::grow").contains("`rustup component add rust-src`"));
    desk.write("--print sysroot/lib/rustlib/src/rust/library/alloc/src/vec.rs", "fn grow() {}");
    let text = source("alloc::grow");
    assert!(text.ends_with("1  fn grow() {}\n") && text.contains("another Rust"), "{text}");
}

/// The second build compiles more, spread over many of the library's functions, and ran half as long.
fn deployed() -> Desk {
    let desk = Desk::new();
    let older = Build { id: "0000", version: None, ..FIRST };
    older.record(&desk, Snapshot { pid: 6, ..SHOP.at(0) }, &["shop::old 9"]);
    let calm = ["shop::search@4 regex::new 1", "shop::list@8 alloc::sort 4"];
    [20, 30].into_iter().for_each(|start| FIRST.record(&desk, SHOP.at(start), &calm));
    let spread =
        Vec::from_iter((0..4).map(|it| format!("shop::search@6 regex::new regex::f{it} 1")));
    let mut samples = vec!["shop::search@6 regex::new 1", "shop::list@10 alloc::sort 2"];
    samples.extend(spread.iter().map(String::as_str));
    SECOND_BUILD.record(&desk, Snapshot { pid: 8, ..SHOP.at(45) }, &samples);
    desk
}

#[test]
fn a_deploy_is_compared_by_label_or_by_build_over_equal_time() {
    let desk = deployed();
    assert_eq!(desk.json("diff")["columns"][0]["rows"][0]["function"], "alloc::sort");
    for sides in ["version=1 version=2", "version=1 version=2 agent", "", "agent"] {
        let text = desk.output(&format!("diff {sides} --mine"));
        assert!(text.contains("The base is scaled from 20.0s to 10.0s."), "{text}");
        assert!(text.contains("a share of the base's total"), "{text}");
        assert_eq!(
            table(&text)[1..5],
            [
                "5.00s 7.00s +2.00s +40.0% (all cpu)",
                "1.00s 5.00s +4.00s +80.0% shop::search",
                "1.00s 5.00s +4.00s +80.0% src/main.rs:6 → regex::new",
                "4.00s 2.00s -2.00s -40.0% shop::list",
            ],
            "{sides}"
        );
    }
    let rollback = desk.json("diff version=2 version=1 --mine");
    assert_eq!(rollback["columns"][0]["rows"][0]["function"], "shop::list", "what grew leads");
    assert!(desk.output("diff").contains("Build bbbb, version=2"));
    assert_eq!(desk.json("diff --no-normalize")["columns"][0]["total"]["base"], 10 * SECOND);
    assert_eq!(
        desk.refusal("diff version=1 version=3"),
        "no sample has version=3; version is 1, 2"
    );
    assert!(
        desk.refusal("diff --since 2025-03-01T14:00:46Z")
            .starts_with("the profiles are all of build bbbb")
    );
}

#[test]
fn info_lists_each_process_with_its_build_time_and_end() {
    let desk = deployed();
    let ends =
        [(6, 10, Some(WindowState::Abandoned)), (7, 40, Some(WindowState::Last)), (8, 55, None)];
    for (pid, start, window) in ends {
        let snapshot = Snapshot { pid, seconds: 5, ..SHOP.at(start) };
        let build =
            [Build { id: "0000", version: None, ..FIRST }, FIRST, SECOND_BUILD][pid as usize - 6];
        let mut profile = build.profile(snapshot, &["shop::list 1"]);
        let mut origin = profile.origin();
        origin.window = window;
        profile.set_origin(&origin);
        fs::write(desk.path(&desk.record(snapshot, &[])), profile.encode_gzip()).unwrap();
    }
    assert_eq!(
        table(&desk.output("info"))[1..],
        [
            "6 0000 2025-03-01 14:00:00 to 14:00:15 UTC",
            "killed or crashed",
            "7 aaaa 2025-03-01 14:00:20 to 14:00:45 UTC",
            "stopped in order · version=1",
            "8 bbbb 2025-03-01 14:00:45 to 14:01:00 UTC",
            "no end in these files · version=2",
        ]
    );
}

#[cfg(target_os = "linux")]
#[test]
fn the_example_service_is_read_by_its_own_functions_and_lines() {
    let example =
        std::path::Path::new(env!("CARGO_BIN_EXE_pilotlight")).with_file_name("examples/service");
    let desk = Desk::new();
    let mut service = std::process::Command::new(example);
    service.arg("3").env_clear().env("PILOTLIGHT_DIR", desk.path("agent"));
    let ran = service.env("PILOTLIGHT_FLUSH_DEADLINE", "60s").output();
    assert!(ran.expect("run `cargo build --example service` first").status.success());

    // Anchored, since a library may drop a value whose type is in that module.
    let report = desk.json("report --mine --focus ^service::shop::");
    let rows = report["rows"].as_array().unwrap();
    assert!(
        rows.iter().all(|row| row["function"].as_str().unwrap().starts_with("service::")),
        "{report:#}"
    );
    let row = rows.iter().find(|row| row["function"] == "service::shop::compile_pattern");
    let site = &row.unwrap_or_else(|| panic!("{report:#}"))["sites"][0];
    println!("compile_pattern has {} ns, and needs one sample", site["value"]);
    let source = include_str!("../../examples/service/shop.rs");
    let line = source.lines().nth(site["line"].as_u64().unwrap() as usize - 1).unwrap();
    assert!(line.contains("Regex::new("), "{site}");
    assert!(desk.output("info").contains("stopped in order"));
    assert!(desk.output("source compile_pattern").contains(line));
}
