//! How large a profile may be. A few kilobytes of gzip can stand for gigabytes of tables.

use crate::profile::{Error, Profile};

/// The most bytes that one file may have once uncompressed.
pub const MAX_PROFILE_BYTES: usize = 256 << 20;
/// The most memory that a profile's tables may take. Reports work on a few copies of them.
pub const MAX_MEMORY_BYTES: usize = 192 << 20;
pub const MAX_TABLE_ENTRIES: usize = 10_000_000;
/// For one entry of a table, and for the header as a whole.
pub const MAX_ENTRY_BYTES: usize = 1 << 20;
pub const MAX_SAMPLE_TYPES: usize = 256;
/// A small file can name a location with many inlined frames many times over, and reports expand
/// each use.
const MAX_FRAMES: usize = 500_000_000;

/// Cheap enough to ask after every entry.
#[inline]
pub fn check_memory(profile: &Profile) -> Result<(), Error> {
    check_memory_bytes(profile.memory_bytes())
}

#[inline]
pub fn check_memory_bytes(bytes: usize) -> Result<(), Error> {
    if bytes > MAX_MEMORY_BYTES {
        return Err(Error::past_limit("MiB of stacks, names and labels", MAX_MEMORY_BYTES >> 20));
    }
    Ok(())
}

pub fn check_frames(profile: &Profile) -> Result<(), Error> {
    let frames = profile.samples().flat_map(|sample| sample.stack);
    let mut sum = 0;
    for &id in frames {
        sum += profile.location(id).lines.len();
        if sum > MAX_FRAMES {
            return Err(Error::past_limit("frames", MAX_FRAMES));
        }
    }
    Ok(())
}
