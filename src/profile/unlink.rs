//! Making a profile smaller by taking away links to spans.
//!
//! Each request has its own span, so links keep apart nearly all the samples of a busy service.
//! Every one of those is light, and folding would leave nothing of their stacks or labels.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::entities::{Label, Sample};
use super::model::Profile;
use crate::os::sort;

/// What decides which detail is kept. Time and bytes outweigh counts, and both what a stack
/// allocated and what it holds count.
pub(super) fn weight(values: &[i64]) -> u64 {
    values.iter().map(|value| value.unsigned_abs()).fold(0, u64::saturating_add)
}

/// Keeps the links of as many of the heaviest spans as `limit` samples have room for. A span keeps
/// all its samples or none. `None` if the profile fits already, or has no links.
pub(super) fn to_samples(profile: &Profile, limit: usize) -> Option<Profile> {
    if profile.samples().len() <= limit {
        return None;
    }
    let span_of = |sample: &Sample<'_>| {
        profile.label(sample.labels, Label::SPAN_ID).map(|id| profile.label_text(id))
    };
    let mut spans = BTreeMap::<_, (u64, usize)>::new();
    for sample in profile.samples() {
        if let Some(span) = span_of(&sample) {
            let (sum, samples) = spans.entry(span).or_default();
            (*sum, *samples) = (sum.saturating_add(weight(sample.values)), *samples + 1);
        }
    }
    if spans.is_empty() {
        return None;
    }

    let keeping = |kept: &BTreeSet<_>| {
        profile.map_labels(|sample, target, labels| {
            if span_of(sample).is_none_or(|span| !kept.contains(&span)) {
                labels.retain(|label| !Label::LINKS.contains(&target.profile().string(label.key)));
            }
        })
    };
    let mut kept = BTreeSet::new();
    let mut room = limit.saturating_sub(keeping(&kept).samples().len());
    let mut spans = Vec::from_iter(spans);
    sort::by_key(&mut spans, |&(_, (sum, _))| Reverse(sum));
    for (span, (_, samples)) in spans {
        if samples <= room {
            room -= samples;
            kept.insert(span);
        }
    }
    Some(keeping(&kept))
}

#[cfg(test)]
mod tests {
    use crate::profile::testing::{profile_of, stacks};

    #[test]
    fn the_lightest_spans_lose_their_links_before_any_stack_is_folded() {
        let profile = profile_of(&[
            "a b r=x span_id=p trace_id=t 1",
            "a b r=x span_id=q trace_id=u 1",
            "a b r=x span_id=s trace_id=v 2",
            "a c r=x span_id=s trace_id=v 2",
            "a c r=x span_id=w trace_id=z 3",
        ]);
        let fitted = |limit| stacks(&profile.fold_to_samples(limit));
        assert_eq!(fitted(5), stacks(&profile));
        let heaviest = ["a b r=x span_id=s trace_id=v 2", "a c r=x span_id=s trace_id=v 2"];
        assert_eq!(fitted(4), ["a b r=x 2", heaviest[0], "a c r=x 3", heaviest[1]]);
        assert_eq!(fitted(2), ["a b r=x 4", "a c r=x 5"]);
        assert_eq!(fitted(1), ["a [folded] r=x 9"]);
    }
}
