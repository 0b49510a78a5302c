//! Learning a file's time without reading all of it.

use std::io::Read;
use std::ops::Range;

use flate2::bufread::GzDecoder;

use super::GZIP_MAGIC;
use super::sections::Sections;
use crate::profile::{Header, Profile, wire};

/// Enough for the fields before the time in any file that [`Profile::encode`] writes.
const PREFIX_BYTES: u64 = 512;

impl Profile {
    /// The [`Header::time_range`] of a pprof file, from its first kilobyte or so. It is found
    /// there in the files that this crate writes; on `None`, decode the file.
    pub(crate) fn peek_time_range(start_of_file: &[u8]) -> Option<Range<i64>> {
        // Its duration is at its end.
        if start_of_file.starts_with(wire::OPEN_WINDOW) {
            return None;
        }
        let mut inflated = Vec::new();
        let prefix = if start_of_file.starts_with(GZIP_MAGIC) {
            // A prefix ends early by its nature, and what came before the error is kept.
            let _ = GzDecoder::new(start_of_file).take(PREFIX_BYTES).read_to_end(&mut inflated);
            &inflated
        } else {
            start_of_file
        };
        let mut sections = Sections::default();
        let _ = sections.extend(prefix);
        let wire::Header { time_nanos, duration_nanos, .. } = sections.header;
        let header = Header { time_nanos, duration_nanos, ..Header::default() };
        // Without a duration so far, the file may still give one further on.
        header.time_range().filter(|range| !range.is_empty())
    }
}
