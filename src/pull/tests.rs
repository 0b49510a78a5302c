use std::sync::Arc;
use std::time::Duration;

use crossbeam::channel::{Receiver, unbounded};
use http::Request;

use super::endpoint::MAX_RECORDINGS;
use super::response::MAX_BYTES_IN_FLIGHT;
use super::*;
use crate::profile::testing::profile_of;
use crate::profile::{Kind, Profile};

/// A recording lasts until the gate opens, and its total is the seconds that were asked for.
struct Canned {
    gate: Receiver<()>,
}

impl Source for Canned {
    fn record(
        &self,
        _: Kind,
        duration: Duration,
        is_wanted: IsWanted<'_>,
    ) -> Result<Profile, String> {
        while is_wanted()
            && self
                .gate
                .recv_timeout(Duration::from_millis(5))
                .is_err_and(|error| error.is_timeout())
        {}
        Ok(profile_of(&[&format!("main {}", duration.as_secs())]))
    }

    /// Only that of the heap can be had, and it has 400,000 nodes.
    fn history(&self, kind: Kind) -> Result<Profile, String> {
        if kind != Kind::Heap {
            return Err("the agent has stopped".into());
        }
        let line = |n: u32| format!("main f{} g{} {}1", n % 100, n / 100, "a+b+c+d ".repeat(10));
        let lines = Vec::from_iter((0..10_000).map(line));
        Ok(profile_of(&Vec::from_iter(lines.iter().map(String::as_str))))
    }

    fn totals(
        &self,
        _: Kind,
        change_in: Option<Duration>,
        _: IsWanted<'_>,
    ) -> Result<Profile, String> {
        Ok(profile_of(&[&format!("main {}", change_in.map_or(1000, |time| time.as_secs()))]))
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

fn endpoint(token: Option<&str>) -> Endpoint {
    Endpoint::new(Arc::new(Canned { gate: unbounded().1 }), token)
}

async fn get(endpoint: Endpoint, path: &str, authorization: &str) -> (u16, bytes::Bytes) {
    let request = Request::get(path).header("authorization", authorization).body(()).unwrap();
    let response = endpoint.answer(request.into_parts().0).await;
    (response.status().as_u16(), response.into_body().0)
}

#[tokio::test]
async fn the_heap_is_served_at_once_unless_seconds_are_given() {
    for (path, total, shown) in
        [("/heap?gc=1", 1000, "inuse_space"), ("/allocs?seconds=7", 7, "alloc_space")]
    {
        let profile = Profile::decode(&get(endpoint(None), path, "").await.1).unwrap();
        assert_eq!((profile.total(0), &*profile.header().default_sample_type), (total, shown));
    }
    for seconds in ["0", "x", "301"] {
        assert_eq!(get(endpoint(None), &format!("/heap?seconds={seconds}"), "").await.0, 400);
    }
}

#[tokio::test]
async fn seconds_are_read_as_go_reads_them_up_to_a_limit() {
    for (query, seconds) in [("", 30), ("a=1&seconds=7", 7), ("seconds=-1", 30), ("seconds=0", 30)]
    {
        let (_, file) = get(endpoint(None), &format!("/debug/pprof/profile?{query}"), "").await;
        assert_eq!(Profile::decode(&file).unwrap().total(0), seconds, "{query}");
    }
    for path in ["/profile?seconds=301", "/?view=profile&seconds=99999999999999999999999"] {
        assert_eq!(
            get(endpoint(None), path, "").await,
            (400, "seconds can be at most 300\n".into())
        );
    }
}

#[tokio::test]
async fn what_is_missing_or_failed_has_its_own_status() {
    assert_eq!(get(endpoint(None), "/debug/pprof/goroutine", "").await.0, 404);
    assert_eq!(get(endpoint(None), "/history?kind=mutex", "").await.0, 400);
    assert_eq!(get(endpoint(None), "/history", "").await, (503, "the agent has stopped\n".into()));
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
            assert_eq!(get(endpoint(Some("hunter2")), path, authorization).await.0, status);
        }
    }
}

#[tokio::test]
async fn names_stay_text() {
    let page = get(endpoint(None), "/debug/pprof/", "").await.1;
    let page = str::from_utf8(&page).unwrap();
    assert!(page.contains("<title>&lt;/title&gt;&lt;status/&gt; ·"));
    assert!(page.contains("<pre>&lt;script&gt;&amp;</pre>"));
    let expected = "# HELP pilotlight_x_total Help.\n# TYPE pilotlight_x_total counter\n\
                    pilotlight_x_total{sink=\"a\\\"b\\\\\\n\"} 1.5\n";
    assert_eq!(get(endpoint(None), "/metrics", "").await.1, expected);
}

#[tokio::test]
async fn one_recording_too_many_is_refused_at_once() {
    let (opener, gate) = unbounded();
    let endpoint = Endpoint::new(Arc::new(Canned { gate }), None);
    let mut callers: tokio::task::JoinSet<_> =
        (0..=MAX_RECORDINGS).map(|_| get(endpoint.clone(), "/profile", "")).collect();
    assert_eq!(callers.join_next().await.unwrap().unwrap().0, 503);
    drop(opener);
    assert!(callers.join_all().await.iter().all(|&(status, _)| status == 200));
    assert_eq!(get(endpoint, "/profile", "").await.0, 200);
}

#[tokio::test]
async fn flame_graphs_are_folded_and_unread_ones_share_a_budget() {
    let ask = || get(endpoint(None), "/flamegraph?kind=heap", "");
    let mut unread = Vec::new();
    while let (200, page) = ask().await {
        assert!(str::from_utf8(&page).unwrap().contains("[folded]") && page.len() < 5 << 18);
        unread.push(page);
        assert!(unread.iter().map(|page| page.len()).sum::<usize>() <= MAX_BYTES_IN_FLIGHT);
    }
    assert!(unread.len() >= 2);
    assert_eq!(get(endpoint(None), "/metrics", "").await.0, 200);
    unread.pop();
    assert_eq!(ask().await.0, 200);
}
