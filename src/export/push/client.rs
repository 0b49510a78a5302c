//! One HTTP request at a time, on a runtime that lives on the sink's thread and runs only then.

use std::error::Error;
use std::future::poll_fn;
use std::net::ToSocketAddrs;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use reqwest::{NoProxy, dns, redirect};
use rustls::CertificateError;
use tokio::runtime::Runtime;

use super::headers::headers;
use super::reply::{Reply, Secrets};
use super::tls;
use crate::export::settings::{CollectorSettings, Credentials, Proxy};
use crate::export::{SinkError, Url};
use crate::os;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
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

/// A request under way. Dropping it abandons the request.
pub(in crate::export) struct Exchange<'a> {
    runtime: &'a Runtime,
    answer: Pin<Box<dyn Future<Output = Result<(), SinkError>> + 'a>>,
}

impl Exchange<'_> {
    /// Waits for the answer. `None` if `interruption` comes first, and then it may be called again.
    pub(in crate::export) fn answer_unless(
        &mut self,
        interruption: impl Future<Output = ()>,
    ) -> Option<Result<(), SinkError>> {
        let mut interruption = pin!(interruption);
        self.runtime.block_on(poll_fn(|context| match self.answer.as_mut().poll(context) {
            Poll::Pending => interruption.as_mut().poll(context).map(|()| None),
            answer => answer.map(Some),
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
    pub(super) fn post(
        &mut self,
        url: &Url,
        settings: &CollectorSettings,
        request: Request,
    ) -> Result<Exchange<'_>, SinkError> {
        let mut secrets = Secrets::default();
        let headers =
            headers(url, settings, &request.headers, &mut secrets).map_err(SinkError::temporary)?;
        let http = self.http(url, settings).map_err(SinkError::temporary)?;
        let runtime = match &mut self.runtime {
            Some(runtime) => runtime,
            none => {
                none.insert(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
            }
        };
        let timeout = settings.timeout.unwrap_or(DEFAULT_TIMEOUT);
        let target = target(url, if settings.url_is_exact { "" } else { request.path });
        let credentials_rotate = matches!(settings.credentials, Credentials::TokenFile(_));
        let answer = Box::pin(async move {
            // Lets an idle connection find out that the server has closed it meanwhile.
            tokio::task::yield_now().await;
            tokio::task::yield_now().await;
            let post = http.post(target).headers(headers).body(request.body).timeout(timeout);
            let mut response = (post.send().await).map_err(|error| {
                SinkError::temporary(secrets.hide_in(&describe(error, timeout)))
            })?;
            let mut body = Vec::new();
            // The status has come, so the window must not be sent again if the rest does not.
            while let Ok(Some(chunk)) = response.chunk().await {
                body.extend_from_slice(&chunk);
                if body.len() > MAX_REPLY_BYTES {
                    break;
                }
            }
            let (status, headers) = (response.status(), response.headers().clone());
            (request.judge)(&Reply { status, headers, body, secrets, credentials_rotate })
        });
        Ok(Exchange { runtime, answer })
    }

    fn http(&mut self, url: &Url, settings: &CollectorSettings) -> Result<reqwest::Client, String> {
        let files = [&settings.ca_file, &settings.client_cert_file, &settings.client_key_file];
        let times = files.map(|path| fs::metadata(path.as_ref()?).ok()?.modified().ok());
        if let Some((http, _)) = self.http.as_ref().filter(|(_, built_from)| *built_from == times) {
            return Ok(http.clone());
        }
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("pilotlight/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::custom(follow_within_origin))
            .referer(false)
            .dns_resolver(Resolver)
            .http1_only()
            .no_proxy();
        let mut uses_tls = url.is_https();
        if let Proxy::Through { url, except } = &settings.proxy {
            let proxy =
                reqwest::Proxy::all(url.0.clone()).map_err(|_| format!("bad proxy {url}"))?;
            builder = builder.proxy(proxy.no_proxy(NoProxy::from_string(except)));
            uses_tls |= url.is_https();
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

/// Only 307 and 308 repeat a POST: after the others, a GET would succeed and store nothing. Any
/// header may be a credential, so no redirect leads to another scheme, host or port.
fn follow_within_origin(attempt: redirect::Attempt<'_>) -> redirect::Action {
    let origin = attempt.url().origin();
    let stays = attempt.previous().iter().all(|previous| previous.origin() == origin);
    if stays && matches!(attempt.status().as_u16(), 307 | 308) && attempt.previous().len() <= 3 {
        attempt.follow()
    } else {
        attempt.stop()
    }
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
