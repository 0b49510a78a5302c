//! Addresses of collectors and proxies, which may hold credentials.

use std::fmt;

/// An HTTP or HTTPS address. It prints without its user, password and query.
#[derive(Clone)]
pub(crate) struct Url(pub(super) Parsed);

#[cfg(feature = "push")]
type Parsed = reqwest::Url;
#[cfg(not(feature = "push"))]
type Parsed = std::convert::Infallible;

impl Url {
    #[cfg(feature = "push")]
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        let url = Parsed::parse(text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or("expected a URL that starts with http:// or https://")?;
        // In `http://user:12/34@host` the user has become the host, and the password the path.
        if [Some(url.path()), url.fragment()].into_iter().flatten().any(|part| part.contains('@')) {
            return Err(
                "expected a URL whose password, and any @ in its path, are percent-encoded",
            );
        }
        Ok(Self(url))
    }

    #[cfg(not(feature = "push"))]
    pub(crate) fn parse(_: &str) -> Result<Self, &'static str> {
        Err("this program was built without pilotlight's `push` feature")
    }

    #[cfg(feature = "push")]
    pub(crate) fn is_https(&self) -> bool {
        self.0.scheme() == "https"
    }

    #[cfg(feature = "push")]
    pub(crate) fn is_loopback(&self) -> bool {
        let host = self.0.host_str().unwrap_or_default().trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
    }

    /// Takes the credentials and the query out of `text`, which need not be a valid URL.
    pub(crate) fn redact(text: &str) -> String {
        let is_scheme = |scheme: &str| scheme.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let start =
            text.find("://").filter(|&end| is_scheme(&text[..end])).map_or(0, |end| end + 3);
        let (scheme, rest) = text.split_at(start);
        let query = rest.find(['?', '#']).unwrap_or(rest.len());
        let host = rest.rfind('@').map_or(0, |at| at + 1);
        // With an `@` after a `?` there is no telling a password from a query.
        format!("{scheme}{}", rest.get(host..query).unwrap_or("..."))
    }
}

impl fmt::Display for Url {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(Self::redact(&format!("{}", self.0)).trim_end_matches('/'))
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_cut_out_of_any_text() {
        for (text, shown) in [
            ("https://user:hunter2@host:1/path?key=hunter2", "https://host:1/path"),
            ("htp://user:hun/ter@2@host", "htp://host"),
            ("user:hunter2@host", "host"),
            ("user:hunter2://@host", "host"),
            ("http://user:hun?ter2@host", "http://..."),
            ("localhost:4040", "localhost:4040"),
        ] {
            assert_eq!(Url::redact(text), shown);
        }
    }

    #[cfg(feature = "push")]
    #[test]
    fn a_password_that_would_become_the_path_is_refused() {
        assert!(Url::parse("http://user:12/34@host").is_err());
        assert!(Url::parse("http://user:12%2F34@host").is_ok());
    }
}
