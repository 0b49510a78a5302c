//! MiniDebugInfo: the xz-compressed symbol table that Fedora and its kin leave in a stripped image.
//!
//! The container is parsed here, because the xz readers of the LZMA crates either link a SHA-256
//! implementation, with half a dozen crates, or cannot bound their output.

use std::io::Read;

use lzma_rust2::Lzma2Reader;

use super::compressed::read_array;
use super::{ElfFile, ImageError, Reading, Result, Section};

const DAMAGED: ImageError = ImageError::Damaged("MiniDebugInfo");
const CHECK_CRC32: u8 = 1;
const CHECK_CRC64: u8 = 4;
const FILTER_LZMA2: u8 = 0x21;
/// The names of the largest images take a few tens of megabytes.
const MAX_BYTES: u64 = 256 << 20;

/// The ELF file in `.gnu_debugdata`. Takes at most `limit` bytes, half of them for the dictionary.
pub(crate) fn mini_debug_info(
    file: &ElfFile,
    section: &Section,
    limit: u64,
    reading: &Reading,
) -> Result<ElfFile> {
    let mut input = reading.stream(file, section.offset, section.size);
    let limit = (limit / 2).min(MAX_BYTES);
    let [0xfd, b'7', b'z', b'X', b'Z', 0, 0, check @ 0..16, ..] = read_array::<12>(&mut input)?
    else {
        return Err(DAMAGED);
    };
    let check_size = if check == 0 { 0 } else { 4 << ((check - 1) / 3) };
    let mut output = Vec::new();
    while let Some(dictionary) = read_block_header(&mut input)? {
        let start = output.len();
        let mut counted = input.by_ref().take(u64::MAX);
        // No match reaches further back than the output is long.
        Lzma2Reader::new(&mut counted, dictionary.min(limit).max(4096) as u32, None)
            .take(limit + 1 - start as u64)
            .read_to_end(&mut output)
            .map_err(|_| DAMAGED)?;
        if output.len() as u64 > limit {
            return Err(ImageError::TooLarge);
        }
        let padding = ((u64::MAX - counted.limit()).wrapping_neg() % 4) as usize;
        let mut trailer = vec![0; padding + check_size];
        input.read_exact(&mut trailer).map_err(|_| DAMAGED)?;
        let intact = match check {
            CHECK_CRC32 => trailer[padding..] == crc(&output[start..], 0xedb8_8320, 32)[..4],
            CHECK_CRC64 => trailer[padding..] == crc(&output[start..], 0xc96c_5795_d787_0f42, 64),
            _ => true,
        };
        if !intact {
            return Err(DAMAGED);
        }
    }
    ElfFile::from_bytes(output)
}

/// The dictionary size of the next block, or `None` at the index that follows the last one.
fn read_block_header(input: &mut impl Read) -> Result<Option<u64>> {
    let [words @ 1..=255] = read_array(input)? else { return Ok(None) };
    let mut header = vec![0; usize::from(words) * 4 + 3];
    input.read_exact(&mut header).map_err(|_| DAMAGED)?;
    let (flags, mut fields) = (header[0], &header[1..]);
    // The two top bits each announce a size, as a varint.
    for _ in 0..(flags >> 6).count_ones() {
        fields = &fields[fields.iter().position(|byte| byte & 0x80 == 0).ok_or(DAMAGED)? + 1..];
    }
    match *fields {
        [FILTER_LZMA2, 1, bits @ 0..=40, ..] if flags & 3 == 0 => {
            Ok(Some(u64::from(2 | bits & 1) << (bits / 2 + 11)))
        }
        _ => Err(ImageError::Compression),
    }
}

/// A reflected CRC of `bits` bits, as xz stores it.
fn crc(bytes: &[u8], polynomial: u64, bits: u32) -> [u8; 8] {
    let table: [u64; 256] = std::array::from_fn(|byte| {
        (0..8).fold(byte as u64, |crc, _| (crc >> 1) ^ (polynomial * (crc & 1)))
    });
    let ones = u64::MAX >> (64 - bits);
    let crc = bytes.iter().fold(ones, |crc, &byte| table[usize::from(crc as u8 ^ byte)] ^ crc >> 8);
    (crc ^ ones).to_le_bytes()
}
