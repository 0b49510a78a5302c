//! Compact maps from ranges of code to what is known about them.

use std::cmp::Reverse;
use std::ops::Range;

use crate::image::{ElfAddress, ElfFile, ImageError, Result};
use crate::os::sort;

/// How far an address is from the start of its image's code. Half the size of an address, which
/// halves every index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CodeOffset(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Span {
    pub start: CodeOffset,
    pub end: CodeOffset,
}

impl Span {
    /// Which of the sorted `addresses` lie inside.
    pub(super) fn among(self, addresses: &[CodeOffset]) -> Range<usize> {
        let before = |bound| addresses.partition_point(|&address| address < bound);
        before(self.start)..before(self.end)
    }
}

/// The addresses from an image's first instruction to its last.
#[derive(Clone, Copy, Debug)]
pub(super) struct CodeRange {
    start: u64,
    len: u32,
}

impl CodeRange {
    /// Goes by sections, since an executable segment may start at 0, and 0 is where linkers put
    /// the debug info of the functions that they discard.
    pub(super) fn of(file: &ElfFile) -> Self {
        let sections = || file.sections.iter().filter(|section| section.executable);
        let start = sections().map(|it| it.address.0).min().unwrap_or(0);
        let end = sections().map(|it| it.address.0.saturating_add(it.size)).max().unwrap_or(0);
        let len = u32::try_from(end - start).unwrap_or(u32::MAX);
        Self { start, len }
    }

    pub(super) fn offset(self, address: ElfAddress) -> Option<CodeOffset> {
        let offset = u32::try_from(address.0.checked_sub(self.start)?).ok()?;
        (offset < self.len).then_some(CodeOffset(offset))
    }

    pub(super) fn address(self, offset: CodeOffset) -> ElfAddress {
        ElfAddress(self.start + u64::from(offset.0))
    }

    /// `None` for a range that is empty or does not start in the code.
    pub(super) fn span(self, start: u64, end: u64) -> Option<Span> {
        let first = self.offset(ElfAddress(start)).filter(|_| start < end)?;
        Some(Span { start: first, end: CodeOffset((end - self.start).min(self.len.into()) as u32) })
    }
}

/// Disjoint spans in order, each with a value.
#[derive(Clone)]
pub(super) struct SpanMap<T>(Box<[(Span, T)]>);

impl<T> SpanMap<T> {
    pub(super) fn get(&self, address: CodeOffset) -> Option<&T> {
        let after = self.0.partition_point(|(span, _)| span.start <= address);
        self.0[..after].last().filter(|(span, _)| address < span.end).map(|(_, value)| value)
    }

    pub(super) fn bytes(&self) -> u64 {
        size_of_val(&*self.0) as u64
    }
}

/// Collects spans in any order, within a bound on memory.
pub(super) struct SpanList<T> {
    entries: Vec<(Span, T)>,
    max_entries: usize,
}

impl<T: Copy + Ord> SpanList<T> {
    pub(super) fn new(max_bytes: u64) -> Self {
        let max_entries = max_bytes / size_of::<(Span, T)>() as u64;
        Self { entries: Vec::new(), max_entries: max_entries.try_into().unwrap_or(usize::MAX) }
    }

    pub(super) fn push(&mut self, span: Span, value: T) -> Result<()> {
        let len = self.entries.len();
        if len == self.max_entries {
            return Err(ImageError::TooLarge);
        } else if len == self.entries.capacity() {
            self.entries.reserve_exact(len.max(16).min(self.max_entries - len));
        }
        self.entries.push((span, value));
        Ok(())
    }

    /// Like `push`, but grows the last span if it has that value and only padding lies between.
    pub(super) fn extend(&mut self, span: Span, value: T) -> Result<()> {
        const MAX_PADDING: u32 = 64;
        match self.entries.last_mut() {
            Some((last, same))
                if *same == value && span.start.0.wrapping_sub(last.end.0) < MAX_PADDING =>
            {
                last.end = last.end.max(span.end);
                Ok(())
            }
            _ => self.push(span, value),
        }
    }

    /// Of the values that have the very same span, the least wins.
    pub(super) fn finish(self) -> SpanMap<T> {
        self.finish_by(|value| value)
    }

    /// Of the values that have the very same span, the one of least `rank` wins. Where spans
    /// overlap otherwise, the one that starts later does, and the other resumes after it.
    pub(super) fn finish_by<K: Ord>(self, mut rank: impl FnMut(T) -> K) -> SpanMap<T> {
        let mut entries = self.entries;
        sort::by_key(&mut entries, |&(span, value)| (span.start, Reverse(span.end), value));
        for twins in entries.chunk_by_mut(|a, b| a.0 == b.0).filter(|twins| twins.len() > 1) {
            twins[0] = twins.iter().copied().min_by_key(|&(_, it)| rank(it)).unwrap_or(twins[0]);
        }
        entries.dedup_by_key(|(span, _)| *span);

        // Overlaps are rare, so this works in place and only their remainders are added.
        let sorted = entries.len();
        let mut interrupted: Vec<(CodeOffset, T)> = Vec::new();
        for index in 0..sorted {
            let next =
                entries[..sorted].get(index + 1).map_or(CodeOffset(u32::MAX), |it| it.0.start);
            let (span, value) = entries[index];
            let mut done = span.end.min(next);
            entries[index].0.end = done;
            interrupted.push((span.end, value));
            while let Some(&(end, value)) = interrupted.last().filter(|_| done < next) {
                if done < end {
                    entries.push((Span { start: done, end: end.min(next) }, value));
                    done = end.min(next);
                } else {
                    interrupted.pop();
                }
            }
            interrupted.pop_if(|(end, _)| *end <= next);
        }
        entries.retain(|(span, _)| span.start < span.end);
        sort::by_key(&mut entries, |(span, _)| span.start);
        SpanMap(entries.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_span_that_starts_last_wins_and_gaps_stay_empty() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let spans: Vec<_> = (0..random.usize(0..8))
                .map(|_| (random.u32(0..24), random.u32(1..12)))
                .map(|(start, len)| Span { start: CodeOffset(start), end: CodeOffset(start + len) })
                .collect();
            let mut list = SpanList::new(1024);
            spans.iter().enumerate().for_each(|(index, &span)| list.push(span, index).unwrap());
            let map = list.finish();
            for address in (0..40).map(CodeOffset) {
                let expected = (0..spans.len())
                    .filter(|&index| (spans[index].start..spans[index].end).contains(&address))
                    .min_by_key(|&index| (Reverse(spans[index].start), spans[index].end));
                assert_eq!(map.get(address).copied(), expected, "{address:?} in {spans:?}");
            }
        }
    }

    #[test]
    fn discarded_functions_have_no_span() {
        let code = CodeRange { start: 0x1000, len: 0x1000 };
        for (start, end) in [(0, 0x1800), (1, 1), (u64::MAX - 1, u64::MAX), (0x1800, 0x1800)] {
            assert_eq!(code.span(start, end), None);
        }
    }
}
