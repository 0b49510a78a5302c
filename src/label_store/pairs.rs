//! The keys and values of a set, in the one form that makes equal sets look equal.

use std::sync::Arc;

const MOST_LABELS: usize = 16;
const MOST_KEY_BYTES: usize = 64;
const MOST_VALUE_BYTES: usize = 256;

/// Each key and each value, ended by a zero byte, in the order of the keys.
///
/// Holding the pairs does not count as a use of their set, so profiles and live blocks, however
/// many, take nothing from the cap. A clone allocates nothing; the last drop frees one block.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Pairs(Arc<str>);

impl Pairs {
    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut parts = self.0.split_terminator('\0');
        std::iter::from_fn(move || parts.next().zip(parts.next()))
    }

    /// Without the keys that an empty value hides.
    pub(super) fn visible(&self) -> impl Iterator<Item = (&str, &str)> {
        self.iter().filter(|(_, value)| !value.is_empty())
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.len()
    }

    /// The text's address and length, which own it from now on.
    #[inline(always)]
    pub(super) fn into_words(self) -> [u64; 2] {
        let length = self.0.len();
        [Arc::into_raw(self.0).expose_provenance() as u64, length as u64]
    }

    /// # Safety
    /// The words must come from [`into_words`](Self::into_words), and be used only once.
    pub(super) unsafe fn from_words([address, length]: [u64; 2]) -> Self {
        let start = std::ptr::with_exposed_provenance::<u8>(address as usize);
        let text = std::ptr::slice_from_raw_parts(start, length as usize) as *const str;
        // SAFETY: this is the pointer that `Arc::into_raw` gave.
        Self(unsafe { Arc::from_raw(text) })
    }
}

/// Pairs that are being put together, without allocating.
#[derive(Default)]
pub(super) struct Draft<'a> {
    pairs: [(&'a str, &'a str); MOST_LABELS],
    len: usize,
}

impl<'a> Draft<'a> {
    /// A later value replaces an earlier one. An empty value is kept, to hide an outer set's.
    pub(super) fn extend(&mut self, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) {
        for (key, value) in pairs {
            let pair = (cut(key, MOST_KEY_BYTES), cut(value, MOST_VALUE_BYTES));
            match self.as_slice().binary_search_by_key(&pair.0, |(key, _)| key) {
                Ok(place) => self.pairs[place] = pair,
                Err(place) if self.len < MOST_LABELS && !pair.0.is_empty() => {
                    self.pairs.copy_within(place..self.len, place + 1);
                    self.pairs[place] = pair;
                    self.len += 1;
                }
                Err(_) => {}
            }
        }
    }

    pub(super) fn as_slice(&self) -> &[(&'a str, &'a str)] {
        &self.pairs[..self.len]
    }

    pub(super) fn finish(&self) -> Pairs {
        let parts = self.as_slice().iter().flat_map(|&(key, value)| [key, "\0", value, "\0"]);
        let mut text = String::with_capacity(parts.clone().map(str::len).sum());
        text.extend(parts);
        Pairs(text.into())
    }
}

/// Up to the first zero byte, and at most `most` bytes of whole characters.
fn cut(text: &str, most: usize) -> &str {
    let most = text.bytes().take(most).take_while(|&byte| byte != 0).count();
    (0..=most).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}
