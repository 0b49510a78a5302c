//! A program with much inlining, generics and closures, for its debug info to be looked up.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::hint::black_box;

mod words {
    pub trait Score {
        fn score(&self) -> u64;
    }

    impl Score for String {
        fn score(&self) -> u64 {
            self.chars().filter(|it| it.is_alphabetic()).map(u64::from).sum()
        }
    }

    impl<A: Score> Score for (A, u32) {
        fn score(&self) -> u64 {
            self.0.score().rotate_left(self.1)
        }
    }
}

mod tally {
    use super::*;

    #[inline(never)]
    pub fn ranked<T: words::Score + Debug>(items: Vec<T>) -> Vec<String> {
        let mut by_score = BTreeMap::<u64, Vec<T>>::new();
        for item in items {
            by_score.entry(item.score()).or_default().push(item);
        }
        by_score.iter().rev().map(|entry| format!("{entry:?}")).collect()
    }
}

fn main() {
    let words: Vec<String> = std::env::args().collect();
    let mut counts = HashMap::new();
    for word in &words {
        *counts.entry(word.to_uppercase()).or_insert(0) += 1;
    }
    let mut ranks = tally::ranked(counts.into_iter().collect());
    ranks.extend(tally::ranked(words));
    ranks.sort_by_key(|rank| rank.len());
    black_box(ranks);
}
