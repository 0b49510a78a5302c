//! Labels HTTP requests by method and route, in anything built on `tower`.

use std::task::{Context, Poll};

use http::{Extensions, Method, Request};

use super::{FutureExt, Labels, WithLabels, scope};

/// Gives the handling of each request the labels `method` and `route`.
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
        Service { inner, layer: *self }
    }
}

/// The service that [`Layer`] makes.
#[derive(Clone, Debug)]
pub struct Service<S> {
    inner: S,
    layer: Layer,
}

impl<S: tower_service::Service<Request<B>>, B> tower_service::Service<Request<B>> for Service<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = WithLabels<S::Future>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let labels = self.layer.labels(&request);
        scope(&labels, || self.inner.call(request)).with_labels(labels)
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use axum::extract::MatchedPath;
    use axum::{Router, routing::any};
    use tower_service::Service as _;

    use super::*;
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
}
