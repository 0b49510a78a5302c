//! Files that other tools wrote. `go_pprof` has Go read the pprof files among them.

use pilotlight::profile::{Builder, Profile, ValueType};

use crate::support::{Desk, Ran, SECOND, table};

const MIB: i64 = 1 << 20;

/// With no origin. A sample is its one function, whether it is of a diff's base, and its values.
fn foreign(types: &[(&str, &str)], samples: &[(&str, bool, &[i64])]) -> Vec<u8> {
    let mut builder = Builder::new(types.iter().map(|&(name, unit)| ValueType::new(name, unit)));
    let (name, unit) = types[types.len() - 1];
    (builder.header_mut().period_type, builder.header_mut().period) =
        (ValueType::new(name, unit), 0);
    for &(function, is_base, values) in samples {
        let (stack, label) = ([builder.frame(function)], builder.text_label("pprof::base", "true"));
        builder.sample(&stack, is_base.then_some(label).as_slice(), values);
    }
    builder.finish().encode_gzip()
}

pub fn desk_of_pprof_files() -> Desk {
    let desk = Desk::new();
    let (heap, nanos) = ([("inuse_space", "bytes")], [("cpu", "nanoseconds")]);
    desk.write("large.heap", foreign(&heap, &[("load", false, &[300 * MIB])]));
    desk.write("small.heap", foreign(&heap, &[("load", false, &[10 * MIB])]));
    let halves = |more| [("parse", false, [SECOND + more]), ("draw", false, [SECOND])];
    for (name, more) in [("nanos", 0), ("slower", 300_000_000)] {
        let samples = halves(more);
        desk.write(name, foreign(&nanos, &samples.each_ref().map(|it| (it.0, it.1, &it.2[..]))));
    }
    let micros = [("samples", "count"), ("cpu", "microseconds")];
    desk.write("micros", foreign(&micros[1..], &[("parse", false, &[1_000_000])]));
    desk.write("counted", foreign(&micros, &[("parse", false, &[7, 1_000_000])]));
    desk
}

fn total(desk: &Desk, inputs: &str) -> serde_json::Value {
    desk.json(&format!("report {inputs}"))["columns"][0]["total"].take()
}

#[test]
fn memory_in_use_is_summed_over_files_that_name_no_process() {
    let desk = desk_of_pprof_files();
    assert_eq!(total(&desk, "large.heap small.heap"), 310 * MIB);
    assert!(desk.output("report large.heap small.heap").contains("is summed over the files"));
    desk.output("merge small.heap large.heap -o both");
    assert_eq!(Profile::decode(&desk.read("both")).unwrap().total(0), 310 * MIB);
}

#[test]
fn units_and_sample_types_are_brought_together() {
    let desk = desk_of_pprof_files();
    for inputs in ["nanos micros", "micros nanos"] {
        assert_eq!(total(&desk, inputs), 3 * SECOND);
        let text = desk.output(&format!("report {inputs}"));
        assert!(text.contains("cpu: 3.00s") && !text.contains("filters"), "{text}");
    }
    assert_eq!(total(&desk, "micros"), 1_000_000);
    assert_eq!(table(&desk.output("diff micros nanos"))[2..], ["0 1.00s +1.00s +100.0% draw"]);
    let Ran { stdout, stderr, .. } = desk.run("folded counted nanos");
    assert_eq!(stdout, "draw 1000000000\nparse 2000000000\n");
    assert_eq!(stderr, "warning: left out what only some of the files measure: samples\n");
    assert!(desk.refusal("report nanos large.heap").starts_with("cannot sum"));
}

#[test]
fn shares_in_a_saved_diff_are_of_its_base() {
    let desk = Desk::new();
    let samples: [(_, _, &[_]); 4] = [
        ("parse", false, &[1300]),
        ("draw", false, &[1000]),
        ("parse", true, &[-1000]),
        ("draw", true, &[-1000]),
    ];
    desk.write("saved", foreign(&[("cpu", "milliseconds")], &samples));
    let text = desk.output("report saved");
    assert!(text.contains("shares are of its base's total, 2.00s"), "{text}");
    assert_eq!(table(&text)[1..], ["300ms 15.0% 300ms 15.0% parse"]);
}

#[test]
fn a_hash_is_no_part_of_a_name() {
    let desk = Desk::new();
    desk.write("base", "app::parse::h1111111111111111 100");
    desk.write("new", "app::parse::h2222222222222222 100");
    assert_eq!(
        table(&desk.output("diff base new --fail-above 5"))[1..],
        ["100 100 0 0% (all samples)"]
    );
    assert_eq!(desk.stacks("base new"), "app::parse 200");
}

#[test]
fn two_counts_on_every_line_are_a_base_and_a_new_one() {
    let desk = Desk::new();
    desk.write("pairs", "main;parse 10 40\nmain;worker 1 5 0\n");
    let Ran { stdout, stderr, .. } = desk.run("folded pairs");
    assert_eq!(stdout, "main;parse 40\n");
    assert!(stderr.starts_with("warning: pairs: every line has two counts"), "{stderr}");
    assert_eq!(
        desk.run("folded pairs --sample-index base").stdout,
        "main;parse 10\nmain;worker 1 5\n"
    );
    desk.write("names", "main;worker 1 5\nmain;idle 3\n");
    assert_eq!(desk.stacks("names"), "main;idle 3, main;worker 1 5");
}

#[test]
fn counts_may_have_fractions() {
    let desk = Desk::new();
    desk.write("halves", "main;a 2.5\nmain;b 7.5\n");
    assert_eq!(
        table(&desk.output("report halves"))[1..],
        ["7.5 75.0% 7.5 75.0% b", "2.5 25.0% 2.5 25.0% a"]
    );
    desk.write("whole", "main;a 1\n");
    desk.output("merge whole halves -o merged");
    assert_eq!(desk.stacks("merged"), "main;a 3.5, main;b 7.5");
}

#[test]
fn a_stray_line_is_skipped_by_name() {
    let desk = Desk::new();
    desk.write("noisy", "[ perf record: Woken up 1 times to write data ]\nmain;a 1\nmain;b 2\n");
    let Ran { status, stdout, stderr } = desk.run("folded noisy");
    assert_eq!((status, stdout.as_str()), (Some(0), "main;a 1\nmain;b 2\n"));
    assert_eq!(
        stderr,
        "warning: noisy: skipped line 1, which is not a stack followed by a count: \
         `[ perf record: Woken up 1 times to write data ]`\n"
    );
}
