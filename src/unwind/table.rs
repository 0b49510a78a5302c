//! The rule for every address of one image, in four bytes a row.

use std::ops::Range;

use foldhash::HashMap;

use super::rule::Rule;
use crate::image::ElfAddress;

/// A page has about 50 rows, so a search within one touches few cache lines.
const PAGE_BITS: u32 = 12;
/// No code model allows more code than this in one image.
const MAX_SPAN: u64 = 1 << 32;

/// A rule holds from its row's address to the next row's.
#[derive(Clone, Copy)]
struct Row {
    offset_in_page: u16,
    rule: RuleIndex,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct RuleIndex(u16);

const UNKNOWN: RuleIndex = RuleIndex(0);

pub(super) struct Table {
    start: ElfAddress,
    /// The index of each page's first row, and then the number of rows.
    pages: Box<[u32]>,
    rows: Box<[Row]>,
    rules: Box<[Rule]>,
}

impl Table {
    /// Safe in a signal handler.
    #[inline]
    pub(super) fn rule_at(&self, address: ElfAddress) -> Option<&Rule> {
        let offset = address.0.checked_sub(self.start.0)?;
        let page = (offset >> PAGE_BITS) as usize;
        let (first, end) = (*self.pages.get(page)? as usize, *self.pages.get(page + 1)? as usize);
        let in_page = offset_in_page(offset);
        let passed =
            self.rows.get(first..end)?.partition_point(|row| row.offset_in_page <= in_page);
        // With no row passed, the last one of an earlier page still holds.
        let row = self.rows.get((first + passed).checked_sub(1)?)?;
        self.rules.get(usize::from(row.rule.0))
    }
}

#[inline]
fn offset_in_page(offset: u64) -> u16 {
    (offset & ((1 << PAGE_BITS) - 1)) as u16
}

/// Takes rules in the order of their addresses.
pub(super) struct TableBuilder {
    code: Range<ElfAddress>,
    latest: ElfAddress,
    last_row_at: Option<ElfAddress>,
    pages: Vec<u32>,
    rows: Vec<Row>,
    rules: Vec<Rule>,
    indexes: HashMap<Rule, RuleIndex>,
}

impl TableBuilder {
    pub(super) fn new(code: Range<ElfAddress>, expected_rows: usize) -> Self {
        let end = code.end.min(ElfAddress(code.start.0.saturating_add(MAX_SPAN)));
        Self {
            code: code.start..end,
            latest: code.start,
            last_row_at: None,
            pages: Vec::new(),
            rows: Vec::with_capacity(expected_rows),
            rules: vec![Rule::Unknown],
            indexes: [(Rule::Unknown, UNKNOWN)].into_iter().collect(),
        }
    }

    /// Makes `rule` hold from `address` on. An address that is past the code, or lower than the
    /// one before, is ignored.
    pub(super) fn push(&mut self, address: ElfAddress, rule: &Rule) {
        if !(self.latest..=self.code.end).contains(&address) {
            return;
        }
        self.latest = address;
        if self.last_row_at.take() == Some(address) {
            self.rows.pop();
        }
        let rule = self.index_of(rule);
        if self.rows.last().map_or(UNKNOWN, |row| row.rule) != rule {
            let offset = address.0 - self.code.start.0;
            self.open_pages_to(offset);
            self.rows.push(Row { offset_in_page: offset_in_page(offset), rule });
            self.last_row_at = Some(address);
        }
    }

    fn open_pages_to(&mut self, offset: u64) {
        self.pages.resize((offset >> PAGE_BITS) as usize + 1, self.rows.len() as u32);
    }

    fn index_of(&mut self, rule: &Rule) -> RuleIndex {
        if let Some(&index) = self.indexes.get(rule) {
            return index;
        }
        let Ok(index) = u16::try_from(self.rules.len()).map(RuleIndex) else { return UNKNOWN };
        self.rules.push(*rule);
        self.indexes.insert(*rule, index);
        index
    }

    pub(super) fn finish(mut self) -> Table {
        self.open_pages_to(self.code.end.0.saturating_sub(self.code.start.0));
        self.pages.push(self.rows.len() as u32);
        let (pages, rows, rules) = (self.pages.into(), self.rows.into(), self.rules.into());
        Table { start: self.code.start, pages, rows, rules }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_address_has_the_last_rule_pushed_at_or_before_it() {
        let rules = [Rule::Unknown, Rule::Root, Rule::SignalReturn];
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (start, end) = (0x1234, 0x9000);
            let mut builder = TableBuilder::new(ElfAddress(start)..ElfAddress(end), 0);
            let (mut truth, mut address) = (vec![Rule::Unknown; end as usize], start);
            while address < end {
                let rule = random.choice(rules).unwrap();
                builder.push(ElfAddress(address), &rule);
                truth[address as usize..].fill(rule);
                address += random.choice([0, 0, 1, 1, 30, 500, 4096, 9000]).unwrap();
            }
            let table = builder.finish();
            for (address, expected) in (0..).zip(&truth) {
                assert_eq!(table.rule_at(ElfAddress(address)).unwrap_or(&Rule::Unknown), expected);
            }
        }
    }
}
