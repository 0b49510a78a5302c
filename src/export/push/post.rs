//! A plain POST of the file, whose service and labels are in its comments.

use super::client::Request;
use super::reply::Reply;
use super::window_id::WindowId;
use crate::export::sink::Retry;
use crate::export::{SinkError, Snapshot};

pub(super) fn request(snapshot: &Snapshot) -> Request {
    Request {
        path: "",
        headers: vec![
            ("content-type", "application/octet-stream".into()),
            ("idempotency-key", format!("\"{}\"", WindowId::of(snapshot))),
        ],
        body: snapshot.bytes().to_vec(),
        judge,
    }
}

/// The usual rules of HTTP, by which Grafana's own agent retries too.
pub(super) fn judge(reply: &Reply) -> Result<(), SinkError> {
    let retry = match reply.status.as_u16() {
        200..300 => return Ok(()),
        408 | 429 | 502..=504 => Retry::Always,
        // Pyroscope answers 500 both when it is unwell and when it cannot read the profile.
        500.. => Retry::AFewTimes,
        _ => Retry::Never,
    };
    Err(reply.refusal(retry, &reply.text()))
}
