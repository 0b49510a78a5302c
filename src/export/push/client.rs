//! One HTTP request at a time, on a runtime that lives on the sink's thread and runs only then.

use std::error::Error;
use std::future::poll_fn;
use std::net::ToSocketAddrs;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io};

use bytes::Bytes;
use reqwest::{StatusCode, dns, redirect};
use rustls::CertificateError;
use tokio::runtime::Runtime;
use tokio::sync::mpsc;

use super::headers::headers;
use super::progress::Progress;
use super::reply::{Reply, Secrets};
use super::tls;
use super::upload::{Hold, Upload};
use crate::export::settings::{CollectorSettings, Credentials, Proxy};
use crate::export::{SinkError, Url, no_proxy};
use crate::os;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: u32 = 3;
const MAX_REPLY_BYTES: usize = 64 << 10;

/// A protocol's part of a POST.
pub(super) struct Request {
    /// Added to the URL, unless that ends with it.
    pub(super) path: &'static str,
    pub(super) headers: Vec<(&'static str, String)>,
    pub(super) body: Vec<u8>,
    /// What a reply means by this protocol.
    pub(super) judge: fn(&Reply) -> Result<(), SinkError>,
}

/// A window's requests, under way. Dropping it abandons them.
pub(in crate::export) struct Exchange<'a> {
    runtime: &'a Runtime,
    answer: Pin<Box<dyn Future<Output = Result<(), SinkError>> + 'a>>,
    holds: mpsc::UnboundedReceiver<Hold>,
}

pub(in crate::export) enum Event {
    /// A request lacks only its last bytes, which go out during the next wait.
    AboutToArrive,
    Interrupted,
    Answer(Result<(), SinkError>),
}

impl Exchange<'_> {
    /// Waits for the next event. It may be called until that is the answer.
    pub(in crate::export) fn wait(&mut self, interruption: impl Future<Output = ()>) -> Event {
        let mut interruption = pin!(interruption);
        self.runtime.block_on(poll_fn(|context| {
            if let Poll::Ready(answer) = self.answer.as_mut().poll(context) {
                return Poll::Ready(Event::Answer(answer));
            }
            // The hold is dropped, but the runtime stands still until the next wait.
            if let Poll::Ready(Some(_)) = self.holds.poll_recv(context) {
                return Poll::Ready(Event::AboutToArrive);
            }
            interruption.as_mut().poll(context).map(|()| Event::Interrupted)
        }))
    }
}

#[derive(Default)]
pub(super) struct Client {
    http: Option<(reqwest::Client, FileTimes)>,
    runtime: Option<Runtime>,
}

/// When the TLS files were written. Certificates rotate, and the client is then made afresh.
type FileTimes = [Option<SystemTime>; 3];

