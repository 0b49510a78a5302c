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

use super::entities::{LocationId, Sample};
use super::model::Profile;
use super::unlink::{self, weight};
use crate::os::sort;

pub(crate) const FOLDED: &str = "[folded]";

/// Levels above a stack's root: that of the whole profile, and that of one set of labels.
const LABELS_LEVEL: usize = 1;

impl Profile {
    /// The same totals in at most `most_bytes` of [memory](Self::memory_bytes), or else in one
    /// sample. A profile that fits is copied as it is.
    pub(crate) fn fold_to(&self, most_bytes: usize) -> Self {
        self.folded_by(Self::memory_bytes, most_bytes).unwrap_or_else(|| self.clone())
    }

    /// Folds until `size` is at most `limit`, or one sample is left. `None` if there is no need.
    pub(crate) fn folded_by(&self, size: impl Fn(&Self) -> usize, limit: usize) -> Option<Self> {
        const MOST_TRIES: usize = 4;
        let (mut too_many, mut too_large) = (self.samples().len(), size(self));
        if too_large <= limit || too_many <= 1 {
            return None;
        }
        // Pools are smaller than whole stacks, so a fold may leave most of the room unused. It is
        // then kept, with the number of samples that gave it, while higher numbers are tried.
        let mut small: Option<(usize, Self)> = None;
        for tries in 1.. {
            let aim = match &small {
                Some((few, _)) => (*few as f64 * too_many as f64).sqrt() as usize,
                // Aim low: the tables of functions shrink more slowly than the samples.
                None => (too_many as f64 * 0.9 * limit as f64 / too_large as f64).max(1.0) as usize,
            };
            let folded = self.fold_to_samples(aim);
            match size(&folded) {
                size if size > limit && aim > 1 => (too_many, too_large) = (aim, size),
                size if size >= limit / 2 => return Some(folded),
                _ => small = Some((aim, folded)),
            }
            if tries >= MOST_TRIES && small.is_some() {
                break;
            }
        }
        small.map(|(_, folded)| folded)
    }

    /// The same totals in at most `limit` samples. Links to spans go first, then the rarest stacks.
    pub(crate) fn fold_to_samples(&self, limit: usize) -> Self {
        match unlink::to_samples(self, limit) {
            Some(unlinked) if unlinked.samples().len() <= limit => unlinked,
            unlinked => fold_stacks(unlinked.as_ref().unwrap_or(self), limit),
        }
    }
}

fn fold_stacks(profile: &Profile, limit: usize) -> Profile {
    let tree = Tree::new(profile);
    let fits = |threshold| {
        let mut count = 0;
        tree.fold(threshold, |_| count += 1);
        count <= limit
    };
    // Past the total weight, everything is in one pool.
    let total = profile.samples().map(|sample| weight(sample.values));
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

/// The samples in the order of a walk through the call tree, each with the deepest level that it
/// shares with the next. No node is stored, so the memory does not follow the depth.
struct Tree<'a> {
    profile: &'a Profile,
    samples: Vec<(u32, u32)>,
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
        let from_root = |sample: Sample<'a>| sample.stack.iter().rev();
        let sample = |(index, _): (u32, u32)| profile.sample(index as usize);
        let mut samples: Vec<_> = (0..profile.samples().len() as u32).map(|at| (at, 0)).collect();
        sort::by(&mut samples, |&a, &b| {
            let (a, b) = (sample(a), sample(b));
            a.label_set_id.cmp(&b.label_set_id).then_with(|| from_root(a).cmp(from_root(b)))
        });
        for next in 1..samples.len() {
            let (a, b) = (sample(samples[next - 1]), sample(samples[next]));
            if a.label_set_id == b.label_set_id {
                let shared = from_root(a).zip(from_root(b)).take_while(|(a, b)| a == b).count();
                samples[next - 1].1 = (LABELS_LEVEL + shared) as u32;
            }
        }
        Self { profile, samples }
    }

    fn fold(&self, threshold: u64, mut emit: impl FnMut(Part<'a, '_>)) {
        // The pools on the path to the current sample that hold anything, outermost first.
        let mut pools: Vec<(usize, Vec<i64>)> = Vec::new();
        let add = |pools: &mut Vec<(usize, Vec<i64>)>, level, values: &[i64]| {
            if pools.last().is_none_or(|pool| pool.0 != level) {
                pools.push((level, vec![0; values.len()]));
            }
            let sums = pools.last_mut().into_iter().flat_map(|pool| &mut pool.1);
            sums.zip(values).for_each(|(sum, value)| *sum = sum.saturating_add(*value));
        };
        let mut samples = (self.samples.iter())
            .map(|&(index, shared)| (self.profile.sample(index as usize), shared as usize));
        for (member, shared_with_next) in samples.clone() {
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
        if let (Some((level, values)), Some((member, _))) = (pools.pop(), samples.next_back()) {
            emit(Part::Pool { member, level, values: &values });
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::profile::testing::{profile_of, random_profile, stacks};

    #[test]
    fn rare_stacks_go_to_their_nearest_caller_that_is_heavy_enough() {
        let profile = profile_of(&["a b 5", "a c d 2", "a c e 1", "a f 2", "a g 1"]);
        assert_eq!(
            stacks(&profile.fold_to_samples(3)),
            ["a [folded] 3", "a b 5", "a c [folded] 3"]
        );
        assert_eq!(stacks(&profile.fold_to_samples(2)), ["a [folded] 6", "a b 5"]);
        assert_eq!(stacks(&profile.fold_to_samples(2).fold_to_samples(1)), ["a [folded] 11"]);
    }

    #[test]
    fn labels_are_the_last_to_go() {
        let profile = profile_of(&["a t=x 2", "b t=x 2", "c t=y 1", "d t=z 1"]);
        assert_eq!(stacks(&profile.fold_to_samples(2)), ["[folded] 2", "[folded] t=x 4"]);
    }

    #[test]
    fn keeps_the_limit_and_every_total() {
        for seed in 0..300 {
            let (profile, limit) = (random_profile(seed), 1 + seed as usize % 20);
            let folded = profile.fold_to_samples(limit);
            assert_eq!(folded.validate(), Ok(()));
            assert!(folded.samples().len() <= limit, "seed {seed}");
            assert_eq!([0, 1].map(|i| folded.total(i)), [0, 1].map(|i| profile.total(i)));
        }
    }

    #[test]
    fn fits_in_memory_with_its_heaviest_stack_whole() {
        let lines: Vec<_> = (1..=2000).map(|n| format!("main f{} g{n} {n}", n % 7)).collect();
        let profile = profile_of(&Vec::from_iter(lines.iter().map(String::as_str)));
        let folded = profile.fold_to(20_000);
        assert!((10_000..=20_000).contains(&folded.memory_bytes()), "{}", folded.memory_bytes());
        assert_eq!(folded.total(0), profile.total(0));
        assert!(stacks(&folded).contains(&lines[1999]));
        assert_eq!(stacks(&profile.fold_to(usize::MAX)), stacks(&profile));
    }

    #[test]
    fn stacks_of_equal_weight_use_the_room_that_there_is() {
        let line =
            |n: u32| format!("a{} b{} c{} {}1", n % 16, n / 16 % 16, n / 256, "x ".repeat(99));
        let lines = Vec::from_iter((0..4096).map(line));
        let profile = profile_of(&Vec::from_iter(lines.iter().map(String::as_str)));
        assert_eq!(profile.fold_to(60_000).samples().len(), 256);
    }
}
