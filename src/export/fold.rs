//! Making a profile smaller without changing its total.
//!
//! Samples lighter than a threshold are pooled with their caller's other light ones, and a pool
//! that is still light moves up to the next caller. A pool ends in the frame `[folded]`, so that it
//! is not mistaken for the caller's own time. With a threshold of 3:
//!
//! ```text
//! a b 5          a b 5
//! a c d 2   =>   a c [folded] 3
//! a c e 1        a [folded] 3
//! a f 2
//! a g 1
//! ```
//!
//! Above the roots a pool keeps only its labels, and after that not even those.

use super::unlink;
use crate::profile::{LocationId, Profile, Sample};

const FOLDED: &str = "[folded]";

/// Levels above a stack's root: that of the whole profile, and that of one set of labels.
const LABELS_LEVEL: usize = 1;

/// Folds the rarest stacks into their callers, until at most `limit` samples are left. Links to
/// spans go first.
pub(super) fn to_samples(profile: &Profile, limit: usize) -> Profile {
    let unlinked = unlink::to_samples(profile, limit);
    let profile = unlinked.as_ref().unwrap_or(profile);
    let tree = Tree::new(profile);
    let fits = |threshold| {
        let mut count = 0;
        tree.fold(threshold, |_| count += 1);
        count <= limit
    };
    // Past the total weight, everything is in one pool.
    let total = tree.samples.iter().map(|(sample, _)| weight(sample.values));
    let (mut too_low, mut enough) = (0, total.fold(1_u64, u64::saturating_add));
    while enough - too_low > 1 + enough / 64 {
        let middle = too_low + (enough - too_low) / 2;
        if fits(middle) { enough = middle } else { too_low = middle }
    }
    profile.rebuild(|importer| {
        let folded = importer.target.frame(FOLDED);
        tree.fold(enough, |part| match part {
            Part::Whole(sample) => importer.sample(sample),
            Part::Pool { member, level, values } => {
                let callers = &member.stack[member.stack.len() - level.saturating_sub(1)..];
                let mut stack: Vec<LocationId> = vec![folded];
                stack.extend(callers.iter().map(|&id| importer.location(id)));
                // A profile may be folded a second time.
                if stack.get(1) == Some(&folded) {
                    stack.remove(0);
                }
                let labels = if level < LABELS_LEVEL { &[] } else { member.labels };
                let labels: Vec<_> = labels.iter().map(|&label| importer.label(label)).collect();
                importer.target.sample(&stack, &labels, values);
            }
        });
    })
}

/// Time and bytes outweigh counts. Both what a stack allocated and what it holds keep it whole.
pub(super) fn weight(values: &[i64]) -> u64 {
    values.iter().map(|value| value.unsigned_abs()).fold(0, u64::saturating_add)
}

/// The samples in the order of a walk through the call tree, each with the deepest level that it
/// shares with the next. No node is stored, so the memory does not follow the depth.
struct Tree<'a> {
    samples: Vec<(Sample<'a>, usize)>,
    width: usize,
}

enum Part<'a, 'b> {
    Whole(Sample<'a>),
    /// The light samples that share the first `level` levels with `member`.
    Pool {
        member: Sample<'a>,
        level: usize,
        values: &'b [i64],
    },
}

impl<'a> Tree<'a> {
    fn new(profile: &'a Profile) -> Self {
        let from_root = |sample: &Sample<'a>| sample.stack.iter().rev();
        let mut samples: Vec<_> = profile.samples().map(|sample| (sample, 0)).collect();
        samples.sort_unstable_by(|(a, _), (b, _)| {
            a.label_set_id.cmp(&b.label_set_id).then_with(|| from_root(a).cmp(from_root(b)))
        });
        for next in 1..samples.len() {
            let (a, b) = (samples[next - 1].0, samples[next].0);
            if a.label_set_id == b.label_set_id {
                let shared = from_root(&a).zip(from_root(&b)).take_while(|(a, b)| a == b).count();
                samples[next - 1].1 = LABELS_LEVEL + shared;
            }
        }
        Self { samples, width: profile.sample_types().len() }
    }

    fn fold(&self, threshold: u64, mut emit: impl FnMut(Part<'a, '_>)) {
        // The pools on the path to the current sample that hold anything, outermost first.
        let mut pools: Vec<(usize, Vec<i64>)> = Vec::new();
        let add = |pools: &mut Vec<(usize, Vec<i64>)>, level, values: &[i64]| {
            if pools.last().is_none_or(|pool| pool.0 != level) {
                pools.push((level, vec![0; self.width]));
            }
            let sums = pools.last_mut().into_iter().flat_map(|pool| &mut pool.1);
            sums.zip(values).for_each(|(sum, value)| *sum = sum.saturating_add(*value));
        };
        for &(member, shared_with_next) in &self.samples {
            if weight(member.values) >= threshold {
                emit(Part::Whole(member));
            } else {
                add(&mut pools, LABELS_LEVEL + member.stack.len(), member.values);
            }
            while let Some((level, values)) = pools.pop_if(|pool| pool.0 > shared_with_next) {
                if weight(&values) >= threshold {
                    emit(Part::Pool { member, level, values: &values });
                } else {
                    let next_pool = pools.last().map_or(0, |pool| pool.0);
                    add(&mut pools, next_pool.max(shared_with_next), &values);
                }
            }
        }
        if let (Some((level, values)), Some(&(member, _))) = (pools.pop(), self.samples.last()) {
            emit(Part::Pool { member, level, values: &values });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::testing::{profile_of, random_profile, stacks};

    #[test]
    fn rare_stacks_go_to_their_nearest_caller_that_is_heavy_enough() {
        let profile = profile_of(&["a b 5", "a c d 2", "a c e 1", "a f 2", "a g 1"]);
        assert_eq!(stacks(&to_samples(&profile, 3)), ["a [folded] 3", "a b 5", "a c [folded] 3"]);
        assert_eq!(stacks(&to_samples(&profile, 2)), ["a [folded] 6", "a b 5"]);
        assert_eq!(stacks(&to_samples(&to_samples(&profile, 2), 1)), ["a [folded] 11"]);
    }

    #[test]
    fn labels_are_the_last_to_go() {
        let profile = profile_of(&["a t=x 2", "b t=x 2", "c t=y 1", "d t=z 1"]);
        assert_eq!(stacks(&to_samples(&profile, 2)), ["[folded] 2", "[folded] t=x 4"]);
    }

    #[test]
    fn keeps_the_limit_and_every_total() {
        for seed in 0..300 {
            let (profile, limit) = (random_profile(seed), 1 + seed as usize % 20);
            let folded = to_samples(&profile, limit);
            assert_eq!(folded.validate(), Ok(()));
            assert!(folded.samples().len() <= limit, "seed {seed}");
            assert_eq!([0, 1].map(|i| folded.total(i)), [0, 1].map(|i| profile.total(i)));
        }
    }
}
