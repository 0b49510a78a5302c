//! Labels, libraries and stacks without end cost detail, and never totals or other kinds' time.

use std::collections::BTreeMap;

use pilotlight::profile::Profile;
use pilotlight_integration::{Host, assert_within};

use crate::scraping::scrape;
use crate::support::{samples_at, values_at};

fn host(scenario: &str) -> Host {
    Host::new(env!("CARGO_BIN_EXE_heap-host")).arg(scenario)
}

#[test]
fn a_request_id_as_a_label_keeps_the_heaviest_values_and_the_totals() {
    let [plain, with_ids] = ["requests", "requests_with_ids"].map(|scenario| host(scenario).run());
    let (mut objects, mut heaviest) = (0, 0);
    for window in with_ids.profiles("heap-") {
        let mut by_request = BTreeMap::<_, i64>::new();
        for sample in samples_at(&window, "varied") {
            let text = |key| window.label_text(window.label(sample.labels, key).unwrap());
            assert_eq!(text("route"), "/cart");
            *by_request.entry(text("request")).or_default() += sample.values[0];
        }
        assert!(by_request.len() <= 201, "{} values", by_request.len());
        heaviest += by_request.get("request-5000").unwrap_or(&0);
        objects += by_request.values().sum::<i64>();
    }
    assert_within("all requests", objects as f64, 10_099.0, 0.5);
    assert_within("the heaviest", heaviest as f64, 100.0, 5.0);
    let [plain, with_ids] = [plain, with_ids].map(|ended| {
        let sizes = ended.files("heap-").into_iter().map(|file| file.metadata().unwrap().len());
        sizes.max().unwrap()
    });
    assert!(with_ids < 3 * plain, "{with_ids} bytes against {plain}");
}

#[test]
fn stacks_are_counted_once_however_often_libraries_come_and_go() {
    let mut process = host("reloads").set("LISTEN", 0).spawn();
    process.wait_for("step 0");
    let stdout = process.output("stdout");
    let address = stdout.lines().find_map(|line| line.strip_prefix("listening ")).unwrap();
    let allocs: Profile = scrape(address, "allocs");
    assert_within("the blocks", values_at(&allocs, "varied")[0] as f64, 30_000.0, 0.5);
    let is_marked = |stack: &[_]| stack.last().is_some_and(|&root| allocs.marker(root).is_some());
    assert!(!samples_at(&allocs, "varied").iter().any(|sample| is_marked(sample.stack)));
    process.finish();
}

#[test]
fn a_recording_lasts_its_time_however_many_stacks_there_are() {
    let ended = host("recordings").run();
    assert!(ended.fact("cpu") >= 3.0 && ended.fact("heap") >= 3.0);
    // The windows close early instead.
    assert!(ended.files("heap-").len() > 1);
}
