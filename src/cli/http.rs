//! The HTTP client that reads a service's endpoint and downloads debug files.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use reqwest::blocking::{Client, ClientBuilder};

/// A client that trusts the system's certificate authorities.
pub fn client(timeout: Duration) -> Result<ClientBuilder> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    #[allow(deprecated, reason = "it is the provider that the library builds")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(Client::builder()
        .user_agent(concat!("pilotlight/", env!("CARGO_PKG_VERSION")))
        .referer(false)
        .timeout(timeout)
        .tls_backend_preconfigured(tls))
}

/// What went wrong, without the URL, which may hold a password.
pub fn cause(error: reqwest::Error) -> String {
    anyhow::Error::new(error.without_url()).root_cause().to_string()
}
