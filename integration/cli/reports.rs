//! `report` and `info`.

use pilotlight::profile::Kind;
use serde_json::json;

use crate::support::{Desk, SECOND, SHOP, Snapshot, table};

/// Two processes, with 20 s of CPU between them.
fn two_processes() -> Desk {
    let desk = Desk::new();
    desk.record(
        SHOP,
        &[
            "main parse<A> __copy thread_name=io cpu=0 6",
            "main parse<B> thread_name=io cpu=1 3",
            "[lost] 1",
        ],
    );
    desk.record(
        Snapshot { pid: 10, host: "db", ..SHOP },
        &["main draw __copy thread_name=ui cpu=1 10"],
    );
    desk
}

#[test]
fn lists_top_functions_under_what_they_are_of() {
    assert_eq!(
        two_processes().output("report"),
        "\
shop · cpu · 2025-03-01 14:00:00 to 14:00:10 UTC · 2 files of 2 processes
cpu: 20.0s in 20.0s
Incomplete (cpu): 5.0% [lost]

        Self         Total  Function
16.0s  80.0%  16.0s  80.0%  __copy
3.00s  15.0%  9.00s  45.0%  parse
1.00s   5.0%  1.00s   5.0%  [lost]
"
    );
}

#[test]
fn sorts_by_every_key() {
    let desk = two_processes();
    for (options, first_rows) in [
        ("--sort process", ["10", "7"]),
        ("--sort thread", ["ui", "io"]),
        ("--sort CPU", ["1", "0"]),
        ("--sort image", ["libc.so", "shop"]),
        ("--sort file", ["src/lib.rs", "[lost]"]),
        ("--sort line", ["src/lib.rs:6", "src/lib.rs:8"]),
        ("--sort label:host,function,", ["db __copy", "web __copy"]),
        ("--children", ["main", "__copy"]),
        ("--full-names", ["__copy", "parse<B>"]),
    ] {
        let rows = table(&desk.output(&format!("report {options}")));
        let names = rows[1..3].iter().map(|row| row.splitn(5, ' ').last().unwrap());
        assert_eq!(names.collect::<Vec<_>>(), first_rows, "{options}");
    }
    let warning = desk.run("report --sort label:route").stderr;
    assert!(warning.starts_with("warning: no sample records its label:route"), "{warning}");
}

#[test]
fn a_hierarchy_nests_its_levels_and_says_what_it_left_out() {
    let text =
        two_processes().output("report --hierarchy --sort process,function --min-percent 10%");
    assert!(
        text.ends_with(
            "  Process / Function
10.0s  50.0%  10.0s  50.0%  10
10.0s  50.0%  10.0s  50.0%    __copy
10.0s  50.0%  10.0s  50.0%  7
6.00s  30.0%  6.00s  30.0%    __copy
3.00s  15.0%  9.00s  45.0%    parse

1 more row not shown
"
        ),
        "{text}"
    );
}

#[test]
fn call_graphs_run_either_way_in_each_mode() {
    let desk = two_processes();
    let branches = |options: &str| {
        let text = desk.output(&format!("report --limit 1 --call-graph {options}"));
        table(text.rsplit_once("\n\n").unwrap().0)[2..].join(", ")
    };
    assert_eq!(branches("graph"), "50.0% ← draw, │ ← main, 30.0% ← parse, │ ← main");
    assert_eq!(branches("graph --min-percent 40"), "50.0% ← draw, │ ← main");
    assert_eq!(branches("fractal --min-percent 40"), "62.5% ← draw, │ ← main, 37.5% ← [others]");
    assert_eq!(
        branches("graph --callees"),
        "50.0% → draw, │ → __copy, 45.0% → parse, │ 30.0% → __copy"
    );
    assert_eq!(
        branches("flat --callees --min-percent 30"),
        "50.0% → draw, → __copy, 30.0% → parse, → __copy"
    );
}

#[test]
fn a_split_gives_each_class_a_column_along_one_axis() {
    let desk = two_processes();
    let top = |options: &str| table(&desk.output(&format!("report {options}")))[..3].join(" | ");
    assert_eq!(
        top("--split process"),
        "pid 7 pid 10 Function | 10.0s 10.0s (all) | 6.00s 60.0% 10.0s 100.0% __copy"
    );
    assert_eq!(top("--split all --merge tid,cpu"), top("--split process"));
    assert!(top("--split label:host").starts_with("host=db host=web Function"));
    assert!(top("--split thread").starts_with("io ui thread [unknown] Function"));
    assert_eq!(
        desk.refusal("report --split process,cpu"),
        "columns can differ in only one way, and these differ by process (pid 7, pid 10) and by \
         cpu (cpu 0, cpu 1, cpu [unknown]); add --merge cpu"
    );
}

