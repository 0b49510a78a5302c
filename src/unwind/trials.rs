//! Runs the compiler and the walker on arbitrary bytes, for the fuzzer and for seeded tests.
//! Each function panics if a promise is broken.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use super::compile::{Placed, compile};
use super::guess::Guess;
use super::registers::{CONTEXT_WORDS, Interrupted};
use super::stack::StackMemory;
use super::tables::{Method, SegmentRules, Tables};
use super::walk::{End, walk};
use crate::image::{ElfAddress, ImageId, LoadBias, Loader, RuntimeAddress};

const STACK_START: u64 = 0x7000_0000;
const BOUND: usize = 24;

struct ArrayStack<'a>(&'a [u64]);

impl StackMemory for ArrayStack<'_> {
    fn word_at(&mut self, address: u64) -> Option<u64> {
        let offset = address.checked_sub(STACK_START).filter(|offset| offset % 8 == 0)?;
        self.0.get(usize::try_from(offset / 8).ok()?).copied()
    }

    fn leaf_instruction(&mut self, _: u64) -> Option<u32> {
        self.0.last().map(|&word| word as u32)
    }
}

/// Compiles `bytes` as CFI, as a PLT and as code, and walks a stack that is made of them too.
pub fn compile_cfi(bytes: &[u8]) {
    const CODE: Range<u64> = 0..1 << 16;
    let placed = |address| Placed { address: ElfAddress(address), bytes: bytes.to_vec() };
    let code = ElfAddress(CODE.start)..ElfAddress(CODE.end);
    let read = |gap: Range<ElfAddress>| (gap.start, bytes.to_vec());
    let table = compile(code, &placed(0x8000), &[placed(0xf000)], None, Some(&read));
    let code = SegmentRules {
        range: RuntimeAddress(CODE.start)..RuntimeAddress(CODE.end),
        image: ImageId(0),
        bias: LoadBias(0),
        table: Some(Arc::new(table)),
    };
    let tables = Tables::of_code(vec![code], Method::Cfi, Some(RuntimeAddress(0x100)));
    let mut backwards = bytes.to_vec();
    backwards.reverse();
    check_walk(&tables, &[CODE], &backwards);
}

/// Walks registers and a stack that are made of `bytes`, by this process's real rules. Returns the
/// depth that it reached.
pub fn walk_stack(bytes: &[u8]) -> usize {
    static OWN: LazyLock<([Tables; 2], Vec<Range<u64>>)> = LazyLock::new(|| {
        let images = Loader::default().poll().map(|change| change.images).unwrap_or_default();
        let code: Vec<_> = images
            .iter()
            .flat_map(|image| image.code())
            .map(|(code, _)| code.start.0..code.end.0)
            .collect();
        let restorer = Some(RuntimeAddress(code[0].start + 1));
        let tables = [Method::Cfi, Method::FramePointers]
            .map(|method| Tables::empty(method).updated(&images, restorer));
        (tables, code)
    });
    OWN.0.iter().map(|tables| check_walk(tables, &OWN.1, bytes)).max().unwrap_or(0)
}

fn check_walk(tables: &Tables, code: &[Range<u64>], bytes: &[u8]) -> usize {
    // Random words point nowhere, so most are turned into addresses of code or of the stack.
    let word = |bytes: &[u8; 4]| {
        let (kind, value) = (bytes[0], u64::from(u32::from_le_bytes(*bytes) >> 8));
        let range = &code[usize::from(kind >> 2) % code.len()];
        match kind & 3 {
            0 | 1 => range.start + value % (range.end - range.start),
            2 => STACK_START + value % 256 * 8,
            _ => (value as i16 as u64).rotate_left(u32::from(kind >> 2)),
        }
    };
    let mut words: Vec<u64> = bytes.as_chunks().0.iter().map(word).collect();
    words.resize(words.len().max(CONTEXT_WORDS), 0);
    let interrupted = Interrupted(std::array::from_fn(|index| words[index]));
    let run = || {
        let mut frames = [RuntimeAddress(0); BOUND];
        let (depth, outcome) =
            walk(tables, &interrupted, &mut ArrayStack(&words), BOUND, |index, frame| {
                frames[index] = frame
            });
        (frames[..depth].to_vec(), outcome)
    };
    let (frames, outcome) = run();
    assert_eq!((frames.clone(), outcome), run(), "the cache has changed the result");
    assert!(outcome.end != End::Truncated || frames.len() == BOUND);
    let is_code = |caller: RuntimeAddress| code.iter().any(|code| code.contains(&caller.0));
    assert!(frames[1..].iter().all(|&caller| is_code(caller) || Guess::of(caller).is_some()));
    frames.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arbitrary_stacks_are_walked_within_the_rules() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut bytes = [0; 2048];
        let mut walk = |_| {
            random.fill(&mut bytes);
            walk_stack(&bytes)
        };
        assert!((0..4000).map(&mut walk).max() >= Some(6), "no walk got far");
    }

    /// One function over most of the code, with every call-frame instruction being as likely.
    #[test]
    fn arbitrary_cfi_compiles_and_is_walked_within_the_rules() {
        // Version 1, no augmentation, alignments of 1 and -8, and the CFA at register 7 plus 8.
        const CIE: [u8; 16] = [12, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0x78, 16, 0x0c, 7, 8];
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let operand = |_| if random.u8(..4) == 0 { random.u8(..) } else { random.u8(..0x17) };
            let instructions: Vec<u8> = (0..400).map(operand).collect();
            let head = [420_u64 | 20 << 32, 0, 0xe000].map(u64::to_le_bytes);
            compile_cfi(&[&CIE[..], head.as_flattened(), &instructions].concat());
        }
    }
}
