//! Which request gets which answer.

use std::convert::Infallible;
use std::fmt;
use std::num::IntErrorKind::PosOverflow;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use http::header::{ALLOW, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{Method, Request, StatusCode, Uri};

use super::caller::Caller;
use super::provider::{IsWanted, Period, Provider};
use super::response::{self, Body, HTML, Response, TEXT};
use super::work::JobSlots;
use super::{access, go_paths, index, metrics};
use crate::export::ScrapeFitter;
use crate::export::settings::Limits;
use crate::os::monitor::lock;
use crate::profile::{Kind, Profile};

/// Go's, also for a value that is not a positive number.
const DEFAULT_SECONDS: u64 = 30;
const MAX_SECONDS: u64 = 300;
const MAX_RECORDINGS: usize = 16;
/// Merging and drawing the history takes the host's CPU.
const MAX_HISTORY_JOBS: usize = 2;

/// The `/debug/pprof` pages, as a tower service for your own server.
///
/// ```no_run
/// let agent = pilotlight::agent::start();
/// let app: axum::Router = axum::Router::new().nest_service("/debug/pprof", agent.endpoint());
/// ```
///
/// | Path | Answer |
/// |---|---|
/// | `/` | the status and a flame graph of the recent history |
/// | `/profile?seconds=N` | the next N seconds, up to 300, as a pprof file |
/// | `/wall?seconds=N` | the same in wall-clock time |
/// | `/await?seconds=N` | the same of the time that tasks wait, with the waits that are open at its end |
/// | `/heap`, `/allocs` | all allocations so far and the memory in use; with `seconds`, their change |
/// | `/goroutine`, `/block`, `/mutex` | for scrapers: the tasks that wait, or else a profile without samples |
/// | `/history` | the recent history as a pprof file; `?kind=wall` for another kind than `cpu` |
/// | `/flamegraph` | the same as a page |
/// | `/metrics` | the status for Prometheus |
///
/// Each may be preceded by `/debug/pprof`. `PILOTLIGHT_LISTEN_TOKEN` guards them here too. The
/// service never blocks its executor.
#[derive(Clone)]
pub struct Endpoint {
    provider: Arc<dyn Provider>,
    token: Option<Arc<str>>,
    recordings: JobSlots,
    history_jobs: JobSlots,
    fitter: Arc<Mutex<ScrapeFitter>>,
}

impl Endpoint {
    pub(crate) fn new(provider: Arc<dyn Provider>, token: Option<&str>, limits: Limits) -> Self {
        Self {
            provider,
            token: token.map(Into::into),
            recordings: JobSlots::side_by_side(MAX_RECORDINGS),
            history_jobs: JobSlots::in_turn(MAX_HISTORY_JOBS),
            fitter: Arc::new(ScrapeFitter::new(limits).into()),
        }
    }

    pub(super) async fn answer(self, request: Parts) -> Response {
        let Self { provider, token, recordings, history_jobs, fitter } = self;
        if token.is_some_and(|token| !access::presents(&request.headers, &token)) {
            let message = "send the token as a bearer token, or as the password of any user";
            let refusal = response::error(StatusCode::UNAUTHORIZED, message);
            let refusal = response::with(refusal, WWW_AUTHENTICATE, "Bearer");
            return response::with(refusal, WWW_AUTHENTICATE, "Basic realm=\"pilotlight\"");
        }
        let asked_for = parameter(&request.uri, "kind").map(Kind::from_name);
        let Some(kind) = asked_for.unwrap_or(Some(Kind::DEFAULT)) else {
            let message = format!("kind must be one of {}", Kind::names(", "));
            return response::error(StatusCode::BAD_REQUEST, &message);
        };
        let caller = Caller::of(&request.headers);
        let history = |respond: fn(&Profile) -> Response| {
            let provider = Arc::clone(&provider);
            move |is_wanted: IsWanted<'_>| {
                Ok(respond(&provider.profile(kind, Period::History, is_wanted)?))
            }
        };
        let file = move |profile, period| {
            response::file(&match (caller, period) {
                (Caller::Person | Caller::Parca, _) => profile,
                (Caller::Other, Period::SoFar) => lock(&fitter).fit_cumulative(profile),
                (Caller::Other, _) => lock(&fitter).fit(profile),
            })
        };
        match view(&request.uri) {
            // pprof posts the addresses that have no names, and fails unless it gets a 200.
            "symbol" => response::ok(TEXT, "num_symbols: 0\n"),
            _ if request.method != Method::GET && request.method != Method::HEAD => {
                let refusal = response::error(StatusCode::METHOD_NOT_ALLOWED, "use GET");
                response::with(refusal, ALLOW, "GET, HEAD")
            }
            "" => response::ok(HTML, index::page(&provider.service(), &provider.status())),
            "metrics" => response::ok(metrics::CONTENT_TYPE, metrics::text(&provider.metrics())),
            "history" => history_jobs.run(history(response::file)).await,
            "flamegraph" => history_jobs.run(history(response::flame_graph)).await,
            go_paths::GOROUTINE if !provider.lacks(Kind::Await) => {
                let now = Period::Next(Duration::ZERO);
                let job = move |is_wanted: IsWanted<'_>| {
                    let awaits = provider.profile(Kind::Await, now, is_wanted)?;
                    Ok(file(go_paths::goroutines(&awaits), now))
                };
                recordings.run(job).await
            }
            "allocs" if caller != Caller::Person && provider.lacks(Kind::Heap) => {
                response::file(&go_paths::empty_heap())
            }
            view => {
                if let Some(empty) = go_paths::empty(view) {
                    return response::file(&empty);
                }
                let Some((_, own, shown)) = Kind::pull_paths().find(|row| row.0 == view) else {
                    let paths = Vec::from_iter(Kind::pull_paths().map(|row| row.0)).join(", ");
                    let message = format!(
                        "unknown profile: there are {paths}, history, flamegraph and metrics"
                    );
                    return response::error(StatusCode::NOT_FOUND, &message);
                };
                let period = match period(&request.uri, own) {
                    Ok(period) => period,
                    Err(message) => return response::error(StatusCode::BAD_REQUEST, &message),
                };
                // The default kind's path records any kind that `?kind=` names.
                let kind = if own == Kind::DEFAULT { kind } else { own };
                let slots = if matches!(period, Period::SoFar) { history_jobs } else { recordings };
                let job = move |is_wanted: IsWanted<'_>| {
                    let mut profile = provider.profile(kind, period, is_wanted)?;
                    if own.is_about_levels() {
                        profile.header_mut().default_sample_type = shown.into();
                    }
                    Ok(file(profile, period))
                };
                slots.run(job).await
            }
        }
    }
}

