//! Responses with the headers that Go's handlers send, on which scrapers rely.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderName, HeaderValue, StatusCode};
use http_body::{Frame, SizeHint};

use crate::profile::Profile;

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
        let bytes = std::mem::take(&mut self.0);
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

/// The file is gzipped, but that is not a content encoding.
pub(super) fn file(profile: &Profile) -> Response {
    let response = ok("application/octet-stream", profile.encode_gzip());
    with(response, CONTENT_DISPOSITION, "attachment; filename=\"profile.pb.gz\"")
}

/// `go tool pprof` prints the message only if it comes with this header.
pub(super) fn error(status: StatusCode, message: &str) -> Response {
    let mut response = ok(TEXT, format!("{message}\n"));
    *response.status_mut() = status;
    with(response, HeaderName::from_static("x-go-pprof"), "1")
}
