//! The rules for all the code in the process, as one immutable value.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::cache::RuleCache;
use super::rule::{FrameRule, Rule};
use super::table::Table;
use super::{cpu, source};
use crate::image::{ImageId, ImageKind, LoadBias, LoadedImage, RuntimeAddress};
use crate::os::prefetch::Hint;
use crate::os::process::{auxiliary, main_function};
use crate::os::sort;

/// How callers are found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    Cfi,
    FramePointers,
}

/// One executable segment.
#[derive(Clone)]
pub(super) struct SegmentRules {
    pub range: Range<RuntimeAddress>,
    pub image: ImageId,
    pub bias: LoadBias,
    /// Without one, the code is taken to keep frame pointers.
    pub table: Option<Arc<Table>>,
}

pub(crate) struct Tables {
    /// By address.
    code: Box<[SegmentRules]>,
    pub(super) cache: Box<RuleCache>,
    pub(super) method: Method,
    /// Where signal handlers return to. It has no CFI in musl, nor in the vDSO of aarch64.
    signal_return: Option<RuntimeAddress>,
    /// The program's entry point, which has no CFI in musl; and `main`, which has none with `panic=abort`.
    entries: [u64; 2],
}

impl Tables {
    /// Knows no code, so every stack is just its leaf.
    pub(crate) fn empty(method: Method) -> Self {
        Self::of_code(Vec::new(), method, None)
    }

    pub(super) fn of_code(
        mut code: Vec<SegmentRules>,
        method: Method,
        signal_return: Option<RuntimeAddress>,
    ) -> Self {
        sort::by_key(&mut code, |code| code.range.start);
        let entries = [auxiliary(libc::AT_ENTRY), main_function()];
        Self { code: code.into(), cache: RuleCache::new(), method, signal_return, entries }
    }

    /// Tables for `images`, sharing what `self` has compiled already. `restorer` is the C library's
    /// signal return, if it has one. It is long work.
    pub(crate) fn updated(
        &self,
        images: &[Arc<LoadedImage>],
        restorer: Option<RuntimeAddress>,
    ) -> Self {
        self.with(images, restorer, None)
    }

    /// The same, but only for stacks that hold no addresses besides these `words`. It is quick.
    pub(crate) fn for_stacks(
        &self,
        images: &[Arc<LoadedImage>],
        restorer: Option<RuntimeAddress>,
        words: impl Iterator<Item = u64>,
    ) -> Self {
        // A word may be a return address, or that of an interrupted instruction.
        let words: foldhash::HashSet<_> = words.filter(|&word| word > 0xffff).collect();
        let both =
            |word| [0, 1].map(|back| RuntimeAddress(cpu::strip_signature(word).wrapping_sub(back)));
        self.with(images, restorer, Some(&Vec::from_iter(words.into_iter().flat_map(both))))
    }

    fn with(
        &self,
        images: &[Arc<LoadedImage>],
        restorer: Option<RuntimeAddress>,
        only: Option<&[RuntimeAddress]>,
    ) -> Self {
        let compiled: HashMap<_, _> =
            self.code.iter().map(|code| (code.image, &code.table)).collect();
        let mut code = Vec::new();
        for image in images {
            let table = compiled.get(&image.id).map(|&table| table.clone()).unwrap_or_else(|| {
                self.needs_table(image).then(|| Arc::new(source::compile_image(image, only)))
            });
            let (id, bias) = (image.id, image.bias);
            code.extend(image.code().map(|(range, _)| SegmentRules {
                range,
                image: id,
                bias,
                table: table.clone(),
            }));
        }
        let signal_return =
            restorer.or_else(|| images.iter().find_map(|i| kernels_signal_return(i)));
        Self::of_code(code, self.method, signal_return)
    }