/// A router that nests us hides where, so the index links by `?view=` rather than by path.
fn view(uri: &Uri) -> &str {
    let path = uri.path();
    match path.rsplit_once("/debug/pprof").map_or(path, |(_, rest)| rest).trim_matches('/') {
        "" => parameter(uri, "view").unwrap_or(""),
        view => view,
    }
}

fn parameter<'a>(uri: &'a Uri, name: &str) -> Option<&'a str> {
    uri.query()?.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

fn period(uri: &Uri, kind: Kind) -> Result<Period, String> {
    let timed = if kind.is_about_levels() { Period::Change } else { Period::Next };
    let too_long = || Err(format!("seconds can be at most {MAX_SECONDS}"));
    match parameter(uri, "seconds").map(str::parse::<u64>) {
        Some(Ok(seconds @ 1..=MAX_SECONDS)) => Ok(timed(Duration::from_secs(seconds))),
        // As in Go, a heap profile has no default time, and a bad one is refused.
        None if kind.is_about_levels() => Ok(Period::SoFar),
        _ if kind.is_about_levels() => Err(format!("seconds must be from 1 to {MAX_SECONDS}")),
        Some(Ok(1..)) => too_long(),
        Some(Err(error)) if *error.kind() == PosOverflow => too_long(),
        _ => Ok(Period::Next(Duration::from_secs(DEFAULT_SECONDS))),
    }
}

impl<RequestBody> tower_service::Service<Request<RequestBody>> for Endpoint {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<RequestBody>) -> Self::Future {
        let answer = self.clone().answer(request.into_parts().0);
        Box::pin(async { Ok(answer.await) })
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Endpoint").finish_non_exhaustive()
    }
}