#[test]
fn events_are_types_kinds_and_rates() {
    let desk = Desk::new();
    desk.record(SHOP, &["a 1"]);
    desk.record(Snapshot { period: SECOND / 2, ..SHOP.at(10) }, &["a 4"]);
    assert!(desk.output("report").contains("sampled at different rates"));
    let totals = |options: &str| {
        let columns = desk.json(&format!("report --split event {options}"))["columns"].take();
        columns
            .as_array()
            .unwrap()
            .iter()
            .map(|column| column["total"].as_i64().unwrap())
            .collect::<Vec<_>>()
    };
    assert_eq!(totals("--sample-index cpu"), [2 * SECOND, SECOND]);
    desk.record(Snapshot { kind: Kind::Wall, ..SHOP }, &["a 9"]);
    assert_eq!(totals("--sample-index 1"), [2 * SECOND, SECOND, 9 * SECOND]);
    assert_eq!(totals("--kind wall"), [9, 9 * SECOND]);
}

#[test]
fn libraries_stand_under_their_applications_unless_merged() {
    let desk = Desk::new();
    desk.record(SHOP, &["main __copy 1", "main 2"]);
    desk.record(Snapshot { service: "cart", ..SHOP }, &["main __copy 4"]);
    let rows = |options: &str| {
        let report =
            desk.json(&format!("report --service shop --service cart --sample-index 0 {options}"));
        let row = |row: &serde_json::Value| {
            let name = row["application"].as_str().or(row["image"].as_str()).unwrap();
            format!("{} {name} {}", row["depth"], row["self"][0])
        };
        report["rows"].as_array().unwrap().iter().map(row).collect::<Vec<_>>()
    };
    assert_eq!(
        rows("--libraries"),
        ["0 cart 4", "1 libc.so 4", "0 shop 3", "1 shop 2", "1 libc.so 1"]
    );
    assert_eq!(rows("--libraries --merge lib"), ["0 libc.so 5", "0 shop 2"]);
}

#[test]
fn json_has_exact_values() {
    let report = two_processes().json("report --limit 1 --call-graph flat --min-percent 40");
    assert_eq!(report["source"]["start"], "2025-03-01T14:00:00Z");
    assert_eq!(report["columns"][0]["total"], 20 * SECOND);
    assert_eq!(report["filtered_rows"], 2);
    let branch =
        json!({ "depth": 0, "functions": ["draw", "main"], "value": 10 * SECOND, "percent": 50.0 });
    let weight = [16 * SECOND];
    assert_eq!(
        report["rows"],
        json!([{ "function": "__copy", "depth": 0, "self": weight, "total": weight, "call_graph": [branch] }])
    );
}

#[test]
fn a_filtered_report_says_how_much_it_kept() {
    assert!(
        two_processes().output("report --focus parse").contains("The filters kept 45.0% of 20.0s")
    );
}

#[test]
fn info_describes_each_service() {
    let desk = two_processes();
    desk.record(Snapshot { service: "cart", ..SHOP }, &["[truncated] a 1", "3"]);
    let lines = table(&desk.output("info").replace("\n\n", "\n"));
    for line in [
        "cart · cpu · 2025-03-01 14:00:00 to 14:00:10 UTC · 1 file",
        "Missing 25.0% [truncated]",
        "75.0% unnamed",
        "Types samples/count: 20",
        "cpu/nanoseconds: 20.0s (shown)",
        "Period 1.00s of cpu",
        "host: db, web",
        "thread_name: io, ui",
        "5.0% [lost]",
        "80.0% 80.0% 1ecd /opt/libc.so",
        "15.0% 95.0% 11cf /opt/shop",
    ] {
        assert!(lines.iter().any(|each| each == line), "{line} in {lines:#?}");
    }
}

#[test]
fn the_header_has_the_zone_and_the_filters_and_no_hidden_frame_is_unnamed() {
    let desk = two_processes();
    let ran = desk.command("report --hide .").env("TZ", "EST5").output().unwrap();
    let text = String::from_utf8(ran.stdout).unwrap();
    assert!(text.starts_with("shop · cpu · 2025-03-01 09:00:00 to 09:00:10 -05:00 ·"), "{text}");
    assert!(text.contains("Filters: --hide '.'\nIncomplete (cpu): 5.0% [lost]\n"), "{text}");
}
