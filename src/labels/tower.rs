//! Labels HTTP requests by method and route, in anything built on `tower`.

use std::pin::Pin;
use std::task::{Context, Poll};

use http::{Extensions, Method, Request, Response};
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use super::{Labels, WithLabels, scope};
use crate::label_store::current;

/// Gives the handling of each request, and the sending of its response's body, the labels `method` and `route`.
///
/// ```
/// use axum::extract::MatchedPath;
/// use axum::{Router, routing::get};
/// use pilotlight::labels;
///
/// let labels = labels::tower::Layer::new(|found| found.get().map(MatchedPath::as_str));
/// let app: Router = Router::new().route("/cart/{id}", get(async || "empty")).layer(labels);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Layer {
    route: fn(&Extensions) -> Option<&str>,
}

impl Layer {
    /// `route` finds, in a request's extensions, the pattern that the router has matched. A request
    /// without one gets no `route`: its path could be anything that a client sends.
    pub fn new(route: fn(&Extensions) -> Option<&str>) -> Self {
        Self { route }
    }

    fn labels<B>(&self, request: &Request<B>) -> Labels {
        let route = (self.route)(request.extensions()).unwrap_or_default();
        let method = match *request.method() {
            Method::GET
            | Method::HEAD
            | Method::POST
            | Method::PUT
            | Method::DELETE
            | Method::CONNECT
            | Method::OPTIONS
            | Method::TRACE
            | Method::PATCH => request.method().as_str(),
            // As OpenTelemetry's conventions have it, for a method that the client made up.
            _ => "_OTHER",
        };
        [("method", method), ("route", route)].into()
    }
}

impl<S> tower_layer::Layer<S> for Layer {
    type Service = Service<S>;

    fn layer(&self, inner: S) -> Service<S> {
        #[cfg(sampling)]
        crate::sources::awaits::expect_tasks();
        Service { inner, layer: *self }
    }
}

/// The service that [`Layer`] makes.
#[derive(Clone, Debug)]
pub struct Service<S> {
    inner: S,
    layer: Layer,
}

impl<S, In, Out> tower_service::Service<Request<In>> for Service<S>
where
    S: tower_service::Service<Request<In>, Response = Response<Out>>,
{
    type Response = Response<ResponseBody<Out>>;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let mut labels = self.layer.labels(&request);
        let open = current::begin_request(&mut labels.0);
        let future = scope(&labels, || self.inner.call(request));
        ResponseFuture { inner: WithLabels::new(future, labels).ending(open) }
    }
}

pin_project! {
    /// The future of [`Service`].
    #[derive(Debug)]
    pub struct ResponseFuture<F> {
        #[pin]
        inner: WithLabels<F>,
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B, E> Future for ResponseFuture<F> {
    type Output = Result<Response<ResponseBody<B>>, E>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.project().inner.poll_inner(context, false, |future, context| {
            // With those of the layers outside, which are no longer in force when the body is sent.
            let label = |body| ResponseBody { inner: WithLabels::new(body, Labels::current()) };
            future.poll(context).map_ok(|response| response.map(label))
        })
    }
}

pin_project! {
    /// A response's body, which has the request's labels while it is polled or dropped.
    #[derive(Debug)]
    pub struct ResponseBody<B> {
        #[pin]
        inner: WithLabels<B>,
    }
}

/// For layers outside that answer some requests themselves.
impl<B: Default> Default for ResponseBody<B> {
    fn default() -> Self {
        Self { inner: WithLabels::new(B::default(), Labels::default()) }
    }
}

impl<B: Body> Body for ResponseBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        self.project().inner.poll_inner(context, true, B::poll_frame)
    }

    fn is_end_stream(&self) -> bool {
        self.inner.inner().is_none_or(B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.inner().map(B::size_hint).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::future::poll_fn;
    use std::pin::pin;
    use std::sync::mpsc::Sender;

    use axum::extract::MatchedPath;
    use axum::{Router, routing::any};
    use tower_service::Service as _;

    use super::*;
    use crate::labels::FutureExt;
    use crate::labels::tests::{now, poll};

    #[test]
    fn a_handler_has_its_method_and_matched_route() {
        let (seen, handled) = std::sync::mpsc::channel();
        let handler = move || async move { seen.send(now()).unwrap() };
        let mut app: Router = Router::new()
            .route("/cart/{id}", any(handler.clone()))
            .fallback(handler)
            .layer(Layer::new(|found| found.get().map(MatchedPath::as_str)));
        for (method, path, labels) in [
            ("GET", "/cart/7", "method=GET route=/cart/{id}"),
            ("BREW", "/cart/8", "method=_OTHER route=/cart/{id}"),
            ("POST", "/nowhere", "method=POST"),
        ] {
            let request = Request::builder().method(method).uri(path).body(String::new());
            assert!(poll(pin!(app.call(request.unwrap()))).is_ready());
            assert_eq!(handled.try_recv().unwrap(), labels);
        }
    }

    /// Says which labels it has at each step of its life.
    struct Streamed(Sender<String>);

    impl Body for Streamed {
        type Data = axum::body::Bytes;
        type Error = Infallible;

        fn poll_frame(
            self: Pin<&mut Self>,
            _: &mut Context<'_>,
        ) -> Poll<Option<Result<Frame<Self::Data>, Infallible>>> {
            self.0.send(now()).unwrap();
            Poll::Ready(Some(Ok(Frame::trailers(Default::default()))))
        }

        fn size_hint(&self) -> SizeHint {
            SizeHint::with_exact(7)
        }
    }

    impl Drop for Streamed {
        fn drop(&mut self) {
            self.0.send(now()).unwrap();
        }
    }

    #[test]
    fn a_body_keeps_its_size_and_the_labels_of_its_request_until_it_is_dropped() {
        let (seen, steps) = std::sync::mpsc::channel();
        let mut app: Router = Router::new()
            .route("/feed", any(move || async move { axum::body::Body::new(Streamed(seen)) }))
            .layer(Layer::new(|found| found.get().map(MatchedPath::as_str)));
        let request = Request::get("/feed").body(String::new()).unwrap();
        let answered = poll(pin!(app.call(request).with_labels([("tenant", "acme")])));
        let Poll::Ready(Ok(mut response)) = answered else { panic!("no response") };
        assert_eq!(response.headers()["content-length"], "7");
        let frame = poll_fn(|context| Pin::new(response.body_mut()).poll_frame(context));
        assert!(poll(pin!(frame)).is_ready());
        drop(response);
        assert_eq!(Vec::from_iter(steps.try_iter()), ["method=GET route=/feed tenant=acme"; 2]);
    }
}
