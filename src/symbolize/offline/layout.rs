//! From the runtime addresses of a stored mapping to the addresses that its image uses.

use crate::image::{ElfAddress, ElfFile, Segment};
use crate::profile::Mapping;

/// Other profilers round their mappings to the pages of the machine, whose size goes unrecorded.
const PAGE_SIZES: [u64; 3] = [4 << 10, 16 << 10, 64 << 10];

pub(super) struct Layout {
    memory_start: u64,
    len: u64,
    start: ElfAddress,
}

impl Layout {
    /// `None` if the file has no code that the mapping can stand for.
    pub(super) fn of(file: &ElfFile, mapping: &Mapping) -> Option<Self> {
        let len = mapping.memory_limit.checked_sub(mapping.memory_start)?;
        let offsets = mapping.file_offset..mapping.file_offset.saturating_add(len);
        let overlap = |it: &&Segment| {
            let end = it.offset.0.saturating_add(it.size).min(offsets.end);
            end.saturating_sub(it.offset.0.max(offsets.start))
        };
        let has_code = file.sections.iter().any(|section| section.executable && section.has_bytes);
        let start = match code(file).max_by_key(overlap).filter(|it| overlap(it) > 0) {
            Some(it) if has_code => {
                it.address.0.wrapping_add(offsets.start).wrapping_sub(it.offset.0)
            }
            _ => start_by_size(file, mapping)?,
        };
        Some(Self { memory_start: mapping.memory_start, len, start: ElfAddress(start) })
    }

    pub(super) fn address(&self, runtime: u64) -> Option<ElfAddress> {
        let offset = runtime.checked_sub(self.memory_start).filter(|&offset| offset < self.len)?;
        Some(ElfAddress(self.start.0.wrapping_add(offset)))
    }
}

fn code(file: &ElfFile) -> impl Iterator<Item = &Segment> {
    file.segments.iter().filter(|segment| segment.executable)
}

/// A separate debug file keeps the addresses of segments and sections, but not their offsets. So
/// this takes the segment from whose start the mapping reaches to the end of a section.
pub(super) fn start_by_size(file: &ElfFile, mapping: &Mapping) -> Option<u64> {
    let len = mapping.memory_limit.checked_sub(mapping.memory_start)?;
    let mut guesses = PAGE_SIZES.into_iter().flat_map(|page| code(file).map(move |it| (page, it)));
    guesses.find_map(|(page, segment)| {
        let is_rounded = mapping.file_offset.is_multiple_of(page) && len.is_multiple_of(page);
        let slack = if is_rounded { page } else { 1 };
        let start = segment.address.0 - segment.address.0 % slack;
        let end = start.checked_add(len)?;
        let ends_there =
            |address: ElfAddress, size| end.wrapping_sub(address.0.wrapping_add(size)) < slack;
        file.sections
            .iter()
            .any(|section| ends_there(section.address, section.size))
            .then_some(start)
    })
}
