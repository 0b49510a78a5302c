//! The flame-graph page, used with a mouse and a keyboard in Chromium.

use std::fmt::Write;

use serde_json::json;

use crate::browser::Browser;
use crate::support::{Desk, SHOP};

const ROW_HEIGHT: f64 = 19.0;

struct Page(Browser);

impl Page {
    fn of(desk: &Desk, arguments: &str) -> Self {
        desk.output(&format!("flamegraph -o page.html {arguments}"));
        let mut browser = Browser::start();
        browser.open(&desk.path("page.html"));
        Self(browser)
    }

    /// The tooltip of the frame at a fraction of the width, in a row counted from the root.
    fn frame(&mut self, fraction: f64, row: u32) -> String {
        self.0.mouse("mouseMoved", "#flames", fraction, (f64::from(row) + 0.5) * ROW_HEIGHT);
        self.0.text("#tooltip")
    }

    fn zoom(&mut self, fraction: f64, row: u32) {
        self.0.drag("#flames", [fraction; 2], (f64::from(row) + 0.5) * ROW_HEIGHT);
    }

    /// The red, green and blue at the top of that frame, above its text.
    fn colour(&mut self, fraction: f64, row: u32) -> Vec<i64> {
        let y = f64::from(row) * ROW_HEIGHT + 1.0;
        let pixel = format!(
            "(c => [...c.getContext('2d').getImageData(c.width * {fraction}, {y}, 1, 1).data])"
        );
        serde_json::from_value(
            self.0.evaluate(&format!("{pixel}(document.querySelector('#flames')).slice(0, 3)")),
        )
        .unwrap()
    }

    fn choose(&mut self, selector: &str, option: &str) {
        self.0.evaluate(&format!(
            "(s => {{ s.value = [...s.options].find(o => o.text === '{option}').value; \
             s.dispatchEvent(new Event('change')); }})(document.querySelector('{selector}'))"
        ));
    }

    fn search(&mut self, query: &str) {
        self.0.click("#search");
        self.0.call("Input.insertText", json!({ "text": query }));
    }

    fn finish(mut self) {
        self.0.evaluate("0");
        assert!(self.0.errors.is_empty(), "{:?}", self.0.errors);
        let is_local = |url: &String| url.ends_with("/page.html") || url.starts_with("data:");
        assert!(
            !self.0.requests.is_empty() && self.0.requests.iter().all(is_local),
            "{:?}",
            self.0.requests
        );
    }
}

/// Four windows. In the third, `parse` takes 11 s and not 1.
fn incident() -> Desk {
    let desk = Desk::new();
    for (start, parsing) in [(0, 1), (10, 1), (20, 11), (30, 1)] {
        let parse = format!("main __rust_try parse parse copy route=in {parsing}");
        desk.record(
            SHOP.at(start),
            &["main draw route=out 1", "main draw copy route=out 3", &parse],
        );
    }
    desk
}

#[test]
#[ignore = "needs Chromium: run .ci/tools/cli"]
fn every_control_does_its_job() {
    let mut page = Page::of(&incident(), "");
    assert_eq!(page.0.text("#summary"), "cpu: 30 s in 40 s from 2025-03-01 14:00:00");
    assert_eq!(page.0.text("#functions"), "86.7% 86.7% copy 13.3% 53.3% draw");
    assert_eq!(page.frame(0.9, 2), "draw total 16 s (53.3%) self 4 s (13.3%)");

    page.zoom(0.1, 3);
    assert!(page.frame(0.9, 3).starts_with("parse total 14 s"));
    page.0.click("#reset");
    assert!(page.frame(0.6, 3).starts_with("copy total 12 s"));

    let unmatched = page.colour(0.1, 3);
    page.search("^PARSE");
    assert_eq!(page.0.text("#matches"), "46.7% match");
    assert_eq!(page.0.text("#functions"), "0.0% 46.7% parse");
    assert_ne!(page.colour(0.1, 3), unmatched);
    page.0.call("Input.dispatchKeyEvent", json!({ "type": "keyDown", "key": "Escape" }));
    page.0.click("#by-total");
    page.0.click("#functions tr:nth-child(2)");
    assert_eq!(page.0.text("#matches"), "86.7% match");
    page.0.click("#reset");

    page.0.click("#inverted");
    assert_eq!(page.frame(0.1, 1), "copy total 26 s (86.7%)");
    assert_eq!(page.frame(0.1, 2), "draw total 12 s (40.0%)");
    page.0.click("#inverted");

    assert!(page.frame(0.1, 2).starts_with("__rust_try"));
    page.0.click("#fold");
    assert!(page.frame(0.9, 2).starts_with("parse total 14 s"));

    page.choose("#type", "samples (count)");
    page.choose("#label", "route = out");
    assert!(page.0.text("#summary").starts_with("samples: 16 in"));
    page.0.click("#reset");

    page.0.drag("#bars", [0.3, 0.7], 20.0);
    assert_eq!(page.0.text("#summary"), "samples: 20 in 20 s from 2025-03-01 14:00:10");
    page.0.drag("#bars", [0.6, 0.6], 20.0);
    page.0.click("#compare");
    assert_eq!(page.frame(0.9, 2), "parse 1 → 11 (+10, +1000.0%)");

    let brightness = |page: &mut Page| page.colour(0.5, 0).iter().sum::<i64>() / 3;
    assert!(brightness(&mut page) > 128);
    let dark = json!({ "features": [{ "name": "prefers-color-scheme", "value": "dark" }] });
    page.0.call("Emulation.setEmulatedMedia", dark);
    assert!(brightness(&mut page) < 128);
    page.finish();
}

