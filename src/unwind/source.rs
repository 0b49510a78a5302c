//! Fetches what the compiler needs from a loaded image.
//!
//! The file comes first: reading it leaves the image's pages out of the host's resident memory.

use std::ops::Range;

use gimli::{BaseAddresses, EhFrameHdr, EhFrameOffset, LittleEndian};

use super::compile::{Placed, ReadCode, compile};
use super::table::Table;
use crate::image::{
    ElfAddress, ElfFile, FileOffset, LoadedImage, RuntimeAddress, copy_from_memory,
};
use crate::os::process::discard;

const PLT_SECTIONS: [&str; 4] = [".plt", ".plt.got", ".plt.sec", ".iplt"];

/// With `only`, the table may lack the rules of functions that hold none of those addresses.
pub(super) fn compile_image(image: &LoadedImage, only: Option<&[RuntimeAddress]>) -> Table {
    let file = image.open().ok();
    let section = |name| read_section(file.as_ref()?, name);
    let eh_frame = section(".eh_frame").or_else(|| eh_frame_in_memory(image)).unwrap_or_default();
    let plts: Vec<_> = PLT_SECTIONS.into_iter().filter_map(section).collect();
    let only = only.and_then(|addresses| entries_for(addresses, image, &section(".eh_frame_hdr")?));
    let read = |range| file.as_ref().and_then(|file| read_text(file, range)).unwrap_or_default();
    let read_code = cfg!(target_env = "musl").then_some(&read as ReadCode<'_>);
    let table = compile(span_of_code(image), &eh_frame, &plts, only.as_deref(), read_code);
    discard(eh_frame.bytes);
    table
}

/// Finds the functions in the linker's search table.
fn entries_for(
    addresses: &[RuntimeAddress],
    image: &LoadedImage,
    header: &Placed,
) -> Option<Vec<EhFrameOffset>> {
    let bases = BaseAddresses::default().set_eh_frame_hdr(header.address.0);
    let header = EhFrameHdr::new(&header.bytes, LittleEndian).parse(&bases, 8).ok()?;
    let (table, start) = (header.table()?, header.eh_frame_ptr().direct().ok()?);
    let entry_for = |&address: &RuntimeAddress| {
        let entry = table.lookup(image.bias.to_elf(address).0, &bases).ok()?.direct().ok()?;
        Some(EhFrameOffset(entry.checked_sub(start)?.try_into().ok()?))
    };
    Some(addresses.iter().filter(|&&it| image.has_code_at(it)).filter_map(entry_for).collect())
}

fn span_of_code(image: &LoadedImage) -> Range<ElfAddress> {
    let start = image.code().map(|(code, _)| image.bias.to_elf(code.start)).min();
    let end = image.code().map(|(code, _)| image.bias.to_elf(code.end)).max();
    start.unwrap_or_default()..end.unwrap_or_default()
}

pub(super) fn read_section(file: &ElfFile, name: &str) -> Option<Placed> {
    let section = file.section(name)?;
    Some(Placed { address: section.address, bytes: file.read(section.offset, section.size).ok()? })
}

/// As much of `range` as is in `.text`, up to a bound.
fn read_text(file: &ElfFile, range: Range<ElfAddress>) -> Option<(ElfAddress, Vec<u8>)> {
    const MOST_BYTES: u64 = 1 << 20;
    let text = file.section(".text")?;
    let start = range.start.max(text.address);
    let length = range.end.0.min(text.address.0.checked_add(text.size)?).checked_sub(start.0)?;
    let offset = FileOffset(text.offset.0.checked_add(start.0 - text.address.0)?);
    Some((start, file.read(offset, length.min(MOST_BYTES)).ok()?))
}

/// For an image whose file was deleted or replaced, or has no section headers.
fn eh_frame_in_memory(image: &LoadedImage) -> Option<Placed> {
    /// The header's search table is not needed, so the copy stops short of it and says it has none.
    const HEADER_BYTES: u64 = 32;
    const TABLE_ENCODING: usize = 3;
    /// Nothing records the section's size; a zero ends it, and the segment bounds it.
    const MOST_BYTES: u64 = 64 << 20;
    let header_address = image.eh_frame_hdr?;
    let mut header = copy_from_memory(image, header_address, HEADER_BYTES);
    *header.get_mut(TABLE_ENCODING)? = gimli::DW_EH_PE_omit.0;
    let bases = BaseAddresses::default().set_eh_frame_hdr(header_address.0);
    let header = EhFrameHdr::new(&header, LittleEndian).parse(&bases, 8).ok()?;
    let address = ElfAddress(header.eh_frame_ptr().direct().ok()?);
    Some(Placed { address, bytes: copy_from_memory(image, address, MOST_BYTES) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::Loader;

    #[test]
    fn memory_gives_the_same_cfi_as_the_file() {
        let images = Loader::default().poll().unwrap().images;
        assert!(images[0].eh_frame_hdr.is_some());
        for image in images.iter().filter(|image| image.eh_frame_hdr.is_some()) {
            let from_file = read_section(&image.open().unwrap(), ".eh_frame").unwrap();
            let from_memory = eh_frame_in_memory(image).unwrap();
            assert_eq!(from_memory.address, from_file.address);
            assert!(from_memory.bytes.starts_with(&from_file.bytes), "{:?}", image.path);
        }
    }
}
