//! reqwest calls a server of axum and hyper.

use axum::extract::MatchedPath;
use axum::{Router, routing::get};
use pilotlight::labels::{self, FutureExt};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tracing::Instrument;
use tracing_subscriber::prelude::*;

use crate::support::{assert_waited, millis, on_tokio, stopwatch};

async fn look_up_price() -> &'static str {
    let _stopwatch = stopwatch("look_up_price");
    tokio::time::sleep(millis(100)).await;
    "12"
}

async fn fetch_price(client: &reqwest::Client, url: &str) {
    let _stopwatch = stopwatch("fetch_price");
    let response = client.get(url).timeout(millis(60_000)).send().await.unwrap();
    assert_eq!(response.text().await.unwrap(), "12");
}

#[test]
fn both_ends_of_a_request_show_where_they_wait() {
    let waits = on_tokio(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/price/7", listener.local_addr().unwrap());
        let by_route = labels::tower::Layer::new(|found| found.get().map(MatchedPath::as_str));
        let app = Router::new().route("/price/{id}", get(look_up_price)).layer(by_route);
        tokio::spawn(axum::serve(listener, app).into_future());

        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let caller = |(client, url): (reqwest::Client, String)| async move {
            for _ in 0..20 {
                fetch_price(&client, &url).await;
            }
        };
        let callers = (0..4).map(|_| caller((client.clone(), url.clone())).watched());
        JoinSet::from_iter(callers).join_all().await;
    });
    assert_waited(&waits, "look_up_price").assert_share("the handler's chain", 0.99, |stack| {
        stack.label("route") == "/price/{id}" && stack.functions.len() == 2
    });
    // The request's deadline is a leaf too, and is not to blame.
    assert_waited(&waits, "fetch_price").assert_share("in hyper", 0.95, |stack| {
        stack.functions.iter().any(|function| function.contains("hyper"))
    });
}

async fn in_a_span(name: &'static str) {
    let _stopwatch = stopwatch(name);
    tokio::time::sleep(millis(300)).await;
}

#[test]
fn a_span_gives_its_labels_to_a_watched_task_and_watches_none() {
    let layer = labels::tracing::Layer::new().spans(["watched", "unwatched"]);
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer)).unwrap();
    let waits = on_tokio(async {
        let watched = in_a_span("in_a_span").instrument(tracing::info_span!("watched")).watched();
        let unwatched = in_a_span("unwatched").instrument(tracing::info_span!("unwatched"));
        let (watched, unwatched) = tokio::join!(tokio::spawn(watched), tokio::spawn(unwatched));
        watched.and(unwatched).unwrap();
    });
    assert_waited(&waits, "in_a_span").assert_share("its label", 1.0, |stack| {
        stack.label("span") == "watched" && stack.functions.len() == 2
    });
}
