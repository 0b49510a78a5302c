//! The page, used with a mouse, a keyboard and a finger.

use serde_json::json;

use super::page::Page;
use crate::support::{Desk, SHOP};

/// Four windows. In the third, `parse` takes 11 s and not 1.
fn incident() -> Desk {
    let desk = Desk::new();
    for (start, parsing) in [(0, 1), (10, 1), (20, 11), (30, 1)] {
        let parse = format!("main __rust_try parse parse copy route=in slow=true {parsing}");
        let samples = ["main draw route=out 1", "main draw copy route=out 3", &parse];
        desk.record(SHOP.at(start), &samples);
    }
    desk
}

#[test]
#[ignore = "needs Chromium: run .ci/tools/page"]
fn every_control_does_its_job() {
    let mut page = Page::of(&incident(), "");
    assert_eq!(page.0.text("#summary"), "cpu: 30.0s in 40.0s");
    assert_eq!(page.frame(0.9, 2), "draw src/lib.rs:4 Total 16.0s (53.3%) Self 4.00s (13.3%)");

    page.zoom(0.9, 2);
    assert_eq!(page.frame(0.1, 2), "draw src/lib.rs:4 Total 16.0s (53.3%) Self 4.00s (13.3%)");
    assert!(page.0.text("#scope").ends_with("samples of draw: 16.0s, 53.3% of the graph"));
    page.0.click("#copy");
    assert_eq!(page.0.evaluate("String(getSelection()).trim()"), "draw");
    assert_eq!(page.0.text("#copy"), "Copied");
    page.0.click("#callees tr");
    assert_eq!(page.texts("#callers tr"), ["14.0s 53.8% parse", "12.0s 46.2% draw"]);
    assert_eq!(page.texts("#lines tr"), ["26.0s 100.0% src/lib.rs:4"]);
    page.0.click("#reset");

    page.0.click("#columns th:nth-child(2) button");
    page.0.click("#functions tr:nth-child(3)");
    page.0.click("#directions button:nth-child(3)");
    assert_eq!(page.frame(0.9, 1), "main src/lib.rs:4 Total 16.0s (53.3%)");
    page.0.click("#directions button:nth-child(4)");
    assert!(page.frame(0.1, 1).starts_with("copy src/lib.rs:4 Total 12.0s"));
    page.0.click("#directions button:nth-child(2)");
    assert_eq!(page.frame(0.1, 2), "draw src/lib.rs:4 Total 12.0s (40.0%)");
    page.0.click("#reset");

    assert!(page.frame(0.1, 2).starts_with("__rust_try"));
    page.0.click("#fold");
    assert!(page.frame(0.9, 2).starts_with("parse"));

    page.choose("#type", "samples");
    page.choose("#label", "route=out (53.3%)");
    assert!(page.frame(0.5, 0).starts_with("all Total 16 (100.0% of what is kept, 53.3% of all)"));
    page.0.click("#chips button:last-child");
    page.0.click("#chips button");
    assert_eq!(page.texts("#chips button, #summary"), ["samples: 14 in 40.0s", "slow=true ×"]);
    page.0.click("#reset");

    page.0.drag("#bars", [0.3, 0.7], 20.0);
    assert_eq!(page.0.text("#summary"), "samples: 20 in 20.0s");
    page.0.drag("#bars", [0.6, 0.6], 20.0);
    page.0.click("#compare");
    assert!(page.frame(0.9, 2).contains("Total 1 → 11, +10 (+200.0% of the base's total)"));

    let brightness = |page: &mut Page| page.colour(0.9, 1)[..3].iter().sum::<i64>() / 3;
    assert!(brightness(&mut page) > 128);
    let dark = json!({ "features": [{ "name": "prefers-color-scheme", "value": "dark" }] });
    page.0.call("Emulation.setEmulatedMedia", dark);
    page.0.evaluate("0");
    assert!(brightness(&mut page) < 128);
    page.finish();
}

