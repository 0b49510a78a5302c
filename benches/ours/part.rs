//! One part of the library that `large_dwarf` generates. Optimized together with the standard
//! library, it makes one object with a few megabytes of real debug info.

use std::collections::{BTreeMap, HashMap};
use std::hint::black_box;

#[unsafe(no_mangle)]
pub extern "C" fn work(seed: u64) {
    let numbers = (0..300).map(|n| (seed + n).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 44);
    let mut words: Vec<String> =
        numbers.map(|n| format!("{:x}/{:.2}", n, n as f64 / 7.0)).collect();
    words.sort_by_key(|word| word.len());
    let mut counts = HashMap::<String, u32>::new();
    for piece in words.iter().flat_map(|word| word.split('/')) {
        *counts.entry(piece.to_uppercase()).or_default() += piece.parse::<f64>().is_ok() as u32;
    }
    black_box(counts.into_iter().collect::<BTreeMap<_, _>>());
}
