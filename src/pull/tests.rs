use std::sync::Arc;

use http::Request;

use super::response::MAX_BYTES_IN_FLIGHT;
use super::*;
use crate::export::settings::CollectorSettings;
use crate::profile::testing::profile_of;
use crate::profile::{Kind, Profile};

struct Canned;

const MARKERS: [&str; 4] = ["[truncated]", "[lost]", "[unsampled]", "[profiler]"];
const BUSY_SECONDS: u64 = 14;

impl Provider for Canned {
    /// A total is the seconds that were asked for. Only the heap has a history, of 400,000 nodes.
    fn profile(&self, kind: Kind, of: Period, _: IsWanted<'_>) -> Result<Profile, String> {
        let line = |n: u32| format!("main f{} g{} {}1", n % 100, n / 100, "a+b+c+d ".repeat(10));
        let lines = match of {
            Period::Next(time) if time.as_secs() == BUSY_SECONDS => {
                (1..=20_000).map(|n| format!("main f{} g{n} a.b=c {n}", n % 100)).collect()
            }
            Period::Next(time) | Period::Change(time) => vec![format!("main {}", time.as_secs())],
            Period::SoFar => MARKERS.map(|marker| format!("{marker} 250")).into(),
            Period::History if kind == Kind::Heap => (0..10_000).map(line).collect(),
            Period::History => return Err("the agent has stopped".into()),
        };
        Ok(profile_of(&Vec::from_iter(lines.iter().map(String::as_str))))
    }

    fn lacks(&self, _: Kind) -> bool {
        false
    }

    fn service(&self) -> String {
        "</title><status/>".into()
    }

    fn status(&self) -> String {
        "<script>&".into()
    }

    fn metrics(&self) -> Vec<Metric> {
        let values = vec![(Some(("sink", "a\"b\\\n".into())), 1.5)];
        vec![Metric { name: "x_total", help: "Help.", values }]
    }
}

async fn get(path: &str) -> (u16, bytes::Bytes) {
    get_guarded(None, path, "").await
}

async fn get_guarded(token: Option<&str>, path: &str, authorization: &str) -> (u16, bytes::Bytes) {
    let request = Request::get(path).header("authorization", authorization).body(()).unwrap();
    let endpoint = Endpoint::new(Arc::new(Canned), token, CollectorSettings::default().limits);
    let response = endpoint.answer(request.into_parts().0).await;
    (response.status().as_u16(), response.into_body().0)
}

#[tokio::test]
async fn the_heap_is_served_at_once_unless_seconds_are_given() {
    for (path, total, shown) in
        [("/heap?gc=1", 1000, "inuse_space"), ("/allocs?seconds=7", 7, "alloc_space")]
    {
        let profile = Profile::decode(&get(path).await.1).unwrap();
        assert_eq!((profile.total(0), &*profile.header().default_sample_type), (total, shown));
    }
    for seconds in ["0", "x", "301"] {
        assert_eq!(get(&format!("/heap?seconds={seconds}")).await.0, 400);
    }
}

#[tokio::test]
async fn seconds_are_read_as_go_reads_them_up_to_a_limit() {
    for (query, seconds) in [("", 30), ("a=1&seconds=7", 7), ("seconds=-1", 30), ("seconds=0", 30)]
    {
        let (_, file) = get(&format!("/debug/pprof/profile?{query}")).await;
        assert_eq!(Profile::decode(&file).unwrap().total(0), seconds, "{query}");
    }
    for path in ["/profile?seconds=301", "/?view=profile&seconds=99999999999999999999999"] {
        assert_eq!(get(path).await, (400, "seconds can be at most 300\n".into()));
    }
}

#[tokio::test]
async fn what_is_missing_or_failed_has_its_own_status() {
    assert_eq!(get("/debug/pprof/trace").await.0, 404);
    assert_eq!(get("/history?kind=mutex").await.0, 400);
    assert_eq!(get("/history").await, (503, "the agent has stopped\n".into()));
}

#[tokio::test]
async fn the_token_guards_every_path() {
    for (authorization, status) in [
        ("", 401),
        ("Bearer hunter", 401),
        ("Bearer hunter22", 401),
        ("Basic aHVudGVyMjo=", 401),
        ("bearer hunter2", 200),
        ("Basic YW55OUo6aHVudGVyMg==", 200),
    ] {
        for path in ["/", "/metrics", "/symbol", "/profile"] {
            assert_eq!(get_guarded(Some("hunter2"), path, authorization).await.0, status);
        }
    }
}

#[tokio::test]
async fn names_stay_text() {
    let page = get("/debug/pprof/").await.1;
    let page = str::from_utf8(&page).unwrap();
    assert!(page.contains("<title>&lt;/title&gt;&lt;status/&gt; ·"));
    assert!(page.contains("<pre>&lt;script&gt;&amp;</pre>"));
    let expected = "# HELP pilotlight_x_total Help.\n# TYPE pilotlight_x_total counter\n\
                    pilotlight_x_total{sink=\"a\\\"b\\\\\\n\"} 1.5\n";
    assert_eq!(get("/metrics").await.1, expected);
}

#[tokio::test]
async fn flame_graphs_are_folded_and_unread_ones_share_a_budget() {
    let ask = || get("/flamegraph?kind=heap");
    let mut unread = Vec::new();
    while let (200, page) = ask().await {
        assert!(str::from_utf8(&page).unwrap().contains("[folded]") && page.len() < 5 << 18);
        unread.push(page);
        assert!(unread.iter().map(|page| page.len()).sum::<usize>() <= MAX_BYTES_IN_FLIGHT);
    }
    assert!(unread.len() >= 2);
    assert_eq!(get("/metrics").await.0, 200);
    unread.pop();
    assert_eq!(ask().await.0, 200);
}

#[tokio::test]
async fn a_scrape_keeps_to_pyroscopes_limits_and_each_marker_has_its_own_address() {
    let busy = Profile::decode(&get(&format!("/profile?seconds={BUSY_SECONDS}")).await.1).unwrap();
    assert!((8000..=16_000).contains(&busy.samples().len()) && busy.encoded_len() < 2 << 20);
    assert_eq!(busy.total(0), 20_000 * 20_001 / 2);
    assert!(busy.labels().iter().all(|label| busy.string(label.key) == "a_b"));

    let markers = Profile::decode(&get("/allocs").await.1).unwrap();
    let addresses = markers.locations().map(|(_, location)| location.address);
    assert_eq!(std::collections::HashSet::<u64>::from_iter(addresses).len(), MARKERS.len());
}
