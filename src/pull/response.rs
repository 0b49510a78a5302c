//! Responses with the headers that Go's handlers send, on which scrapers rely.
//!
//! A body lives until its reader has taken it, which a stalled one never does. So the profiles and
//! flame graphs under way share one budget, on every endpoint and whoever's server holds them.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::header::{
    CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_TYPE, RETRY_AFTER, X_CONTENT_TYPE_OPTIONS,
};
use http::{HeaderName, HeaderValue, StatusCode};
use http_body::{Frame, SizeHint};

use crate::os::per_process::PerProcess;
use crate::profile::Profile;
use crate::report::FlameGraph;

pub(super) const MAX_BYTES_IN_FLIGHT: usize = 3 << 20;
/// A flame graph's data is folded to about this.
const MAX_GRAPH_BYTES: usize = 1 << 20;
/// A server may copy what it is handed, and the copy would escape the budget.
const FRAME_BYTES: usize = 32 << 10;

static BYTES_IN_FLIGHT: PerProcess<AtomicUsize> = PerProcess::new();

pub(super) type Response = http::Response<Body>;

pub(super) const TEXT: &str = "text/plain; charset=utf-8";
pub(super) const HTML: &str = "text/html; charset=utf-8";

/// The body of a response from the [`Endpoint`](super::Endpoint).
#[derive(Debug, Default)]
pub struct Body(pub(super) Bytes);

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let length = self.0.len().min(FRAME_BYTES);
        let bytes = self.0.split_to(length);
        Poll::Ready((!bytes.is_empty()).then(|| Ok(Frame::data(bytes))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.0.len() as u64)
    }
}

pub(super) fn with(mut response: Response, name: HeaderName, value: &'static str) -> Response {
    response.headers_mut().append(name, HeaderValue::from_static(value));
    response
}

pub(super) fn ok(content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let response = with(Response::new(Body(body.into())), CONTENT_TYPE, content_type);
    with(with(response, X_CONTENT_TYPE_OPTIONS, "nosniff"), CACHE_CONTROL, "no-store")
}

/// Bytes that count against the budget until they are dropped.
struct Counted(Box<[u8]>, &'static AtomicUsize);

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.1.fetch_sub(self.0.len(), Relaxed);
    }
}

/// Refuses a body that the budget has no room for, unless it is the only one.
fn within_budget(body: Vec<u8>, respond: impl FnOnce(Bytes) -> Response) -> Response {
    let in_flight = BYTES_IN_FLIGHT.get();
    let add =
        |held| (held == 0 || held + body.len() <= MAX_BYTES_IN_FLIGHT).then(|| held + body.len());
    match in_flight.fetch_update(Relaxed, Relaxed, add) {
        Ok(_) => respond(Bytes::from_owner(Counted(body.into(), in_flight))),
        Err(_) => busy("earlier answers have not been read yet"),
    }
}

/// The file is gzipped, but that is not a content encoding.
pub(super) fn file(profile: &Profile) -> Response {
    within_budget(profile.encode_gzip(), |body| {
        let response = ok("application/octet-stream", body);
        with(response, CONTENT_DISPOSITION, "attachment; filename=\"profile.pb.gz\"")
    })
}

pub(super) fn flame_graph(profile: &Profile) -> Response {
    let folded = FlameGraph::fold(profile, MAX_GRAPH_BYTES);
    let page = FlameGraph::new(folded.as_ref().unwrap_or(profile)).to_html();
    within_budget(page.into(), |body| ok(HTML, body))
}

pub(super) fn busy(message: &str) -> Response {
    with(error(StatusCode::SERVICE_UNAVAILABLE, message), RETRY_AFTER, "5")
}

/// `go tool pprof` prints the message only if it comes with this header.
pub(super) fn error(status: StatusCode, message: &str) -> Response {
    let mut response = ok(TEXT, format!("{message}\n"));
    *response.status_mut() = status;
    with(response, HeaderName::from_static("x-go-pprof"), "1")
}
