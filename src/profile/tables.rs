//! Flat storage, so that a profile takes a handful of allocations whatever its size.

use std::hash::{BuildHasher, Hash};
use std::ops::Range;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

#[inline]
fn span(ends: &[usize], index: usize) -> Range<usize> {
    index.checked_sub(1).map_or(0, |previous| ends[previous])..ends[index]
}

/// A list of slices, laid end to end.
#[derive(Clone)]
pub(crate) struct Slices<T> {
    items: Vec<T>,
    ends: Vec<usize>,
}

impl<T> Default for Slices<T> {
    fn default() -> Self {
        Self { items: Vec::new(), ends: Vec::new() }
    }
}

impl<T> Slices<T> {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn get(&self, index: usize) -> &[T] {
        &self.items[span(&self.ends, index)]
    }

    #[cfg(any(sampling, test))]
    pub fn clear(&mut self) {
        self.items.clear();
        self.ends.clear();
    }

    /// The items of all the slices.
    pub fn items(&self) -> &[T] {
        &self.items
    }

    pub fn push(&mut self, items: impl IntoIterator<Item = T>) -> u32 {
        self.items.extend(items);
        self.ends.push(self.items.len());
        (self.ends.len() - 1) as u32
    }

    pub fn memory_bytes(&self) -> usize {
        size_of_val(&*self.items) + size_of_val(&*self.ends)
    }

    pub fn shrink_to_fit(&mut self) {
        self.items.shrink_to_fit();
        self.ends.shrink_to_fit();
    }
}

/// A list of strings, laid end to end.
#[derive(Clone, Default)]
pub(crate) struct Strings {
    text: String,
    ends: Vec<usize>,
}

impl Strings {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn get(&self, index: usize) -> &str {
        &self.text[span(&self.ends, index)]
    }

    pub fn push(&mut self, text: &str) {
        self.text.push_str(text);
        self.ends.push(self.text.len());
    }

    pub fn memory_bytes(&self) -> usize {
        self.text.len() + size_of_val(&*self.ends)
    }

    pub fn shrink_to_fit(&mut self) {
        self.text.shrink_to_fit();
        self.ends.shrink_to_fit();
    }
}

/// Finds the rows of one table by their contents, without keeping a second copy of them.
#[derive(Clone, Default)]
pub(crate) struct Index {
    slots: HashTable<Slot>,
    hasher: foldhash::fast::RandomState,
}

/// The hash is kept so that growing the index never reads the table.
#[derive(Clone, Copy)]
struct Slot {
    hash: u32,
    row: u32,
}

/// The table picks a bucket by the low bits and tells neighbours apart by the high ones.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Index {
    #[cfg(any(sampling, test))]
    pub fn clear(&mut self) {
        self.slots.clear();
    }

    /// The row with this `key`, which `is_match` recognises.
    pub fn find(&self, key: &impl Hash, is_match: impl Fn(usize) -> bool) -> Option<u32> {
        let hash = self.hasher.hash_one(key) as u32;
        let same = |slot: &Slot| slot.hash == hash && is_match(slot.row as usize);
        self.slots.find(widen(hash), same).map(|slot| slot.row)
    }

    /// Returns the row with this `key`, which `is_match` recognises. If there is none, records
    /// `new_row` for it and returns `None`: the caller must then append that row.
    pub fn find_or_reserve(
        &mut self,
        key: &(impl Hash + ?Sized),
        new_row: usize,
        is_match: impl Fn(usize) -> bool,
    ) -> Option<u32> {
        let hash = self.hasher.hash_one(key) as u32;
        let same = |slot: &Slot| slot.hash == hash && is_match(slot.row as usize);
        match self.slots.entry(widen(hash), same, |slot| widen(slot.hash)) {
            Entry::Occupied(entry) => Some(entry.get().row),
            Entry::Vacant(entry) => {
                entry.insert(Slot { hash, row: new_row as u32 });
                None
            }
        }
    }

    pub fn intern<T: Hash + Eq>(&mut self, table: &mut Vec<T>, value: T) -> u32 {
        self.find_or_reserve(&value, table.len(), |row| table[row] == value).unwrap_or_else(|| {
            table.push(value);
            (table.len() - 1) as u32
        })
    }

    pub fn intern_slice<T: Hash + Eq + Copy>(&mut self, table: &mut Slices<T>, items: &[T]) -> u32 {
        self.find_or_reserve(items, table.len(), |row| table.get(row) == items)
            .unwrap_or_else(|| table.push(items.iter().copied()))
    }

    pub fn intern_str(&mut self, table: &mut Strings, text: &str) -> u32 {
        self.find_or_reserve(text, table.len(), |row| table.get(row) == text).unwrap_or_else(|| {
            table.push(text);
            (table.len() - 1) as u32
        })
    }
}
