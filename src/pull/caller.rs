//! Who asks for a profile, by the `User-Agent`.

use http::HeaderMap;
use http::header::USER_AGENT;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Caller {
    /// Our command line, `go tool pprof` or a browser, which can take everything and show an error.
    Person,
    /// It has no limits to speak of, and can look names up itself.
    Parca,
    /// Alloy, or anything else that may pass the profile on to Pyroscope.
    Other,
}

impl Caller {
    pub(super) fn of(headers: &HeaderMap) -> Self {
        let agent = headers.get(USER_AGENT).and_then(|value| value.to_str().ok());
        match agent.and_then(|agent| agent.split('/').next()) {
            Some("pilotlight" | "Go-http-client" | "Mozilla") => Self::Person,
            Some("parca" | "conprof") => Self::Parca,
            _ => Self::Other,
        }
    }
}
