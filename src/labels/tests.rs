use std::future::poll_fn;
use std::panic::catch_unwind;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::thread;

use super::*;

/// The labels in force, as `key=value` words.
pub(super) fn now() -> String {
    let labels = Labels::current();
    let span = labels.span_ids().map(|(trace, span)| format!("{trace}/{span}"));
    let pairs = labels.iter().map(|(key, value)| format!("{key}={value}"));
    pairs.chain(span).collect::<Vec<_>>().join(" ")
}

pub(super) fn poll<F: Future>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

/// Is ready at every poll, with the labels in force.
fn probe() -> impl Future<Output = String> + Unpin + Send {
    poll_fn(|_| Poll::Ready(now()))
}

#[test]
fn scopes_nest_and_the_inner_value_wins() {
    scope([("b", "1"), ("a", "1"), ("c", "1")], || {
        assert_eq!(scope([("b", "2"), ("d", "2"), ("c", "")], now), "a=1 b=2 d=2");
        assert_eq!(scope(Labels::default(), now), "a=1 b=1 c=1");
    });
    assert_eq!(now(), "");
}

#[test]
fn a_panic_takes_its_labels_along() {
    scope([("a", "1")], || {
        assert!(catch_unwind(|| scope([("b", "2")], || panic!("in a scope"))).is_err());
        let future = || async { panic!("in a poll") }.with_labels([("c", "3")]);
        assert!(catch_unwind(|| poll(pin!(future()))).is_err());
        assert_eq!(now(), "a=1");
    });
}

#[test]
fn a_future_has_its_labels_only_while_polled_and_on_any_thread() {
    let mut future =
        probe().with_labels([("a", "inner")]).with_labels([("a", "outer"), ("b", "1")]);
    let mut ask = || (poll(Pin::new(&mut future)), now());
    let expected = (Poll::Ready("a=inner b=1".into()), String::new());
    assert_eq!(ask(), expected);
    assert_eq!(thread::scope(|threads| threads.spawn(&mut ask).join().unwrap()), expected);
    assert_eq!(scope([("c", "2")], &mut ask).0, Poll::Ready("a=inner b=1 c=2".into()));
    assert_eq!(ask(), expected);
}

#[test]
fn a_future_that_is_cancelled_is_dropped_with_its_labels() {
    struct Cleanup<'a>(&'a mut String);
    impl Drop for Cleanup<'_> {
        fn drop(&mut self) {
            *self.0 = now();
        }
    }
    let mut seen = String::new();
    let cancelled = async {
        let _cleanup = Cleanup(&mut seen);
        std::future::pending::<()>().await;
    };
    assert!(poll(pin!(cancelled.with_labels([("a", "1")]).with_labels([("b", "2")]))).is_pending());
    assert_eq!((seen, now()), ("a=1 b=2".into(), String::new()));
}

#[test]
fn labels_and_spans_can_be_handed_on() {
    let labels = Labels::span(7, 8).with([("a", "1")]);
    let (future, work) = scope(labels, || (probe().with_current_labels(), inherit(now)));
    assert_eq!(poll(pin!(future)), Poll::Ready("a=1 7/8".into()));
    assert_eq!(thread::spawn(work).join().unwrap(), "a=1 7/8");
}

#[test]
fn a_span_nests_like_a_label_and_makes_no_set() {
    let mut future = probe().with_labels([("a", "1")]);
    for span in 1..3 {
        let polled = scope(Labels::span(7, span), || poll(Pin::new(&mut future)));
        assert_eq!(polled, Poll::Ready(format!("a=1 7/{span}")));
    }
    assert_eq!(scope(Labels::span(1, 1), || scope(Labels::span(2, 2), now)), "2/2");
    assert_eq!(scope(Labels::span(1, 1), || scope(Labels::span(2, 0), now)), "1/1");
    let set = Labels::new([("a", "1")]);
    assert_eq!(set.with(Labels::span(1, 2)).0.set_id(), set.0.set_id());
}

#[test]
fn what_is_beyond_the_limits_is_left_out() {
    let labels = Labels::new([("k".repeat(99), "€".repeat(99)), (String::new(), "v".into())]);
    assert_eq!(labels.iter().map(|(k, v)| (k.len(), v.len())).collect::<Vec<_>>(), [(64, 255)]);
    assert_eq!(scope([("a\0b", "c\0d"), ("e", "f"), ("e", "g")], now), "a=c e=g");
    let many = Labels::new((0..99).map(|n| (n.to_string(), "v")));
    assert_eq!(many.iter().count(), 16);
    assert_eq!(many.with([("0", "w"), ("new", "w")]).get("0"), Some("w"));
}

#[test]
fn inherited_labels_replace_those_of_the_job_that_stole_the_work() {
    let stolen = scope([("job", "cleanup")], || super::inherit(now));
    assert_eq!(scope([("tenant", "acme")], stolen), "job=cleanup");
}
