//! What a collector answered, and how to tell the user without giving away a secret.

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

use reqwest::StatusCode;
use reqwest::header::HeaderMap;

use crate::export::sink::Retry;
use crate::export::{SinkError, Url};

pub(super) struct Reply {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    /// Only its beginning, if it is long.
    pub(super) body: Vec<u8>,
    pub(super) secrets: Secrets,
    /// Whether the credentials may be different by the next attempt.
    pub(super) credentials_rotate: bool,
}

/// What the request held that a server or a proxy might quote back.
#[derive(Default)]
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    pub(super) fn add(&mut self, secret: &str) {
        // Hiding every `1` would only garble the message.
        if secret.len() >= 3 {
            self.0.push(secret.to_owned());
            self.0.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        }
    }

    pub(super) fn hide_in(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[hidden]"))
    }
}

impl Reply {
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        Some(self.headers.get(name)?.to_str().ok()?.trim())
    }

    fn is_web_page(&self) -> bool {
        self.header("content-type").is_some_and(|kind| kind.starts_with("text/html"))
    }

    /// The body as an explanation. A gateway's error page says no more than its status, except for
    /// a 400, which is how nginx asks for a client certificate.
    pub(super) fn text(&self) -> Cow<'_, str> {
        let is_noise = self.is_web_page() && self.status != StatusCode::BAD_REQUEST;
        if is_noise { "".into() } else { String::from_utf8_lossy(&self.body) }
    }

    /// A login page or a web UI answers 200 to anything, and has stored nothing.
    pub(super) fn refuse_web_page(&self) -> Result<(), SinkError> {
        if self.status.is_success() && self.is_web_page() {
            let what =
                "the answer is a web page, not a collector's: check the URL and the protocol";
            return Err(self.error(Retry::AFewTimes, what, ""));
        }
        Ok(())
    }

    /// A token that is read from a file may just be in the middle of its rotation.
    pub(super) fn retry_if_unauthorized(&self) -> Retry {
        if self.credentials_rotate { Retry::AFewTimes } else { Retry::WithTheNext }
    }

    /// The error for an HTTP status other than success.
    pub(super) fn refusal(&self, retry: Retry, explanation: &str) -> SinkError {
        const CREDENTIALS: &str = " (check the credentials and the tenant)";
        let (retry, advice) = match self.status.as_u16() {
            300..=399 => {
                let target = Url::redact(self.header("location").unwrap_or("nowhere"));
                (Retry::WithTheNext, format!(" (a redirect to {target}, which is not followed)"))
            }
            401 => (self.retry_if_unauthorized(), CREDENTIALS.into()),
            403 => (Retry::WithTheNext, CREDENTIALS.into()),
            404 | 405 | 415 => (Retry::WithTheNext, " (check the URL and the protocol)".into()),
            407 => (Retry::WithTheNext, " (check the proxy's credentials)".into()),
            _ => (retry, String::new()),
        };
        self.error(retry, &format!("HTTP {}{advice}", self.status), explanation)
    }

    pub(super) fn error(&self, retry: Retry, what: &str, explanation: &str) -> SinkError {
        let separator = if explanation.trim().is_empty() { "" } else { ": " };
        let error = SinkError::new(retry, self.quote(&format!("{what}{separator}{explanation}")));
        match self.retry_after(SystemTime::now()) {
            Some(pause) => error.retry_after(pause),
            None => error,
        }
    }

    /// The server's words as one short line.
    pub(super) fn quote(&self, text: &str) -> String {
        const MAX_CHARACTERS: usize = 400;
        let text = self.secrets.hide_in(text);
        let words = text.split(|c: char| c.is_whitespace() || c.is_control());
        let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        line.chars().take(MAX_CHARACTERS).collect()
    }

    fn retry_after(&self, now: SystemTime) -> Option<Duration> {
        let text = self.header("retry-after")?;
        if let Ok(seconds) = text.parse() {
            return Some(Duration::from_secs(seconds));
        }
        // The date is by the server's clock, which may differ from ours.
        let servers_now = self.header("date").and_then(|date| httpdate::parse_http_date(date).ok());
        httpdate::parse_http_date(text).ok()?.duration_since(servers_now.unwrap_or(now)).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::super::{otlp, parca, pyroscope};
    use super::*;

    fn reply(status: u16, headers: &[(&'static str, &str)], body: &[u8]) -> Reply {
        let header =
            |&(name, value): &(&str, &str)| (name.parse().unwrap(), value.parse().unwrap());
        Reply {
            status: StatusCode::from_u16(status).unwrap(),
            headers: headers.iter().map(header).collect(),
            body: body.into(),
            secrets: Secrets(vec!["hunter2".into()]),
            credentials_rotate: false,
        }
    }

    #[test]
    fn each_protocol_retries_by_its_own_rules() {
        use Retry::{AFewTimes, Always, Never, WithTheNext};
        for (status, by_pyroscope, by_otlp) in [
            (400, Never, Never),
            (401, WithTheNext, WithTheNext),
            (404, WithTheNext, WithTheNext),
            (408, Always, Never),
            (429, Always, Always),
            (500, AFewTimes, WithTheNext),
            (502, Always, Always),
            (503, Always, Always),
            (504, Always, Always),
        ] {
            let reply = reply(status, &[], b"");
            assert_eq!(pyroscope::judge(&reply).unwrap_err().retry, by_pyroscope, "{status}");
            assert_eq!(otlp::judge(&reply).unwrap_err().retry, by_otlp, "{status}");
        }
    }

    #[test]
    fn a_200_is_not_always_a_success() {
        let page = reply(200, &[("content-type", "text/html; charset=utf-8")], b"<html>");
        for judge in [pyroscope::judge, parca::judge, otlp::judge] {
            assert!(judge(&page).unwrap_err().to_string().contains("web page"));
        }
        let in_headers = reply(200, &[("grpc-status", "3"), ("grpc-message", "no%20name")], b"");
        let error = parca::judge(&in_headers).unwrap_err();
        assert_eq!(error.to_string(), "gRPC status INVALID_ARGUMENT: no name");
        let in_trailers = reply(200, &[], b"\0\0\0\0\0\x80\0\0\0\x11Grpc-Status: 14\r\n");
        assert_eq!(parca::judge(&in_trailers).unwrap_err().retry, Retry::Always);
        assert!(parca::judge(&reply(200, &[], b"\0\0\0\0\0")).is_err());

        let rejected = otlp::judge(&reply(200, &[], b"\x0a\x07\x08\x01\x12\x03old")).unwrap_err();
        assert_eq!(rejected.to_string(), "the collector rejected 1 of the profiles: old");
        assert!(!rejected.is_temporary());
    }

    #[test]
    fn retry_after_is_seconds_or_a_date_by_the_servers_clock() {
        let pause = |headers| reply(429, headers, b"").retry_after(SystemTime::now());
        assert_eq!(pause(&[("retry-after", "7")]), Some(Duration::from_secs(7)));
        let dated = [
            ("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT"),
            ("date", "Sun, 06 Nov 1994 08:49:07 GMT"),
        ];
        assert_eq!(pause(&dated), Some(Duration::from_secs(30)));
        assert_eq!(pause(&[("retry-after", "soon")]), None);
    }

    #[test]
    fn an_explanation_is_one_line_without_secrets() {
        let error = pyroscope::judge(&reply(400, &[], b"bad\n\x1b token hunter2")).unwrap_err();
        assert_eq!(error.to_string(), "HTTP 400 Bad Request: bad token [hidden]");
    }
}
