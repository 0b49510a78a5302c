//! The headers of a request, and the credentials in them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::reply::Secrets;
use crate::export::Url;
use crate::export::settings::{CollectorSettings, Credentials};

pub(super) const TENANT_HEADER: &str = "x-scope-orgid";

/// Adds to `secrets` whatever must not be quoted in an error.
pub(super) fn headers(
    url: &Url,
    settings: &CollectorSettings,
    protocols: &[(&str, String)],
    secrets: &mut Secrets,
) -> Result<HeaderMap, String> {
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
    let mut basic = |username: &str, password: &str| {
        secrets.add(if password.is_empty() { username } else { password });
        format!("Basic {}", BASE64_STANDARD.encode(format!("{username}:{password}")))
    };
    let (username, password) = (url.0.username(), url.0.password());
    let authorization = match &settings.credentials {
        Credentials::Basic { username, password } => {
            Some(basic(username.reveal(), password.reveal()))
        }
        Credentials::Token(token) => Some(format!("Bearer {}", token.reveal())),
        Credentials::TokenFile(path) => Some(format!("Bearer {}", read_credential(path)?)),
        Credentials::None if username.is_empty() && password.is_none() => None,
        Credentials::None => Some(basic(&decoded(username), &decoded(password.unwrap_or("")))),
    };
    url.0.query_pairs().for_each(|(_, value)| secrets.add(&value));
    url.0.query().into_iter().for_each(|query| secrets.add(query));
    let extra = settings.headers.iter().map(|(name, value)| (name.as_str(), value.reveal()));
    let private: Vec<_> =
        extra.chain(authorization.as_deref().map(|a| ("authorization", a))).collect();
    for (_, value) in &private {
        secrets.add(value.rsplit(' ').next().unwrap_or(value));
        secrets.add(value);
    }

    let tenant = settings.tenant.as_deref().map(|tenant| (TENANT_HEADER, tenant));
    let protocols = protocols.iter().map(|(name, value)| (*name, value.as_str()));
    let mut headers = HeaderMap::new();
    for (name, value) in private.into_iter().chain(tenant).chain(protocols) {
        let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value))
        else {
            return Err(format!("the {name} header must be one line of text"));
        };
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}

/// A token, key or certificate file, without the space and byte order mark around its text.
pub(super) fn read_credential(path: &Path) -> Result<String, String> {
    const MAX_BYTES: u64 = 4 << 20;
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let text = String::from_utf8_lossy(&bytes);
    match text.trim_start_matches('\u{feff}').trim() {
        _ if bytes.len() as u64 > MAX_BYTES => Err(format!("{} is over 4 MiB", path.display())),
        text if text.contains('\0') => {
            Err(format!("{} is binary or UTF-16: save it as UTF-8 text", path.display()))
        }
        "" => Err(format!("{} is empty", path.display())),
        text => Ok(text.to_owned()),
    }
}
