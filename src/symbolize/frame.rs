//! The frames that an address resolves to, and the interner that lets them share strings.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashSet;

/// What the allocator and a hash table add to each item, roughly.
pub(super) const ITEM_OVERHEAD: usize = 48;

/// The frames at one address, innermost first. None if it has no symbol.
pub(super) type Frames = Box<[Frame]>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Frame {
    pub function: Arc<Function>,
    /// 0 if unknown.
    pub line: u32,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Function {
    pub name: Arc<str>,
    /// Empty if unknown.
    pub file: Arc<str>,
    pub start_line: u32,
}

/// Keeps one copy of each function and string, which frames share.
#[derive(Default)]
pub(super) struct Interner {
    functions: HashSet<Arc<Function>>,
    strings: HashSet<Arc<str>>,
    pub bytes: usize,
}

impl Interner {
    pub(super) fn string(&mut self, text: &str) -> Arc<str> {
        if let Some(known) = self.strings.get(text) {
            return Arc::clone(known);
        }
        let new = Arc::from(text);
        self.bytes += size(&new);
        self.strings.insert(Arc::clone(&new));
        new
    }

    pub(super) fn frame(&mut self, function: Function, line: u32) -> Frame {
        if let Some(known) = self.functions.get(&function) {
            return Frame { function: Arc::clone(known), line };
        }
        let function = Arc::new(function);
        self.bytes += size(&function);
        self.functions.insert(Arc::clone(&function));
        Frame { function, line }
    }

    /// A frame of which only the name is known.
    pub(super) fn named(&mut self, name: &str) -> Frame {
        let function = Function { name: self.string(name), file: self.string(""), start_line: 0 };
        self.frame(function, 0)
    }

    /// Forgets whatever no frame uses.
    pub(super) fn collect_garbage(&mut self) {
        self.bytes = keep_used(&mut self.functions) + keep_used(&mut self.strings);
    }
}

fn size<T: ?Sized>(item: &Arc<T>) -> usize {
    size_of_val::<T>(item) + ITEM_OVERHEAD
}

/// Returns the size of what stays.
fn keep_used<T: ?Sized + Eq + Hash>(set: &mut HashSet<Arc<T>>) -> usize {
    set.retain(|item| Arc::strong_count(item) > 1);
    set.shrink_to_fit();
    set.iter().map(size).sum()
}
