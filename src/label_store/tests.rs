use std::thread;

use super::{SampleLabels, registry, stamp};
use crate::labels::{Labels, scope};
use crate::os::task::ThreadId;

#[test]
fn sets_out_of_use_are_reclaimed_and_a_stamp_keeps_its_pairs() {
    let stamp = scope([("request", "sampled")], || stamp(ThreadId::current()));
    for request in 0..50_000 {
        let request = request.to_string();
        assert_eq!(Labels::new([("request", &request)]).get("request"), Some(&*request));
    }
    assert!(registry::len() < 4000);
    // SAFETY: the stamp is used once.
    assert!(unsafe { SampleLabels::of_stamp(stamp) }.iter().eq([("request", "sampled")]));
}

#[test]
fn a_thread_shows_its_labels_to_others_until_it_ends() {
    let look = || {
        let own = ThreadId::current();
        (own, thread::spawn(move || SampleLabels::of_thread(own)).join().unwrap())
    };
    let labels = Labels::span(u128::MAX - 1, 8).with([("a", "1")]);
    let (thread, seen) = thread::spawn(move || scope(labels, look)).join().unwrap();
    assert!(seen.iter().eq([("a", "1")]) && seen.span_ids() == Some((u128::MAX - 1, 8)));
    assert_eq!(seen.without_link().span_ids(), None);
    assert_eq!(SampleLabels::of_thread(thread), SampleLabels::default());
}

#[test]
fn values_that_are_not_kept_become_one() {
    let folded = |request| {
        let sampled = || SampleLabels::of_thread(ThreadId::current());
        scope([("a", "1"), ("request", request)], sampled).with_values_replaced(|key, _| key == "a")
    };
    assert!(folded("7").iter().eq([("a", "1"), ("request", "[other]")]));
    assert_eq!(folded("7"), folded("8"));
}
