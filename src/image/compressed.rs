//! Compressed debug sections, in a form that `PagedSection` can read at any offset.
//!
//! A zlib or zstd stream can only be read from its start. So each is read once, and kept as small
//! blocks that are compressed one by one.

use std::collections::HashMap;
use std::io::{BufRead, Read};

use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress, Status};

use super::{ElfFile, ImageError, Reading, Section};

/// Small enough to inflate in some tens of microseconds, large enough to compress well.
pub(super) const BLOCK: u64 = 16 << 10;
const DAMAGED: ImageError = ImageError::Damaged("a compressed section");

/// One section in blocks. A block that is as long as its contents is not compressed.
pub(super) struct Blocks {
    pub size: u64,
    blocks: Vec<Box<[u8]>>,
}

/// The compressed debug sections of one file.
#[derive(Default)]
pub(crate) struct CompressedSections {
    pub(super) sections: HashMap<&'static str, Blocks>,
    pub bytes: u64,
}

impl CompressedSections {
    /// Reads those of the named sections that are compressed, into at most `limit` bytes.
    pub(crate) fn read(
        file: &ElfFile,
        names: impl Iterator<Item = &'static str>,
        limit: u64,
        reading: &Reading,
    ) -> Result<Self, ImageError> {
        let compressed: Vec<_> = names
            .filter_map(|name| match file.section(name) {
                Some(section) => section.compressed.then_some((name, section)),
                None => Some((name, file.section(&name.replacen('.', ".z", 1))?)),
            })
            .collect();
        // Small blocks take no less room than the stream, so this much is known without the work.
        if compressed.iter().fold(0, |sum, (_, it)| it.size.saturating_add(sum)) > limit {
            return Err(ImageError::TooLarge);
        }
        let mut all = Self::default();
        for (name, section) in compressed {
            let left = limit - all.bytes;
            let (size, stream) = decompress(file, section, left, reading)?;
            let (blocks, bytes) = Blocks::read(stream, size, left, reading)?;
            all.sections.insert(name, blocks);
            all.bytes += bytes;
        }
        Ok(all)
    }
}

impl Blocks {
    fn read(
        mut stream: impl Read,
        size: u64,
        limit: u64,
        reading: &Reading,
    ) -> Result<(Self, u64), ImageError> {
        // Compressing again is worth its time only where the memory matters.
        let mut packer = (size > limit / 64).then(|| Compress::new(Compression::fast(), false));
        let (mut plain, mut packed) = (vec![0; BLOCK as usize], vec![0; BLOCK as usize]);
        let (mut blocks, mut bytes) = (Vec::new(), 0);
        for start in (0..size).step_by(BLOCK as usize) {
            let plain = &mut plain[..BLOCK.min(size - start) as usize];
            reading.step(|| stream.read_exact(plain).map_err(|_| DAMAGED)).ok_or(DAMAGED)?;
            let smaller = packer.as_mut().and_then(|packer| {
                packer.reset();
                let room = &mut packed[..plain.len() - 1];
                let status = packer.compress(plain, room, FlushCompress::Finish).ok()?;
                (status == Status::StreamEnd).then(|| &room[..packer.total_out() as usize])
            });
            let block: Box<[u8]> = smaller.unwrap_or(plain).into();
            bytes += (block.len() + 2 * size_of_val(&block)) as u64;
            if bytes > limit {
                return Err(ImageError::TooLarge);
            }
            blocks.push(block);
        }
        // The checksum follows the contents.
        match stream.read(&mut [0]) {
            Ok(0) => Ok((Self { size, blocks }, bytes)),
            _ => Err(DAMAGED),
        }
    }

    /// `out` is as long as the block's contents.
    pub(super) fn read_block(&self, index: u64, out: &mut [u8]) -> Result<(), ImageError> {
        let block = &self.blocks[index as usize];
        if block.len() == out.len() {
            out.copy_from_slice(block);
            return Ok(());
        }
        let status = Decompress::new(false).decompress(block, out, FlushDecompress::Finish);
        status.map(drop).map_err(|_| DAMAGED)
    }
}

