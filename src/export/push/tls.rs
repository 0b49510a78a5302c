//! Whom we trust, and who we say we are.

use std::env;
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
    let ca_file = settings.ca_file.as_deref();
    let roots = if is_used { trusted_roots(ca_file)? } else { RootCertStore::empty() };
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

/// The system's CAs and those in `ca_file`. Where nobody has chosen any, as in an image with nothing but
/// the program, those of Mozilla's list.
pub(crate) fn trusted_roots(ca_file: Option<&Path>) -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(system_roots());
    if let Some(path) = ca_file {
        for certificate in certificates(path)? {
            roots.add(certificate).map_err(|error| format!("{}: {error}", path.display()))?;
        }
    }
    if roots.is_empty() {
        let mut chosen = ["SSL_CERT_FILE", "SSL_CERT_DIR"].into_iter();
        if let Some(name) = chosen.find(|name| env::var_os(name).is_some_and(|it| !it.is_empty())) {
            return Err(format!("{name} leads to no CA certificates"));
        }
        roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
    }
    Ok(roots)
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
