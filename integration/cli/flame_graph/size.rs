//! Large inputs make a page that is small enough to open, and quick enough to use.

use std::fmt::Write;

use pilotlight::profile::{Builder, ValueType};
use serde_json::json;

use super::page::{Page, data_of};
use crate::support::{Desk, SHOP};

const MOST_PAGE_BYTES: usize = 17 << 20;

/// Few choices near the root and many near the leaves, as in a real program.
fn random_stack(random: &mut fastrand::Rng) -> Vec<(u32, u32)> {
    let depths = 0..random.u32(15..35);
    depths.map(|depth| (depth, random.u32(..=depth).min(random.u32(..=depth)) / 5)).collect()
}

#[test]
#[ignore = "needs Chromium: run .ci/tools/page"]
fn a_hundred_thousand_stacks_are_all_there() {
    let (desk, mut random, mut stacks) = (Desk::new(), fastrand::Rng::with_seed(1), String::new());
    for stack in 0..100_000 {
        for (depth, function) in random_stack(&mut random) {
            write!(stacks, "m{depth}::f{function};").unwrap();
        }
        writeln!(stacks, "m{}::leaf{} 1", stack % 7, stack % 5003).unwrap();
    }
    desk.write("stacks", stacks);
    let mut page = Page::of(&desk, "stacks");
    assert_eq!(page.frame(0.5, 0), "all Total 100000 (100.0%) Self 0 (0%)");
    assert_eq!(page.0.text("#cut"), "34921 more rows not shown · Show more");
    page.search("^m3::leaf");
    assert_eq!(page.0.text("#matches"), "14286 (14.3%) matches");

    // For the record only: the page's thread's CPU time, at best of three, with the drawing.
    page.0.call("Performance.enable", json!({ "timeDomain": "threadTicks" }));
    for (action, view) in [
        ("zoom", "zoom=m0::f0&zoom=m1::f0&zoom=m2::f0&zoom=m3::f0&zoom=m4::f0&zoom=m5::f0"),
        ("search", "search=leaf12"),
        ("choose a function", "chosen=m9::f0"),
        ("choose a range, label or type", "type=samples"),
        ("invert", "direction=inverted"),
    ] {
        let mut once = || {
            page.go("");
            page.0.cpu_seconds(&format!("location.replace('#{view}')"))
        };
        println!("{action}: {:.0} ms", once().min(once()).min(once()) * 1000.0);
    }
    page.finish();
}

#[test]
#[ignore = "needs Chromium: run .ci/tools/page"]
fn a_million_labelled_samples_make_a_page_that_opens() {
    let (desk, mut random) = (Desk::new(), fastrand::Rng::with_seed(2));
    let mut builder = Builder::new([ValueType::new("samples", "count")]);
    let stacks = (0..20_000).map(|_| {
        let frames = random_stack(&mut random).into_iter().skip(10).take(10).rev();
        Vec::from_iter(frames.map(|(depth, it)| builder.frame(&format!("m{depth}::f{it}"))))
    });
    let stacks = Vec::from_iter(stacks);
    for sample in 0..1_000_000 {
        let labels = [("request", sample), ("user", sample % 190), ("route", sample % 8)];
        let labels = labels.map(|(key, value)| builder.text_label(key, &format!("{value:08}")));
        builder.sample(&stacks[random.usize(..stacks.len())], &labels, &[1]);
    }
    desk.write("million", builder.finish().encode_gzip());
    let mut page = Page::of(&desk, "million");
    let bytes = desk.read("page.html").len();
    println!("a million labelled samples: {bytes} bytes, of at most {MOST_PAGE_BYTES}");
    assert!(bytes <= MOST_PAGE_BYTES);
    assert_eq!(page.0.text("#summary"), "samples: 1000000");
    assert!(page.0.text("#notes").contains("of the 1000000 values of request"));
    page.choose("#label", "route=00000003");
    assert_eq!(page.0.text("#summary"), "samples: 125000");
    page.finish();
}

#[test]
fn a_long_recording_gets_a_timeline_of_few_even_bars() {
    let desk = Desk::new();
    for window in 0..300 {
        desk.record(SHOP.at(window * 10), &["main 1"]);
    }
    let data = data_of(&desk.output("flamegraph -o -"));
    assert_eq!(data["kinds"][0]["current"]["samples"]["values"][0], json!(vec![3; 100]));
}
