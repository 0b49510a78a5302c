//! Files that are damaged, foreign or absurd, and outputs that would do harm.

use std::fs::File;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use pilotlight::profile::{Builder, ValueType};

use crate::support::{Desk, Ran, SHOP};

#[test]
fn a_bad_file_gets_one_line_and_in_a_folder_is_skipped() {
    let desk = Desk::new();
    let good = desk.read(&desk.record(SHOP, &["main 1"]));
    let mut damaged = good.clone();
    *damaged.iter_mut().nth_back(5).unwrap() ^= 1;
    let mut warnings = String::new();
    for (name, content, cause) in [
        ("agent/cut.pb.gz", &good[..good.len() / 2], "truncated: the gzip stream ends early"),
        ("agent/damaged.pb.gz", &damaged, "damaged gzip data: "),
        ("agent/empty.pb.gz", b"", "the file is empty"),
        ("agent/notes.txt", b"Dear diary", "not a pprof profile; as collapsed stacks, line 1 "),
        ("agent/program", b"\x7fELF\x02\x01\x01\x00", "not a pprof profile"),
    ] {
        desk.write(name, content);
        for command in
            ["report", "info", "folded", "merge -o out", "flamegraph -o out", "diff agent/shop"]
        {
            let refusal = desk.refusal(&format!("{command} {name}"));
            assert!(refusal.starts_with(&format!("{name}: {cause}")), "{command}: {refusal}");
        }
        warnings += &format!("warning: skipped {}\n", desk.refusal(&format!("report {name}")));
    }
    assert!(!desk.path("out").exists());
    let Ran { status, stdout, stderr } = desk.run("folded --sample-index 0");
    assert_eq!((status, stdout.as_str(), stderr), (Some(0), "main 1\n", warnings));
    assert!(desk.refusal("report nowhere").starts_with("nowhere: No such file"));
}

#[test]
fn huge_files_are_refused_at_the_limit() {
    let desk = Desk::new();
    let mut mebibyte = GzEncoder::new(Vec::new(), Compression::default());
    mebibyte.write_all(&[0; 1 << 20]).unwrap();
    desk.write("bomb.pb.gz", mebibyte.finish().unwrap().repeat(10_000));
    assert_eq!(
        desk.refusal("report bomb.pb.gz"),
        "bomb.pb.gz: too large: more than the limit of 256 MiB uncompressed"
    );
    File::create(desk.path("core")).unwrap().set_len(1 << 30).unwrap();
    assert_eq!(desk.refusal("report core"), "core: too large: more than the limit of 256 MiB");
}

/// A pprof file of `samples` stacks, each of a million frames. No two are alike, nor like those
/// of a file with another `distinct`.
fn deep_stacks(samples: u8, distinct: u8) -> Vec<u8> {
    let gzip = |bytes: &[u8]| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    let mut tables = b"\x0a\x02\x08\x01\x32\x00\x32\x01f".to_vec();
    (1..128).for_each(|id| tables.extend([0x22, 4, 0x08, id, 0x18, id]));
    // The lengths 1,000,008 and 1,000,002, and then all but the last two frames.
    let start = gzip(&[b"\x12\xc8\x84\x3d\x0a\xc2\x84\x3d".as_slice(), &[1; 1_000_000]].concat());
    let sample =
        |number: u8| [start.clone(), gzip(&[number % 127 + 1, distinct, 0x10, 1])].concat();
    [gzip(&tables)].into_iter().chain((0..samples).map(sample)).flatten().collect()
}

#[test]
fn the_limit_on_stacks_holds_for_one_file_and_for_all_together() {
    const LIMIT: &str = "too large: more than the limit of 192 MiB of stacks, names and labels";
    let desk = Desk::new();
    desk.write("huge", deep_stacks(60, 1));
    assert_eq!(desk.refusal("report huge"), format!("huge: {LIMIT}"));
    desk.write("first", deep_stacks(26, 1));
    desk.write("second", deep_stacks(26, 2));
    let refusal = desk.refusal("report first second");
    assert!(refusal.starts_with("the inputs together") && refusal.ends_with(LIMIT), "{refusal}");
}

#[test]
fn what_an_option_makes_of_a_small_file_is_refused_at_one_gibibyte() {
    let desk = Desk::new();
    // A call graph spells out every frame's name: two gigabytes of them.
    let name = "f".repeat(1 << 19);
    let mut builder = Builder::new([ValueType::new("samples", "count")]);
    let frame = builder.frame(&name);
    builder.sample(&[frame; 4000], &[], &[1]);
    desk.write("long", builder.finish().encode_gzip());
    assert_eq!(desk.json("report long")["rows"][0]["self"][0], 1);
    let refusal = desk.refusal("report long --call-graph flat");
    assert!(refusal.starts_with("too large: more than the limit of 1 GiB of memory"), "{refusal}");
}

#[test]
fn sums_do_not_wrap() {
    let desk = Desk::new();
    desk.write("most", format!("a {}", i64::MAX));
    desk.write("one", "b 1");
    assert_eq!(desk.json("report most")["rows"][0]["self"][0], i64::MAX);
    assert_eq!(desk.json("diff most one")["columns"][0]["rows"][0]["percent"], -100.0);
    assert_eq!(
        desk.refusal("report most one"),
        "one: too large: more than the limit of 9223372036854775807 in the sum of samples/count"
    );
}

#[test]
fn a_very_deep_stack_is_no_trouble() {
    let desk = Desk::new();
    desk.write("deep", format!("{}leaf 1", "a;b;".repeat(50_000)));
    let report = desk.json("report deep --call-graph fractal");
    assert_eq!(report["rows"][0]["call_graph"][0]["functions"].as_array().unwrap().len(), 100_000);
    desk.output("flamegraph deep -o deep.html");
}

#[test]
fn output_never_destroys_an_input() {
    let desk = Desk::new();
    let file = desk.record(SHOP, &["main 1"]);
    let before = desk.read(&file);
    std::fs::hard_link(desk.path(&file), desk.path("link")).unwrap();
    for command in ["merge", "folded", "flamegraph"] {
        for (inputs, output) in
            [(file.as_str(), file.as_str()), ("", &file), ("agent --since 1m", "./link")]
        {
            let refusal = desk.refusal(&format!("{command} {inputs} -o {output}"));
            assert_eq!(refusal, format!("{output} is one of the inputs; write to another file"));
        }
    }
    assert!(desk.refusal("flamegraph --base link agent -o link").contains("is one of the inputs"));
    let piped =
        desk.command("merge - -o link").stdin(File::open(desk.path(&file)).unwrap()).output();
    assert_eq!(piped.unwrap().status.code(), Some(2));
    assert_eq!([desk.read(&file), desk.read("link")], [before.clone(), before]);

    for _again in 0..2 {
        assert_eq!(desk.run("flamegraph -o agent/flames.html").status, Some(0));
    }
    assert!(
        desk.refusal("merge agent/shop -o nowhere/out").starts_with("cannot write nowhere/out: ")
    );
}
