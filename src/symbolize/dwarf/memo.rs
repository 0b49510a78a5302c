//! Remembers what lookups in one unit have read: names, paths, and where large entries end.
//!
//! A new address is mostly in a function that had others before, and each name takes three reads of
//! the file. The address cache owns the text, which is read again once the cache has dropped it.

use std::sync::{Arc, Weak};

use foldhash::HashMap;

use super::functions::{EntryRef, Name, Shortcuts};

#[derive(Default)]
pub(super) struct Memo {
    pub shortcuts: Shortcuts,
    names: HashMap<EntryRef, (Weak<str>, bool, u32)>,
    paths: HashMap<u32, Weak<str>>,
    /// A weak reference keeps its text's memory.
    text_bytes: usize,
}

impl Memo {
    pub(super) fn name(&mut self, origin: EntryRef, read: impl FnOnce() -> Name) -> Name {
        if let Some(&(ref name, is_qualified, start_line)) = self.names.get(&origin)
            && let text @ Some(_) = name.upgrade()
        {
            return Name { text, is_qualified, start_line };
        }
        let named = read();
        if let Some(name) = &named.text {
            let entry = (Arc::downgrade(name), named.is_qualified, named.start_line);
            self.text_bytes += self.names.insert(origin, entry).map_or(name.len(), |_| 0);
        }
        named
    }

    pub(super) fn path(&mut self, file: u32, read: impl FnOnce() -> Arc<str>) -> Arc<str> {
        self.paths.get(&file).and_then(Weak::upgrade).unwrap_or_else(|| {
            let path = read();
            self.text_bytes +=
                self.paths.insert(file, Arc::downgrade(&path)).map_or(path.len(), |_| 0);
            path
        })
    }

    pub(super) fn bytes(&self) -> u64 {
        fn table<K, V>(map: &HashMap<K, V>) -> usize {
            map.capacity() * size_of::<(K, V)>()
        }
        (table(&self.shortcuts) + table(&self.names) + table(&self.paths) + self.text_bytes) as u64
    }
}
