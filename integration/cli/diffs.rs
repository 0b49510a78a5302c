//! `diff`.

use crate::support::{Desk, SECOND, SHOP, Snapshot, table};

const RANGES: &str = "2025-03-01T14:00..14:00:20 2025-03-01T14:00:20..";

/// Twenty calm seconds, then ten in which `parse` runs three times as hot and `log` is gone.
fn regression() -> (Desk, [String; 2]) {
    let desk = Desk::new();
    let calm = ["main parse cpu=0 2", "main draw cpu=1 2", "main log cpu=1 1"];
    desk.record(SHOP, &calm);
    let files = [
        desk.record(SHOP.at(10), &calm),
        desk.record(SHOP.at(20), &["main parse cpu=0 6", "main draw cpu=1 2"]),
    ];
    (desk, files)
}

#[test]
fn shows_what_grew_and_shrank_between_files_folders_or_times() {
    let (desk, [base, new]) = regression();
    desk.write("base/a.pb.gz", desk.read(&base));
    desk.write("new/a.pb.gz", desk.read(&new));
    for sides in [
        format!("{base} {new}"),
        "base new".into(),
        format!("{RANGES} --normalize"),
        format!("{RANGES} agent/shop --normalize"),
    ] {
        assert_eq!(
            table(&desk.output(&format!("diff {sides}"))),
            [
                "Base New Change Of total Function",
                "5.00s 8.00s +3.00s +60.0% (all cpu)",
                "2.00s 6.00s +4.00s +80.0% parse",
                "1.00s 0 -1.00s -20.0% log",
            ],
            "{sides}"
        );
    }
    let raw = desk.output(&format!("diff {RANGES}"));
    assert!(
        raw.contains("The base covers 20.0s and the new 10.0s: --normalize compares rates."),
        "{raw}"
    );
    assert_eq!(desk.json("diff base new --children")["columns"][0]["rows"][1]["function"], "main");
}

#[test]
fn is_a_gate() {
    let (desk, [base, new]) = regression();
    desk.output(&format!("diff {base} {new} --fail-above 80"));
    desk.output(&format!("diff {base} {base} --fail-above 0"));
    let ran = desk.run(&format!("diff {base} {new} --fail-above 79.9%"));
    assert_eq!(ran.status, Some(1));
    assert_eq!(
        ran.stderr,
        "error: cpu: parse grew by 80.00% of the base's total, which is above 79.9%\n"
    );
}

#[test]
fn compares_class_with_class_and_refuses_those_that_do_not_match() {
    let (desk, [base, new]) = regression();
    let columns = desk.json(&format!("diff {base} {new} --split cpu"))["columns"].take();
    assert_eq!([0, 1].map(|cpu| columns[cpu]["rows"][0]["function"].clone()), ["parse", "log"]);

    let faster = desk.record(Snapshot { period: SECOND / 2, ..SHOP.at(30) }, &["main cpu=0 1"]);
    assert_eq!(
        desk.refusal(&format!("diff {base} {faster}")),
        "the classes do not match: one side has cpu/nanoseconds, period 1000000000 and the other \
         cpu/nanoseconds, period 500000000"
    );
    assert_eq!(
        desk.refusal(&format!("diff {base} {faster} --split cpu")),
        "the classes do not match: one side has 2 and the other 1"
    );
    assert!(
        desk.refusal(&format!("diff {base} {new} {faster}"))
            .starts_with("diff compares two things, and got 3")
    );
}
