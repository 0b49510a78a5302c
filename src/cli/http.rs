//! The HTTP client that reads a service's endpoint and downloads debug files.

use std::env;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use reqwest::blocking::{Client, ClientBuilder};

use crate::export::{no_proxy, trusted_roots};

/// A client that trusts the CAs that the agent does, and follows the same variables to a proxy.
pub fn client(timeout: Duration) -> Result<ClientBuilder> {
    // Without any, plain HTTP still works.
    let roots = trusted_roots(None).unwrap_or_else(|_| rustls::RootCertStore::empty());
    #[allow(deprecated, reason = "it is the provider that the library builds")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(Client::builder()
        .user_agent(concat!("pilotlight/", env!("CARGO_PKG_VERSION")))
        .referer(false)
        .proxy(reqwest::Proxy::custom(proxy_for))
        .timeout(timeout)
        .tls_backend_preconfigured(tls))
}

fn proxy_for(url: &reqwest::Url) -> Option<String> {
    let variable = |name: &str| {
        let mut values = [name.to_owned(), name.to_uppercase()].into_iter().flat_map(env::var);
        values.find(|value| !value.trim().is_empty())
    };
    let proxy = variable(&format!("{}_proxy", url.scheme())).or_else(|| variable("all_proxy"));
    proxy.filter(|_| !no_proxy::is_exempt(url, &variable("no_proxy").unwrap_or_default()))
}

/// What went wrong, without the URL, which may hold a password.
pub fn cause(error: reqwest::Error) -> String {
    anyhow::Error::new(error.without_url()).root_cause().to_string()
}