    /// The same tables without the images that are not among `images`. `None` if all are.
    pub(crate) fn limited_to(&self, images: &[Arc<LoadedImage>]) -> Option<Self> {
        let is_loaded = |code: &&SegmentRules| images.iter().any(|image| image.id == code.image);
        let kept: Vec<_> = self.code.iter().filter(is_loaded).cloned().collect();
        (kept.len() < self.code.len()).then(|| Self::of_code(kept, self.method, self.signal_return))
    }

    /// Safe in a signal handler.
    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.code.is_empty()
    }

    /// Where the C library breaks the chain of frame pointers, its CFI is used even with that
    /// method: no thread's root could be reached otherwise, and no flag of the user's rebuilds it.
    fn needs_table(&self, image: &LoadedImage) -> bool {
        let name = image.path.file_name().unwrap_or_default().to_string_lossy();
        let is_libc = ["libc.so", "libc-", "libpthread"].iter().any(|libc| name.starts_with(libc));
        self.method == Method::Cfi || is_libc && !cpu::FRAME_CHAIN_REACHES_ROOT
    }

    /// The rule cache, and the other places that a walk reads first.
    pub(crate) fn hints(&self) -> (Hint, [Hint; 2]) {
        (Hint::of(&*self.cache), [Hint::of(&self.cache), Hint::of(&*self.code)])
    }

    /// Where the segment that holds `address` begins.
    pub(super) fn start_of_code(&self, address: RuntimeAddress) -> Option<RuntimeAddress> {
        self.code.iter().find(|code| code.range.contains(&address)).map(|code| code.range.start)
    }

    /// `None` if no image has code at `address`. Safe in a signal handler.
    #[inline]
    pub(super) fn rule_at(&self, address: RuntimeAddress) -> Option<&Rule> {
        /// Both are a dozen instructions or so.
        const ENTRY_BYTES: [u64; 2] = [48, 64];
        static FRAME_POINTER: Rule = Rule::Frame(FrameRule::FRAME_POINTER);
        // A caller is looked up one byte early.
        if let Some(start) = self.signal_return
            && address.0.wrapping_add(1).wrapping_sub(start.0) <= cpu::SIGNAL_RETURN.len() as u64
        {
            return Some(&Rule::SignalReturn);
        }
        let code =
            self.code.get(self.code.partition_point(|code| code.range.end.0 <= address.0))?;
        if address.0 < code.range.start.0 {
            return None;
        }
        let rule = code.table.as_ref().and_then(|table| table.rule_at(code.bias.to_elf(address)));
        let is_in = |at: usize| address.0.wrapping_sub(self.entries[at]) < ENTRY_BYTES[at];
        Some(match rule {
            None | Some(Rule::Unknown) if is_in(0) => &Rule::Root,
            None if code.table.is_none() => &FRAME_POINTER,
            None | Some(Rule::Unknown) if is_in(1) => &Rule::Root,
            None => &Rule::Unknown,
            Some(rule) => rule,
        })
    }
}

fn kernels_signal_return(image: &LoadedImage) -> Option<RuntimeAddress> {
    let ImageKind::Vdso(bytes) = &image.kind else { return None };
    let offset =
        bytes.windows(cpu::SIGNAL_RETURN.len()).position(|code| code == cpu::SIGNAL_RETURN)?;
    Some(RuntimeAddress(image.code().next()?.0.start.0 + offset as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_signal_return_in_the_kernels_library() {
        let bytes = [&[0; 64], cpu::SIGNAL_RETURN, &[0; 8]].concat();
        let vdso = LoadedImage::for_test(0, 0x5000..0x6000);
        let vdso = LoadedImage { kind: ImageKind::Vdso(bytes.into()), ..(*vdso).clone() };
        let tables = Tables::empty(Method::Cfi).updated(&[Arc::new(vdso)], None);
        let is_return =
            |address| tables.rule_at(RuntimeAddress(address)) == Some(&Rule::SignalReturn);
        assert_eq!(
            [0x503e, 0x503f, 0x5040, 0x5044, 0x504a].map(is_return),
            [false, true, true, true, false]
        );
    }
}
