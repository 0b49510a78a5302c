//! A running service's `/debug/pprof` endpoint as an input.

use std::fmt;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::blocking::Response;
use reqwest::{StatusCode, Url, redirect};

use crate::agent;
use crate::cli::http;
use crate::profile::Kind;

/// What a server may take beyond the seconds that it records for.
const EXTRA_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_SECONDS: u32 = 30;

/// It displays without its credentials.
#[derive(Clone, PartialEq)]
pub struct Address(Url);

impl Address {
    /// `None` if the argument is not meant as a URL. A server's root stands for its recent history.
    pub fn of(argument: &Path) -> Option<Result<Self>> {
        let (scheme, _) = argument.to_str()?.split_once("://")?;
        if !["http", "https"].iter().any(|known| scheme.eq_ignore_ascii_case(known)) {
            return None;
        }
        let url = Url::parse(argument.to_str()?).context("an input is not a valid URL");
        Some(url.map(|mut url| {
            if url.query().is_none()
                && ["", "/debug/pprof"].contains(&url.path().trim_end_matches('/'))
            {
                url.set_path("/debug/pprof/history");
            }
            Self(url)
        }))
    }

    /// Asks for the history of this kind, unless the URL has a query of its own.
    pub fn prefer(&mut self, kind: Kind) {
        if self.offers_every_kind() {
            self.0.set_query(Some(&format!("kind={kind}")));
        }
    }

    pub fn offers_every_kind(&self) -> bool {
        self.0.query().is_none() && self.0.path().ends_with("/history")
    }

    /// Whether the error is a server's answer that it does not record that kind.
    pub fn lacks(error: &anyhow::Error) -> bool {
        error.root_cause().to_string().contains("profiles are not being recorded")
    }

    /// The body of a successful answer.
    pub fn open(&self) -> Result<Response> {
        let seconds = self.0.query_pairs().find(|(name, _)| name == "seconds");
        let seconds = seconds.and_then(|(_, text)| text.parse().ok()).unwrap_or(DEFAULT_SECONDS);
        let timeout = EXTRA_TIMEOUT + Duration::from_secs(seconds.into());
        let mut client = http::client(timeout)?.redirect(redirect::Policy::none());
        let host = self.0.host_str().unwrap_or_default().trim_matches(['[', ']']);
        if host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback()) {
            client = client.no_proxy();
        }
        let mut request = client.build()?.get(self.0.clone());
        let token = agent::builder().resolve().config.listen_token;
        if let (Some(token), None) = (token, self.0.password()) {
            request = request.bearer_auth(token.reveal());
        }
        let response = request.send().map_err(|error| anyhow!(http::cause(error)))?;
        let status = response.status();
        ensure!(
            status != StatusCode::UNAUTHORIZED,
            "HTTP {status}: set PILOTLIGHT_LISTEN_TOKEN to its token"
        );
        ensure!(status.is_success(), "HTTP {status}{}", explanation(response));
        Ok(response)
    }
}

/// Only a profiling endpoint's own message is worth showing.
fn explanation(response: Response) -> String {
    let mut message = String::new();
    if response.headers().contains_key("x-go-pprof") {
        message.push_str(": ");
        let _ = response.take(300).read_to_string(&mut message);
    }
    message.trim_end().to_owned()
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.0.origin().ascii_serialization(), self.0.path())
    }
}