#[test]
#[ignore = "needs Chromium: run .ci/tools/cli"]
fn a_differential_graph_is_red_where_it_grew_and_names_stay_text() {
    let desk = Desk::new();
    let hostile = "</script><img src=x onerror=document.title=1><!--";
    desk.write("base", "a 10\nb 30\ngone 10");
    desk.write("new", format!("a 40\nb 10\nb;{hostile} 10"));
    let mut page = Page::of(&desk, "new --base base --full-names --title </title><b>&amp");
    let [grown, shrunk] = [0.1, 0.9].map(|fraction| page.colour(fraction, 1));
    assert!(grown[0] > grown[2] + 30 && shrunk[2] > shrunk[0] + 20, "{grown:?} {shrunk:?}");
    assert!(page.0.text("#functions").starts_with("+60.0% +60.0% a -40.0% -20.0% b"));
    assert!(page.frame(0.7, 2).starts_with(hostile));
    assert_eq!(
        page.0.evaluate("[document.title, document.images.length]"),
        json!(["</title><b>&amp", 0])
    );
    page.0.click("#base-widths");
    assert_eq!(page.frame(0.9, 1), "gone 10 → 0 (-10, -100.0%)");
    page.finish();
}

#[test]
#[ignore = "needs Chromium: run .ci/tools/cli"]
fn a_hundred_thousand_stacks_draw_only_what_can_be_seen() {
    let (desk, mut random, mut stacks) = (Desk::new(), fastrand::Rng::with_seed(1), String::new());
    for stack in 0..100_000 {
        // Few choices near the root and many near the leaves, as in a real program.
        for depth in 0..random.u32(15..35) {
            write!(stacks, "m{depth}::f{};", random.u32(..=depth).min(random.u32(..=depth)) / 5)
                .unwrap();
        }
        writeln!(stacks, "m{}::leaf{} 1", stack % 7, stack % 5003).unwrap();
    }
    desk.write("stacks", stacks);
    let mut page = Page::of(&desk, "stacks");
    assert_eq!(page.frame(0.5, 0), "all total 100,000 (100.0%) self 0 (0.0%)");
    assert!(page.0.evaluate("flames.rows.flat().length").as_u64().unwrap() < 10_000);
    // For the record only: the page's thread's CPU time, at best of five, with the drawing.
    page.0.call("Performance.enable", json!({ "timeDomain": "threadTicks" }));
    for (action, script) in [
        ("scroll", "flames.paint()"),
        ("zoom in and out", "[flames.zoomTo(flames.rows[9][0]), flames.zoomTo(flames.rows[0][0])]"),
        ("search", "searchFor('leaf12')"),
        ("choose a range, label or type", "[element('search').value = '', reweigh()]"),
        ("invert", "[element('inverted').checked = true, showFlames()]"),
    ] {
        let best = (0..5).map(|_| page.0.cpu_seconds(script)).fold(f64::INFINITY, f64::min);
        println!("{action}: {:.0} ms", best * 1000.0);
    }
    page.0.click("#reset");
    page.search("^m3::leaf");
    assert_eq!(page.0.text("#matches"), "14.3% match");
    page.finish();
}

#[test]
fn a_long_recording_gets_a_timeline_of_few_even_bars() {
    let desk = Desk::new();
    for window in 0..300 {
        desk.record(SHOP.at(window * 10), &["main 1"]);
    }
    let page = desk.output("flamegraph -o -");
    let data = page.split_once(r#"id="data">"#).unwrap().1.split_once('<').unwrap().0;
    let data: serde_json::Value = serde_json::from_str(data).unwrap();
    assert_eq!(data["current"]["values"][0], json!(vec![3; 100]));
}
