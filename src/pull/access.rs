//! Checking the caller's token.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderMap;
use http::header::AUTHORIZATION;
use subtle::ConstantTimeEq;

/// A browser and `go tool pprof` cannot send a bearer token, so it counts as a password too.
pub(super) fn presents(headers: &HeaderMap, token: &str) -> bool {
    presented(headers).is_some_and(|presented| presented.ct_eq(token.as_bytes()).into())
}

fn presented(headers: &HeaderMap) -> Option<Vec<u8>> {
    let header = str::from_utf8(headers.get(AUTHORIZATION)?.as_bytes()).ok()?;
    let (scheme, value) = header.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(value.trim().into()),
        "basic" => {
            let pair = BASE64_STANDARD.decode(value.trim()).ok()?;
            Some(pair.splitn(2, |&byte| byte == b':').nth(1)?.into())
        }
        _ => None,
    }
}
