//! Parca: `ProfileStoreService/WriteRaw`, as gRPC-Web, which needs only HTTP/1.1.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use prost::Message;

use super::client::Request;
use super::post;
use super::raw::{self, Pair, RawSample};
use super::reply::Reply;
use super::window::Fitted;
use crate::export::SinkError;
use crate::export::sink::Retry;
use crate::profile::{LabelValue, Sample};

#[derive(Message)]
struct WriteRawRequest {
    #[prost(message, repeated, tag = "2")]
    series: Vec<RawProfileSeries>,
}

#[derive(Message)]
struct RawProfileSeries {
    #[prost(message, optional, tag = "1")]
    labels: Option<LabelSet>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<RawSample>,
}

#[derive(Message)]
struct LabelSet {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<Pair>,
}

/// Flags the frame that holds the trailers, in place of a message.
const TRAILERS: u8 = 0x80;

/// `WriteRaw` stores only the labels of a series, so each set of sample labels becomes one. Levels go
/// as a single series, since Parca never sums those.
pub(super) fn request(window: &Fitted<'_>) -> Request {
    let profile = &window.profile;
    let mut groups: BTreeMap<_, Vec<Sample<'_>>> = BTreeMap::new();
    for sample in profile.samples() {
        groups.entry(sample.label_set_id).or_default().push(sample);
    }
    let flows = groups.into_values().map(|samples| (samples[0].labels, profile.flows_of(&samples)));
    let levels = (&[][..], profile.levels_at_end());
    let series = flows.chain([levels]).filter_map(|(labels, part)| {
        let own_labels = labels.iter().filter_map(|label| match label.value {
            LabelValue::Text(text) => Some((profile.string(label.key), profile.string(text))),
            LabelValue::Number { .. } => None,
        });
        Some(RawProfileSeries {
            labels: Some(LabelSet { labels: raw::labels(window, own_labels) }),
            samples: vec![RawSample { raw_profile: part?.encode_gzip(), id: String::new() }],
        })
    });
    let message = WriteRawRequest { series: series.collect() }.encode_to_vec();
    Request {
        path: "/parca.profilestore.v1alpha1.ProfileStoreService/WriteRaw",
        headers: vec![
            ("content-type", "application/grpc-web+proto".into()),
            ("x-grpc-web", "1".into()),
        ],
        body: [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat(),
        judge,
    }
}

/// A failed call is an HTTP 200 too, and so is the web page that a wrong path leads to.
pub(super) fn judge(reply: &Reply) -> Result<(), SinkError> {
    post::judge(reply)?;
    reply.refuse_web_page()?;
    let trailers = String::from_utf8_lossy(trailers(&reply.body).unwrap_or_default());
    let field = |name: &str| {
        let mut fields = trailers.lines().filter_map(|line| line.split_once(':'));
        let trailer = fields.find(|(key, _)| key.eq_ignore_ascii_case(name));
        reply.header(name).or(trailer.map(|(_, value)| value.trim()))
    };
    let (name, retry) = match field("grpc-status").unwrap_or("missing") {
        "0" => return Ok(()),
        "1" => ("CANCELLED", Retry::Always),
        "2" => ("UNKNOWN", Retry::AFewTimes),
        "3" => ("INVALID_ARGUMENT", Retry::Never),
        "4" => ("DEADLINE_EXCEEDED", Retry::Always),
        "7" => ("PERMISSION_DENIED", Retry::WithTheNext),
        // Both a spent quota and a message that is too large.
        "8" => ("RESOURCE_EXHAUSTED", Retry::AFewTimes),
        "10" => ("ABORTED", Retry::Always),
        "12" => ("UNIMPLEMENTED", Retry::WithTheNext),
        "13" => ("INTERNAL", Retry::AFewTimes),
        "14" => ("UNAVAILABLE", Retry::Always),
        "16" => ("UNAUTHENTICATED", reply.retry_if_unauthorized()),
        "missing" => ("missing", Retry::AFewTimes),
        other => (other, Retry::Never),
    };
    let message = percent_decode_str(field("grpc-message").unwrap_or("")).decode_utf8_lossy();
    Err(reply.error(retry, &format!("gRPC status {name}"), &message))
}

fn trailers(mut body: &[u8]) -> Option<&[u8]> {
    loop {
        let (&[flags, length @ ..], rest) = body.split_first_chunk::<5>()?;
        let (frame, rest) = rest.split_at_checked(u32::from_be_bytes(length) as usize)?;
        if flags & TRAILERS != 0 {
            return Some(frame);
        }
        body = rest;
    }
}
