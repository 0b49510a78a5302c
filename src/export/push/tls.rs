//! Whom we trust, and who we say we are.

use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use crate::export::settings::CollectorSettings;
use crate::os::user;

/// The provider is passed and never installed: the process-wide default is the host's to choose.
/// The system's roots take time and memory, so they are loaded only if TLS `is_used`.
pub(super) fn config(settings: &CollectorSettings, is_used: bool) -> Result<ClientConfig, String> {
    let mut roots = RootCertStore::empty();
    if is_used {
        roots.add_parsable_certificates(system_roots());
    }
    if let Some(path) = &settings.ca_file {
        for certificate in certificates(path)? {
            roots.add(certificate).map_err(|error| format!("{}: {error}", path.display()))?;
        }
    }
    if is_used && roots.is_empty() {
        return Err(
            "the system has no CA certificates: install some or set PILOTLIGHT_CA_FILE".into()
        );
    }
    #[allow(deprecated, reason = "it only lacks post-quantum keys; aws-lc takes minutes to build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .with_root_certificates(roots);
    let Some(path) = &settings.client_cert_file else { return Ok(builder.with_no_client_auth()) };
    let key_path = settings.client_key_file.as_ref().unwrap_or(path);
    let key = PrivateKeyDer::from_pem_slice(&read(key_path)?)
        .map_err(|error| describe(key_path, "unencrypted private key", &error))?;
    builder
        .with_client_auth_cert(certificates(path)?, key)
        .map_err(|error| format!("cannot use the client certificate {}: {error}", path.display()))
}

fn system_roots() -> Vec<CertificateDer<'static>> {
    if user::is_privileged_program() {
        // `SSL_CERT_FILE` is set by someone with fewer privileges.
        return rustls_native_certs::load_certs_from_paths(None, Some("/etc/ssl/certs".as_ref()))
            .certs;
    }
    rustls_native_certs::load_native_certs().certs
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    CertificateDer::pem_slice_iter(&read(path)?)
        .collect::<Result<Vec<_>, _>>()
        .and_then(|all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) })
        .map_err(|error| describe(path, "certificate", &error))
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    super::headers::read_credential(path).map(String::into_bytes)
}

/// The parser's own messages quote the file, which may be a key.
fn describe(path: &Path, wanted: &str, error: &pem::Error) -> String {
    let fault = if matches!(error, pem::Error::NoItemsFound) { "no" } else { "a damaged" };
    format!("{} holds {fault} {wanted} in PEM form", path.display())
}