#[test]
#[ignore = "needs Chromium: run .ci/tools/page"]
fn a_link_back_and_a_reload_keep_the_view() {
    let desk = incident();
    let mut page = Page::of(&desk, "");
    let seen = |page: &mut Page| {
        let controls = page.each("input, select", "it.type === 'checkbox' ? it.checked : it.value");
        (controls, page.texts("#summary, #chips, #scope, #functions, #matches"), page.frame(0.1, 2))
    };
    let mut views = vec![seen(&mut page)];
    let steps: [fn(&mut Page); 5] = [
        |page| page.choose("#type", "samples"),
        |page| page.choose("#label", "route=in"),
        |page| page.0.click("#fold"),
        |page| page.0.drag("#bars", [0.3, 0.7], 20.0),
        |page| page.zoom(0.5, 2),
    ];
    for step in steps {
        step(&mut page);
        let view = seen(&mut page);
        assert!(!views.contains(&view), "{view:?}");
        views.push(view);
    }
    let travel = |page: &mut Page, steps: i32| {
        page.0.evaluate(&format!(
            "new Promise((done) => {{ onpopstate = done; history.go({steps}); }})"
        ));
    };
    for view in views.iter().rev().skip(1) {
        travel(&mut page, -1);
        assert_eq!(&seen(&mut page), view);
    }
    travel(&mut page, 5);
    page.navigate("location.reload()");
    assert_eq!(seen(&mut page), views[5]);

    let link = page.0.evaluate("location.href");
    desk.write("other.html", "<link rel=icon href=data:,>");
    page.navigate("location.assign('other.html')");
    page.navigate("history.back()");
    assert_eq!(seen(&mut page), views[5]);
    page.replace(&desk, "");
    page.go(link.as_str().unwrap().split_once('#').unwrap().1);
    assert_eq!(seen(&mut page), views[5]);

    page.go("kind=x&type=x&range=x_%&zoom=x&chosen=x&pivot=x&direction=callers&order=x");
    assert_eq!(seen(&mut page), views[0]);
    page.finish();
}

#[test]
#[ignore = "needs Chromium: run .ci/tools/page"]
fn a_search_finds_what_a_frame_shows_and_tells_of_hidden_matches() {
    let desk = Desk::new();
    let from_iter =
        "<alloc::collections::btree::map::BTreeMap<K,V> as core::iter::FromIterator<T>>::from_iter";
    desk.write(
        "stacks",
        format!("a;{from_iter} 1\nb;tokio::runtime::poll;c 2\n[lost] 4\nd::poll 1"),
    );
    let mut page = Page::of(&desk, "stacks");
    page.go("fold=true");
    for (query, matches) in [
        ("BTreeMap::from_iter", "1 (12.5%) matches"),
        ("map::BTreeMap::from_…", "1 (12.5%) matches"),
        ("[lost]", "4 (50.0%) matches"),
        ("^(A|b)$", "3 (37.5%) matches"),
        ("((", "No match"),
        ("poll", "1 (12.5%) matches · 2 (25.0%) more matches in folded runtime frames · Show them"),
    ] {
        page.search(query);
        assert_eq!(page.0.text("#matches"), matches);
    }
    page.0.click("#matches button");
    assert_eq!(page.0.text("#matches"), "3 (37.5%) matches");
    let [other, matched] = [0.4, 0.99].map(|fraction| page.colour(fraction, 1));
    assert!(other != matched && other[3] == 255, "{other:?} {matched:?}");

    page.zoom(0.7, 1);
    page.0.click("#search");
    page.0.press("Escape");
    assert_eq!(page.each("#search", "it.value"), [""]);
    assert!(page.0.text("#scope").contains("samples of b"));
    page.finish();
}

