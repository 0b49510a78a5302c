//! Grafana Pyroscope: `push.v1.PusherService/Push`, as a Connect call with a protobuf body.

use prost::Message;

use super::client::Request;
use super::post;
use super::raw::{self, Pair, RawSample};
use super::reply::Reply;
use super::window::Fitted;
use super::window_id::WindowId;
use crate::export::SinkError;

#[derive(Message)]
struct PushRequest {
    #[prost(message, repeated, tag = "1")]
    series: Vec<RawProfileSeries>,
}

#[derive(Message)]
struct RawProfileSeries {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<Pair>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<RawSample>,
}

/// One profile a request: series succeed or fail apart, and a retry would repeat the good ones.
pub(super) fn request(window: &Fitted<'_>) -> Request {
    // Without it, older servers take allocations as cumulative and subtract the previous window.
    let no_delta = window.snapshot.kind().has_levels().then_some(("__delta__", "false"));
    let id = WindowId::of(window.snapshot).to_string();
    let series = RawProfileSeries {
        labels: raw::labels(window, no_delta),
        samples: vec![RawSample { raw_profile: window.file().into_owned(), id }],
    };
    Request {
        path: "/push.v1.PusherService/Push",
        headers: vec![
            ("content-type", "application/proto".into()),
            ("connect-protocol-version", "1".into()),
        ],
        body: PushRequest { series: vec![series] }.encode_to_vec(),
        judge,
    }
}

pub(super) fn judge(reply: &Reply) -> Result<(), SinkError> {
    reply.refuse_web_page()?;
    post::judge(reply)
}
