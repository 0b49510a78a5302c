//! Every bar, range and filter of the page equals `report` or `diff` for the same files.

use std::ops::Range;

use pilotlight::profile::{Builder, Profile, ValueType};
use pilotlight::report::FlameGraph;

use super::page::{Page, data_of};
use super::recording::{File, KINDS, record};
use crate::support::{Desk, SECOND, SHOP, Snapshot, TWO_PM};

/// Views of the page, each with the options that mean the same.
const FILTERS: &[(&str, &str)] = &[
    ("fold=false", ""),
    ("fold=true", "--fold-runtime"),
    ("mine=true", "--mine"),
    ("fold=false&label.slow=true", "--label slow=true"),
    (
        "mine=true&label.route=a&label.route=c&label.slow=true",
        "--mine --label route=a --label route=c --label slow=true",
    ),
];

/// In seconds after two o'clock.
const BARS: [Range<i64>; 7] = [0..4, 4..14, 14..24, 24..34, 34..36, 60..70, 70..80];

fn type_names(types: &'static [&str]) -> impl Iterator<Item = &'static str> {
    types.iter().map(|each| each.split_once('/').unwrap().0)
}

fn range_fragment(seconds: &Range<i64>) -> String {
    format!("range={}000_{}000", TWO_PM + seconds.start, TWO_PM + seconds.end)
}

/// The files of a kind whose middle, in seconds, is wanted.
fn paths(files: &[File], kind: &str, is_wanted: impl Fn(i64) -> bool) -> Vec<String> {
    let is_wanted =
        |it: &&File| it.kind == kind && is_wanted(it.seconds.start.midpoint(it.seconds.end));
    files.iter().filter(is_wanted).map(|file| file.path.clone()).collect()
}

/// Copies files to a folder of their own, as a side of `diff`.
fn folder(desk: &Desk, name: &str, paths: &[String]) {
    let _ = std::fs::remove_dir_all(desk.path(name));
    paths.iter().for_each(|path| desk.write(&format!("{name}/{path}"), desk.read(path)));
}

/// What a command prints, or a page shows, with single spaces.
#[derive(Debug, PartialEq)]
struct Shown {
    header: Vec<String>,
    rows: Vec<String>,
}

impl Shown {
    fn by(desk: &Desk, arguments: &str) -> Self {
        let output = desk.output(&format!("{arguments} --limit 0"));
        let mut blocks = output.split("\n\n").map(|block| {
            Vec::from_iter(block.lines().map(|it| Vec::from_iter(it.split_whitespace()).join(" ")))
        });
        let (header, table) = (blocks.next().unwrap(), blocks.next().unwrap());
        // Under `--mine`, each function has rows for its lines and calls.
        let is_function = |row: &String| ["(all ", ".rs:", "→"].iter().all(|it| !row.contains(it));
        let rows = table.into_iter().skip(1).filter(is_function);
        Self { header, rows: rows.collect() }
    }

    /// A diff's total is not in its header, and the page has rows for what did not change too.
    fn on(page: &mut Page) -> Self {
        let texts = page.texts("#summary, #notes p, #scope, #functions tr");
        let scope = texts.iter().position(|text| text.starts_with("Functions")).unwrap();
        let (mut header, mut rows) = (texts[..scope].to_vec(), texts[scope + 1..].to_vec());
        header.retain(|line| !line.contains('→'));
        rows.retain(|row| !row.contains(" 0 0% ") || row.split(' ').nth(1).unwrap().ends_with('%'));
        Self { header, rows }
    }

    fn sorted(mut self) -> Self {
        self.header.sort();
        self.rows.sort();
        self
    }

    /// Without the lines that name the inputs and the options, which a narrowed page still has.
    fn figures(mut self) -> Self {
        let leads = ["The filters kept", "Incomplete", "The base", "Each change", "Your code"];
        self.header.retain(|line| {
            leads.iter().any(|lead| line.starts_with(lead))
                || line.ends_with("not scaled.")
                || line.split(' ').nth(2) == Some("in")
        });
        self.sorted()
    }
}

#[test]
#[ignore = "needs Chromium: run .ci/tools/page"]
fn every_bar_range_and_filter_equals_the_report() {
    let desk = Desk::new();
    let files = record(&desk);
    let mut page = Page::of(&desk, "");
    assert_eq!(page.texts("#kinds button"), Vec::from_iter(KINDS.iter().map(|kind| kind.0)));
    let ranges = (0..BARS.len()).flat_map(|last| (0..=last).map(move |first| (first, last)));
    // The two counts have no common factor, so each range meets another filter for each type.
    let mut filters = FILTERS.iter().cycle();
    for &(kind, types) in KINDS {
        for name in type_names(types) {
            let report = |seconds: &Range<i64>, options: &str| {
                let paths = paths(&files, kind, |middle| seconds.contains(&middle)).join(" ");
                Shown::by(&desk, &format!("report {paths} --sample-index {name} {options}"))
            };
            // These four differ in how they add up over time. The others are like one of them.
            let step = if ["cpu", "inuse_space", "peak_space", "open_waits"].contains(&name) {
                1
            } else {
                6
            };
            for (first, last) in ranges.clone().step_by(step) {
                let (seconds, (view, options)) =
                    (BARS[first].start..BARS[last].end, filters.next().unwrap());
                let view = format!("kind={kind}&type={name}&{view}&{}", range_fragment(&seconds));
                page.go(&view);
                let expected = report(&seconds, options).figures();
                assert!(expected.header.len() >= 2 && expected.rows.len() >= 2, "{expected:?}");
                assert_eq!(Shown::on(&mut page).figures(), expected, "{view}");
            }
            for (view, options) in [FILTERS[0], FILTERS[4]] {
                page.go(&format!("kind={kind}&type={name}&{view}"));
                let labels = page.each("#bars div", "it.ariaLabel.split('UTC: ')[1].split(' ')[0]");
                let total =
                    |bar| report(bar, options).header[1].split(' ').nth(1).unwrap().to_owned();
                assert_eq!(labels, Vec::from_iter(BARS.iter().map(total)), "{name} {view}");
            }
        }
    }
    page.finish();
}

#[test]
#[ignore = "needs Chromium: run .ci/tools/page"]
fn the_header_is_that_of_the_command_with_the_same_options() {
    let desk = Desk::new();
    let files = record(&desk);
    let mut page = Page::of(&desk, "");
    let filters = "--focus shop::handle --hide 0x|serde|memchr --label route=a --label route=b";
    for options in ["", filters, "--mine"] {
        page.replace(&desk, options);
        for &(kind, types) in KINDS {
            for name in type_names(types) {
                let options = format!("{options} --kind {kind} --sample-index {name}");
                let view = format!("kind={kind}&type={name}&fold=false");
                page.go(&view);
                let expected = Shown::by(&desk, &format!("report {options}")).sorted();
                assert!(expected.header.contains(&"Warning: a <b> c.".to_owned()));
                assert_eq!(Shown::on(&mut page).sorted(), expected, "{options}");

                page.go(&format!("{view}&{}", range_fragment(&(4..24))));
                let paths = paths(&files, kind, |middle| (4..24).contains(&middle)).join(" ");
                let expected = Shown::by(&desk, &format!("report {paths} {options}")).figures();
                assert_eq!(Shown::on(&mut page).figures(), expected, "a range, {options}");
            }
        }
    }
    page.finish();
}

#[test]
#[ignore = "needs Chromium: run .ci/tools/page"]
fn every_comparison_equals_the_diff() {
    let desk = Desk::new();
    let files = record(&desk);
    let mut page = Page::of(&desk, "");
    let mut filters = FILTERS.iter().cycle();
    for &(kind, types) in KINDS {
        for name in type_names(types) {
            for seconds in [4..14, 14..36, 60..80] {
                let is_level = ["inuse", "peak", "open"].iter().any(|lead| name.starts_with(lead));
                let is_rest = |middle| middle < seconds.start || !is_level && middle >= seconds.end;
                folder(&desk, "base", &paths(&files, kind, is_rest));
                folder(&desk, "new", &paths(&files, kind, |middle| seconds.contains(&middle)));
                let (view, options) = filters.next().unwrap();
                let range = range_fragment(&seconds);
                page.go(&format!("kind={kind}&type={name}&{view}&{range}&compare=true"));
                let diff = format!("diff base new --normalize --sample-index {name} {options}");
                let mut shown = Shown::on(&mut page).figures();
                shown.header.dedup();
                let mut expected = Shown::by(&desk, &diff).figures();
                expected.header.dedup();
                assert_eq!(shown, expected, "{diff} {seconds:?}");
            }
        }
    }

    let side = |is_base| files.iter().filter(move |file| (file.seconds.start < 10) == is_base);
    for (name, is_base) in [("base", true), ("new", false)] {
        folder(&desk, name, &Vec::from_iter(side(is_base).map(|file| file.path.clone())));
    }
    for (normalize, opposite) in [("", "--normalize"), ("--normalize", "")] {
        page.replace(&desk, &format!("new --base base {normalize}"));
        for (kind, name) in [("cpu", "cpu"), ("heap", "alloc_space"), ("heap", "inuse_space")] {
            let diff = |options| {
                Shown::by(&desk, &format!("diff base new --sample-index {name} {options}"))
            };
            page.go(&format!("kind={kind}&type={name}&fold=false"));
            assert_eq!(Shown::on(&mut page).sorted(), diff(normalize).sorted(), "{name}");
            if name != "inuse_space" {
                page.0.click("#normalize");
                page.0.click("#measures button:last-child");
                let options = format!("{opposite} --children");
                let expected =
                    Shown::by(&desk, &format!("diff base new --sample-index {name} {options}"));
                assert_eq!(Shown::on(&mut page).figures(), expected.figures(), "{name} {options}");
            }
        }
    }
    page.finish();
}

#[test]
#[ignore = "needs Chromium: run .ci/tools/page"]
fn a_zoomed_table_and_a_functions_relatives_equal_the_report() {
    let desk = Desk::new();
    record(&desk);
    let mut page = Page::of(&desk, "");
    page.go("fold=false&zoom=clone3&zoom=tokio::runtime::run&zoom=shop::handle");
    assert_eq!(Shown::on(&mut page).rows, Shown::by(&desk, "report --focus shop::handle").rows);

    for direction in ["callers", "callees"] {
        let graphs = format!("report --children -g fractal --min-percent 0 --{direction}");
        for row in desk.json(&graphs)["rows"].as_array().unwrap() {
            let branches = row["call_graph"].as_array().unwrap().iter();
            let nearest = branches.filter(|branch| branch["depth"] == 0).map(|branch| {
                let percent = branch["percent"].as_f64().unwrap();
                format!("{percent:.1}% {}", branch["functions"][0].as_str().unwrap())
            });
            page.go(&format!("fold=false&chosen={}", row["function"].as_str().unwrap()));
            let shown = page.texts(&format!("#{direction} tr"));
            let shown = Vec::from_iter(shown.iter().map(|row| row.split_once(' ').unwrap().1));
            assert_eq!(shown, Vec::from_iter(nearest), "{direction} of {}", row["function"]);
        }
    }
    page.finish();
}

#[test]
#[ignore = "needs Chromium: run .ci/tools/page"]
fn a_steady_service_has_level_bars_whatever_its_windows() {
    let desk = Desk::new();
    for (start, seconds) in [(0, 6), (6, 10), (16, 10), (26, 10), (36, 2)] {
        desk.record(Snapshot { seconds, ..SHOP.at(start) }, &[&format!("main {seconds}")]);
    }
    let mut page = Page::of(&desk, "");
    assert_eq!(page.each("#bars i", "it.style.height"), ["100%"; 5]);
    assert_eq!(
        page.each("#bars div", "it.style.flexGrow + it.className"),
        ["6", "10", "10", "10", "3"]
    );
    assert_eq!(page.texts("#axis span"), ["1.00s/s", "500ms/s", "0"]);
    page.0.mouse("mouseMoved", "#bars", 0.01, 9.0);
    assert_eq!(page.0.text("#readout"), "2025-03-01 14:00:00 to 14:00:06 UTC: 6.00s (1.00s/s)");
    page.finish();
}

#[test]
#[ignore = "needs Chromium: run .ci/tools/page"]
fn other_units_and_a_saved_diff_read_as_in_the_report() {
    let desk = Desk::new();
    // The second file has a finer unit than the first, and the third lacks one of its types.
    for (start, unit, types) in [(0, "kilobytes", 2), (10, "bytes", 2), (20, "kilobytes", 1)] {
        let types = ["inuse_space", "alloc_space"].into_iter().take(types);
        let mut builder = Builder::new(types.clone().map(|name| ValueType::new(name, unit)));
        let stack = [builder.frame("main")];
        builder.sample(&stack, &[], &Vec::from_iter(types.map(|_| 512 + start)));
        let header = builder.header_mut();
        (header.time_nanos, header.duration_nanos) = ((TWO_PM + start) * SECOND, 10 * SECOND);
        header.comments.push("pid=1".into());
        desk.write(&format!("heap/{start}"), builder.finish().encode_gzip());
    }
    desk.write("fractions", "main;a 2.5\nmain;b 7.5");
    let mut page = Page::of(&desk, "fractions");
    assert_eq!(Shown::on(&mut page).sorted(), Shown::by(&desk, "report fractions").sorted());
    assert_eq!(desk.run("flamegraph heap -o heap.html").status, Some(0));
    page.0.open(&desk.path("heap.html"));
    assert_eq!(page.each("#bars div", "it.ariaLabel.split(': ')[1]"), ["512KiB", "522B", "532KiB"]);
    assert!(!page.0.text("#notes").contains("kept"));

    let mut builder = Builder::new([ValueType::new("cpu", "milliseconds")]);
    let (stack, base) = ([builder.frame("parse")], builder.text_label("pprof::base", "true"));
    builder.sample(&stack, &[base], &[-2000]);
    builder.sample(&stack, &[], &[2300]);
    desk.write("saved", builder.finish().encode_gzip());
    page.replace(&desk, "saved");
    assert_eq!(Shown::by(&desk, "report saved").rows, ["300ms 15.0% 300ms 15.0% parse"]);
    assert_eq!(page.texts("#functions tr"), ["2.00s 2.30s +300ms +15.0% parse"]);
    page.finish();
}

#[test]
#[ignore = "needs Chromium: run .ci/tools/page"]
fn the_librarys_page_has_the_same_figures() {
    let desk = Desk::new();
    let file = record(&desk).remove(1).path;
    let mut page = Page::of(&desk, &file);
    for profile in [Builder::new([]).finish(), Profile::decode(&desk.read(&file)).unwrap()] {
        desk.write("library.html", FlameGraph::new(&profile).to_html());
        page.0.open(&desk.path("library.html"));
    }
    assert!(
        page.0.text("#notes").starts_with("cpu · 2025-03-01 14:00:04 to 14:00:14 UTC Warning: a")
    );
    for (view, options) in FILTERS {
        page.go(view);
        let mut expected = Shown::by(&desk, &format!("report {file} {options}")).figures();
        expected.header.retain(|line| !line.starts_with("Your code"));
        assert_eq!(Shown::on(&mut page).figures(), expected, "{view}");
    }
    page.finish();
}

#[test]
fn the_page_has_the_kinds_that_the_options_leave() {
    let desk = Desk::new();
    let files = record(&desk);
    let kinds = |arguments: &str| {
        let data = data_of(&desk.output(&format!("flamegraph -o - {arguments}")));
        let names = data["kinds"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap());
        Vec::from_iter(names).join(" ")
    };
    let all = Vec::from_iter(KINDS.iter().map(|kind| kind.0)).join(" ");
    assert_eq!(kinds(""), all);
    assert_eq!(kinds(&Vec::from_iter(files.iter().map(|it| it.path.as_str())).join(" ")), all);
    assert_eq!(kinds("--kind wall"), "wall");
    assert!(kinds("--sample-index inuse_space").starts_with("heap cpu wall"));
    desk.record(Snapshot { service: "cart", ..SHOP }, &["main 1"]);
    assert_eq!(kinds("--service cart"), "cpu");
}

#[test]
fn a_base_must_measure_the_same() {
    let desk = Desk::new();
    desk.record(SHOP, &["main 1"]);
    desk.write("stacks", "main 1");
    assert_eq!(
        desk.refusal("flamegraph -o - --base stacks"),
        "the base measures samples/count, and the inputs samples/count, cpu/nanoseconds"
    );
    let refusal = desk.refusal("flamegraph -o - stacks --base stacks --normalize");
    assert!(refusal.contains("does not record its duration"), "{refusal}");
}