#[test]
#[ignore = "needs Chromium: run .ci/tools/page"]
fn the_keyboard_is_enough() {
    let mut page = Page::of(&incident(), "");
    let tab_to = |page: &mut Page, selector: &str| {
        let has_focus = format!("document.activeElement.matches('{selector}')");
        let reached = (0..30).any(|_| {
            page.0.press("Tab");
            page.0.evaluate(&has_focus) == true
        });
        assert!(reached, "{selector}");
    };
    tab_to(&mut page, "#bars");
    ["ArrowRight", "ArrowRight", "Shift+ArrowRight"].into_iter().for_each(|key| page.0.press(key));
    assert_eq!(page.0.text("#summary"), "cpu: 20.0s in 20.0s");

    tab_to(&mut page, "#scroller");
    ["ArrowDown", "ArrowDown", "ArrowDown", "ArrowRight"]
        .into_iter()
        .for_each(|it| page.0.press(it));
    assert_eq!(page.0.text("#name"), "draw");
    assert!(page.0.text("#facts").starts_with("src/lib.rs:4 Total 8.00s (40.0%) Self 2.00s"));
    page.0.press("Enter");
    assert!(page.0.text("#scope").contains("samples of draw"));
    page.0.press("Backspace");
    assert!(page.0.text("#scope").contains("samples of main"));

    tab_to(&mut page, "#functions tr");
    ["ArrowDown", "Enter"].into_iter().for_each(|key| page.0.press(key));
    assert_eq!(page.0.text("#name"), "draw");
    page.0.press("Escape");
    assert_eq!(page.texts("#summary, #scope"), ["cpu: 30.0s in 40.0s", "Functions"]);
    page.finish();
}

#[test]
#[ignore = "needs Chromium: run .ci/tools/page"]
fn a_finger_on_a_phone_is_enough() {
    const THIRD_ROW: f64 = 2.5 * 26.0;
    let desk = incident();
    let mut page = Page::of(&desk, "");
    let phone = json!({ "width": 390, "height": 844, "deviceScaleFactor": 1, "mobile": true });
    page.0.call("Emulation.setDeviceMetricsOverride", phone);
    page.0.call("Emulation.setTouchEmulationEnabled", json!({ "enabled": true }));
    page.navigate("location.reload()");
    assert_eq!(page.0.evaluate("document.documentElement.scrollWidth"), 390);

    page.0.touch("#flames", &[0.9], THIRD_ROW);
    page.wait_for("#name", "draw");
    assert_eq!(page.0.text("#scope"), "Functions");
    assert_eq!(page.each("#facts", "it.getBoundingClientRect().bottom <= innerHeight"), ["true"]);
    page.0.touch("#flames", &[0.7], THIRD_ROW);
    page.wait_for("#scope", "samples of draw");
    page.0.touch("#bars", &[0.3, 0.4, 0.5, 0.6, 0.7], 20.0);
    page.wait_for("#summary", "cpu: 20.0s in 20.0s");
    page.finish();
}

#[test]
#[ignore = "needs Chromium: run .ci/tools/page"]
fn a_diff_is_red_where_it_grew_and_sorted_by_growth_and_names_stay_text() {
    let desk = Desk::new();
    let markup = "</script><img src=x onerror=document.title=1><!--";
    desk.write("base", "a 10\nb 30\ngone 10");
    desk.write("new", format!("a 40\nb 10\nb;{markup} 10"));
    let mut page = Page::of(&desk, "new --base base --full-names --title </title><b>&amp");
    let [grown, shrunk] = [0.1, 0.9].map(|fraction| page.colour(fraction, 1));
    assert!(grown[0] > grown[2] + 30 && shrunk[2] > shrunk[0] + 20, "{grown:?} {shrunk:?}");
    let new = format!("0 10 +10 +20.0% {markup}");
    let rows = ["10 40 +30 +60.0% a", &new, "10 0 -10 -20.0% gone", "30 10 -20 -40.0% b"];
    assert_eq!(page.texts("#functions tr"), rows);
    page.0.click("#columns .change button");
    assert_eq!(page.texts("#functions tr")[0], rows[3]);

    assert!(page.frame(0.7, 2).starts_with(markup));
    page.zoom(0.7, 2);
    assert_eq!(page.0.text("#name"), markup);
    page.navigate("location.reload()");
    assert_eq!(page.0.text("#name"), markup);
    let effects = page.0.evaluate("[document.title, document.images.length]");
    assert_eq!(effects, json!(["</title><b>&amp", 0]));
    page.0.click("#reset");
    page.0.click("#base-widths");
    assert!(page.frame(0.9, 1).starts_with("gone Total 10 → 0, -10 (-20.0% of the base's total)"));
    page.finish();
}