/// The size and the contents of a section, using at most `limit` bytes to decompress them.
fn decompress<'a>(
    file: &'a ElfFile,
    section: &Section,
    limit: u64,
    reading: &'a Reading,
) -> Result<(u64, Box<dyn Read + 'a>), ImageError> {
    use object::LittleEndian as LE;
    use object::elf::{CompressionHeader64, ELFCOMPRESS_ZLIB, ELFCOMPRESS_ZSTD};

    let mut input = reading.stream(file, section.offset, section.size);
    let (format, size) = if section.compressed {
        let bytes: [u8; size_of::<CompressionHeader64<LE>>()] = read_array(&mut input)?;
        let (header, _) =
            object::from_bytes::<CompressionHeader64<LE>>(&bytes).map_err(|()| DAMAGED)?;
        (header.ch_type.get(LE), header.ch_size.get(LE))
    } else {
        // The older `.zdebug_` sections.
        let [b'Z', b'L', b'I', b'B', size @ ..] = read_array::<12>(&mut input)? else {
            return Err(DAMAGED);
        };
        (ELFCOMPRESS_ZLIB, u64::from_be_bytes(size))
    };
    let contents: Box<dyn Read> = match format {
        ELFCOMPRESS_ZLIB => Box::new(flate2::bufread::ZlibDecoder::new(input)),
        ELFCOMPRESS_ZSTD => zstd_frames(input, limit)?,
        _ => return Err(ImageError::Compression),
    };
    Ok((size, contents))
}

pub(super) fn read_array<const N: usize>(input: &mut impl Read) -> Result<[u8; N], ImageError> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map_err(|_| DAMAGED)?;
    Ok(bytes)
}

/// Linkers that compress in parallel write several frames in a row.
#[cfg(feature = "symbol-formats")]
fn zstd_frames<'a>(
    mut input: impl BufRead + 'a,
    limit: u64,
) -> Result<Box<dyn Read + 'a>, ImageError> {
    use ruzstd::decoding::errors::FrameDecoderError::WindowSizeTooBig;
    use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};
    use std::io::{Error, Result};

    struct Frames<R>(R, FrameDecoder);

    impl<R: BufRead> Read for Frames<R> {
        fn read(&mut self, out: &mut [u8]) -> Result<usize> {
            let Self(input, decoder) = self;
            while decoder.can_collect() == 0 {
                if !decoder.is_finished() {
                    let one_block = BlockDecodingStrategy::UptoBlocks(1);
                    decoder.decode_blocks(&mut *input, one_block).map_err(Error::other)?;
                } else if input.fill_buf()?.is_empty() {
                    return Ok(0);
                } else {
                    decoder.reset(&mut *input).map_err(Error::other)?;
                }
            }
            decoder.read(out)
        }
    }

    let mut decoder = FrameDecoder::new();
    decoder.set_max_window_size(decoder.max_window_size().min(limit / 2));
    match decoder.reset(&mut input) {
        Ok(()) => Ok(Box::new(Frames(input, decoder))),
        Err(WindowSizeTooBig { .. }) => Err(ImageError::TooLarge),
        Err(_) => Err(DAMAGED),
    }
}

#[cfg(not(feature = "symbol-formats"))]
fn zstd_frames<'a>(_: impl BufRead, _: u64) -> Result<Box<dyn Read + 'a>, ImageError> {
    Err(ImageError::Compression)
}

#[cfg(all(test, sampling))]
mod tests {
    use super::*;
    use crate::image::PagedSection;

    #[test]
    fn blocks_read_back_at_random_and_stay_within_the_limit() {
        let mut random = fastrand::Rng::with_seed(3);
        // The second half does not compress.
        let mut plain: Vec<u8> = (0..400_000).map(|at| (at / 7 % 251) as u8).collect();
        plain.extend((0..300_001).map(|_| random.u8(..)));
        let reading = Reading::new(None);
        let read = |limit| Blocks::read(&plain[..], plain.len() as u64, limit, &reading);
        assert!(matches!(read(300_000), Err(ImageError::TooLarge)));
        let (section, bytes) = read(400_000).unwrap();

        let all = CompressedSections { sections: [(".debug_info", section)].into(), bytes };
        let file = ElfFile::open(&std::env::current_exe().unwrap()).unwrap();
        let paged = PagedSection::debug(&file, &all, ".debug_info", &reading);
        for _ in 0..500 {
            let start = random.usize(..plain.len());
            let mut found = vec![0; random.usize(..40_000).min(plain.len() - start)];
            paged.copy(start as u64, &mut found).unwrap();
            assert!(found == plain[start..][..found.len()]);
            assert_eq!(paged.array::<8>(start as u64).as_ref(), plain[start..].first_chunk());
        }
        assert_eq!(paged.array::<2>(plain.len() as u64 - 1), None);
    }
}
