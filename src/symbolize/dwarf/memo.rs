//! What lookups in one unit have learnt: names, paths, and where large entries end.
//!
//! A new address is mostly in a function that had others before, and each name takes three reads of
//! the file. The text belongs to the answers, and is read again if they have let go of it.

use std::sync::{Arc, Weak};

use foldhash::HashMap;

use super::functions::{Origin, Shortcuts};

#[derive(Clone, Default)]
pub(super) struct Named {
    pub name: Option<Arc<str>>,
    /// It comes from a mangled name, so it includes the path of modules and types.
    pub is_qualified: bool,
    pub start_line: u32,
}

#[derive(Default)]
pub(super) struct Memo {
    pub shortcuts: Shortcuts,
    names: HashMap<Origin, (Weak<str>, bool, u32)>,
    paths: HashMap<u32, Weak<str>>,
    /// A weak reference keeps its text's memory.
    text_bytes: usize,
}

impl Memo {
    pub(super) fn name(&mut self, origin: Origin, read: impl FnOnce() -> Named) -> Named {
        if let Some(&(ref name, is_qualified, start_line)) = self.names.get(&origin)
            && let name @ Some(_) = name.upgrade()
        {
            return Named { name, is_qualified, start_line };
        }
        let named = read();
        if let Some(name) = &named.name {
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
