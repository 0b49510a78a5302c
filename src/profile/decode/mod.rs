//! Reading a pprof file, whoever wrote it: `sections` splits it and checks its sizes, and `tables`
//! builds the profile and checks its references.

#[cfg(feature = "cli")]
mod folded;
pub(crate) mod limits;
mod open;
#[cfg(feature = "cli")]
mod peek;
mod sections;
mod tables;

#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::io::{self, Read};

use flate2::bufread::MultiGzDecoder;

use super::{Error, ErrorKind, Profile, wire};
use limits::{MAX_PROFILE_BYTES, MAX_SAMPLE_TYPES};
use sections::Sections;

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

impl Profile {
    /// Reads and validates a pprof file, gzipped or plain, or the file of an open window.
    ///
    /// # Errors
    ///
    /// If the file is empty, truncated, foreign or inconsistent, or is past a limit:
    /// 256 MiB uncompressed, 192 MiB once decoded, 10 million entries in a table, 1 MiB in one entry
    /// or in the header, 256 sample types, or 500 million frames over all samples, inlined ones
    /// counted.
    pub fn decode(file: &[u8]) -> Result<Self, Error> {
        Self::decode_plain(&uncompress(file)?)
    }

    fn decode_plain(bytes: &[u8]) -> Result<Self, Error> {
        match bytes.starts_with(wire::OPEN_WINDOW) {
            true => open::finish(&Self::decode_fields(open::whole_pieces(bytes))?),
            false => Self::decode_fields(bytes),
        }
    }

    fn decode_fields(bytes: &[u8]) -> Result<Self, Error> {
        let mut sections = Sections::default();
        sections.extend(bytes)?;
        let profile = tables::read(&sections)?;
        if profile.sample_types.is_empty() && !profile.samples.is_empty() {
            return Err(Error::invalid_profile("it has samples but no sample types"));
        }
        if profile.sample_types.len() > MAX_SAMPLE_TYPES {
            return Err(Error::past_limit("sample types", MAX_SAMPLE_TYPES));
        }
        limits::check_frames(&profile)?;
        Ok(profile)
    }
}

fn uncompress(file: &[u8]) -> Result<Cow<'_, [u8]>, Error> {
    let bytes = if file.starts_with(GZIP_MAGIC) { Cow::Owned(gunzip(file)?) } else { file.into() };
    if bytes.is_empty() {
        return Err(Error::new(ErrorKind::Malformed, "the file is empty"));
    }
    if bytes.len() > MAX_PROFILE_BYTES {
        return Err(Error::past_limit("MiB uncompressed", MAX_PROFILE_BYTES >> 20));
    }
    Ok(bytes)
}

/// Stops one byte past the limit.
fn gunzip(file: &[u8]) -> Result<Vec<u8>, Error> {
    // The trailer's size saves regrowing, but anything may be written there.
    let claimed = file.last_chunk().map_or(0, |size| u32::from_le_bytes(*size) as usize);
    let plausible = file.len().saturating_mul(32).min(MAX_PROFILE_BYTES);
    let mut bytes = Vec::with_capacity(claimed.min(plausible));
    match MultiGzDecoder::new(file).take(MAX_PROFILE_BYTES as u64 + 1).read_to_end(&mut bytes) {
        Ok(_) => Ok(bytes),
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            Err(Error::new(ErrorKind::Malformed, "truncated: the gzip stream ends early"))
        }
        Err(error) => Err(Error::new(ErrorKind::Malformed, format!("damaged gzip data: {error}"))),
    }
}