impl Client {
    /// Sends in turn those of a window's requests that have not been accepted yet.
    pub(super) fn post<'a>(
        &'a mut self,
        url: &'a Url,
        settings: &'a CollectorSettings,
        requests: Vec<Request>,
        progress: &'a mut Progress,
    ) -> Result<Exchange<'a>, SinkError> {
        let http = self.http(url, settings).map_err(SinkError::temporary)?;
        let runtime = match &mut self.runtime {
            Some(runtime) => runtime,
            none => {
                none.insert(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
            }
        };
        let (holder, holds) = mpsc::unbounded_channel();
        let answer = Box::pin(async move {
            // Lets an idle connection find out that the server has closed it meanwhile.
            tokio::task::yield_now().await;
            tokio::task::yield_now().await;
            for request in requests.into_iter().skip(progress.accepted) {
                let judge = request.judge;
                let reply = send(&http, url, settings, request, &holder).await?;
                if reply.status == StatusCode::TOO_MANY_REQUESTS {
                    progress.limit.too_many_requests();
                }
                judge(&reply)?;
                progress.accepted += 1;
            }
            progress.finish();
            Ok(())
        });
        Ok(Exchange { runtime, answer, holds })
    }

    fn http(&mut self, url: &Url, settings: &CollectorSettings) -> Result<reqwest::Client, String> {
        let files = [&settings.ca_file, &settings.client_cert_file, &settings.client_key_file];
        let times = files.map(|path| fs::metadata(path.as_ref()?).ok()?.modified().ok());
        if let Some((http, _)) = self.http.as_ref().filter(|(_, built_from)| *built_from == times) {
            return Ok(http.clone());
        }
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("pilotlight/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .dns_resolver(Resolver)
            .http1_only()
            .no_proxy();
        let mut uses_tls = url.is_https();
        if let Proxy::Through { url: proxy, except } = &settings.proxy
            && !no_proxy::is_exempt(&url.0, except)
        {
            let through = reqwest::Proxy::all(proxy.0.clone());
            builder = builder.proxy(through.map_err(|_| format!("bad proxy {proxy}"))?);
            uses_tls |= proxy.is_https();
        }
        let builder = builder.tls_backend_preconfigured(tls::config(settings, uses_tls)?);
        let http = builder.build().map_err(|error| describe(error, Duration::ZERO))?;
        Ok(self.http.insert((http, times)).0.clone())
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // A plain drop panics inside the host's runtime.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// The URL to post to. Its credentials travel in a header instead.
fn target(url: &Url, path: &str) -> reqwest::Url {
    let mut target = url.0.clone();
    let _ = (target.set_username(""), target.set_password(None));
    if !path.is_empty() {
        let base = url.0.path().trim_end_matches('/');
        target.set_path(&format!("{}{path}", base.strip_suffix(path).unwrap_or(base)));
    }
    target
}

async fn send(
    http: &reqwest::Client,
    url: &Url,
    settings: &CollectorSettings,
    request: Request,
    holder: &mpsc::UnboundedSender<Hold>,
) -> Result<Reply, SinkError> {
    let mut secrets = Secrets::default();
    let headers =
        headers(url, settings, &request.headers, &mut secrets).map_err(SinkError::temporary)?;
    let (timeout, began) = (settings.timeout.unwrap_or(DEFAULT_TIMEOUT), Instant::now());
    let mut target = target(url, if settings.url_is_exact { "" } else { request.path });
    let (body, mut redirects) = (Bytes::from(request.body), 0);
    let mut response = loop {
        let upload = reqwest::Body::wrap(Upload::new(body.clone(), holder.clone()));
        let post = http.post(target).headers(headers.clone()).body(upload);
        let response = (post.timeout(timeout.saturating_sub(began.elapsed())).send().await)
            .map_err(|error| SinkError::temporary(secrets.hide_in(&describe(error, timeout))))?;
        match redirect_within_origin(&response).filter(|_| redirects < MAX_REDIRECTS) {
            Some(next) => (target, redirects) = (next, redirects + 1),
            None => break response,
        }
    };
    let mut body = Vec::new();
    // The status has come, so the window must not be sent again if the rest does not.
    while let Ok(Some(chunk)) = response.chunk().await {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_REPLY_BYTES {
            break;
        }
    }
    let (status, headers) = (response.status(), response.headers().clone());
    let credentials_rotate = matches!(settings.credentials, Credentials::TokenFile(_));
    Ok(Reply { status, headers, body, secrets, credentials_rotate })
}

/// Only 307 and 308 repeat a POST: after the others, a GET would succeed and store nothing. Any
/// header may be a credential, so no redirect leads to another scheme, host or port.
fn redirect_within_origin(response: &reqwest::Response) -> Option<reqwest::Url> {
    let next = response.url().join(response.headers().get("location")?.to_str().ok()?).ok()?;
    (matches!(response.status().as_u16(), 307 | 308) && next.origin() == response.url().origin())
        .then(|| target(&Url(next), ""))
}

/// The innermost cause says what happened; the layers above it only say where.
fn describe(error: reqwest::Error, timeout: Duration) -> String {
    if error.is_timeout() {
        return format!("no answer within {}", humantime::format_duration(timeout));
    }
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&error| {
        // An I/O error's `source` skips the error that it wraps.
        let wrapped = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
        wrapped.map(|wrapped| wrapped as &dyn Error).or(error.source())
    });
    let cause = causes.last().unwrap_or(&error);
    if cause.downcast_ref() == Some(&rustls::Error::from(CertificateError::UnknownIssuer)) {
        return "the server's certificate is signed by an unknown CA: add the CA to the system's \
                store, or name its file in PILOTLIGHT_CA_FILE"
            .into();
    }
    format!("{}: {cause}", if error.is_connect() { "cannot connect" } else { "the request failed" })
}

/// Looks names up on one of the agent's threads. Tokio's pool would keep a thread for ten seconds,
/// beyond a `stop`.
struct Resolver;

impl dns::Resolve for Resolver {
    fn resolve(&self, name: dns::Name) -> dns::Resolving {
        Box::pin(async move {
            let (sender, answer) = tokio::sync::oneshot::channel();
            os::thread::spawn(c"pilotlight-dns", move || {
                let _ = sender.send((name.as_str(), 0).to_socket_addrs());
            })?;
            Ok(Box::new(answer.await??) as dns::Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_path_is_added_once_and_the_credentials_are_taken_out() {
        for (url, path, expected) in [
            ("http://u:p@host", "/push", "http://host/push"),
            ("http://host/base/?q=1", "/push", "http://host/base/push?q=1"),
            ("http://host/base/push/", "/push", "http://host/base/push"),
            ("http://host/upload/", "", "http://host/upload/"),
        ] {
            assert_eq!(target(&Url::parse(url).unwrap(), path).as_str(), expected);
        }
    }
}
