use std::future::pending;
use std::pin::pin;
use std::task::Poll;
use std::thread;

use ::tracing::field::Empty;
use ::tracing::subscriber::with_default;
use ::tracing::{Instrument, info_span};
use tracing_subscriber::layer::SubscriberExt;

use super::Layer;
use crate::labels::tests::{now, poll};
use crate::labels::{FutureExt, inherit, scope};

fn traced(layer: Layer, work: impl FnOnce()) {
    let layer = layer.spans(["request"]).fields(["a", "b"]);
    with_default(tracing_subscriber::registry().with(layer), work);
    assert_eq!(now(), "");
}

#[test]
fn chosen_names_and_fields_nest_with_scopes_and_reach_child_tasks() {
    traced(Layer::new(), || {
        let task = info_span!("request", a = 1, secret = "x").in_scope(|| {
            let inner = || info_span!("query", a = %"two").in_scope(now);
            assert_eq!(scope([("c", "3")], inner), "a=two c=3 span=request");
            async { now() }.instrument(info_span!("task", b = "text"))
        });
        assert_eq!(now(), "");
        assert_eq!(poll(pin!(task)), Poll::Ready("a=1 b=text span=request".into()));
    });
}

#[test]
fn a_field_that_is_recorded_later_counts_at_once() {
    traced(Layer::new(), || {
        let span = info_span!("job", a = Empty);
        span.in_scope(|| {
            span.record("a", true);
            assert_eq!(now(), "a=true");
        });
        assert_eq!((now(), span.in_scope(now)), (String::new(), "a=true".into()));
    });
}

#[test]
fn spans_that_are_left_out_of_order_leave_nothing_behind() {
    traced(Layer::new(), || {
        let (first, second) = (info_span!("x", a = 1).entered(), info_span!("y", b = 2).entered());
        drop(first);
        assert_eq!(now(), "a=1 b=2", "a child has its parent's");
        drop(second);
        assert_eq!(now(), "");

        let held_across_an_await = async {
            let _entered = info_span!("x", a = 1).entered();
            pending::<()>().await;
        };
        let mut task = pin!(held_across_an_await.with_labels([("c", "3")]));
        assert!(poll(task.as_mut()).is_pending() && poll(task).is_pending());
        assert_eq!(now(), "");
    });
}

#[cfg(feature = "opentelemetry_0_33")]
#[test]
fn samples_are_linked_to_the_outermost_span() {
    use opentelemetry::trace::TraceFlags;

    let activate = |span| {
        crate::labels::opentelemetry_0_33::tests::context(7, span, TraceFlags::SAMPLED).attach()
    };
    traced(Layer::new().link_spans(), || {
        let _outer = activate(1);
        let child = info_span!("request").in_scope(|| info_span!("query"));
        let _inner = activate(2);
        assert_eq!(child.in_scope(now), "span=request 7/1");

        // A child that was made before its parent had a link.
        let parent = info_span!("request");
        let early = info_span!(parent: &parent, "query");
        let in_child = || (activate(3), early.in_scope(now)).1;
        assert_eq!(parent.in_scope(in_child), "span=request 7/2");
        assert_eq!(in_child(), "span=request 7/2");
    });
}

#[test]
fn a_field_recorded_in_a_future_with_the_spans_own_labels_leaves_nothing_behind() {
    traced(Layer::new(), || {
        let span = info_span!("request", a = Empty);
        let record = async { _ = span.record("a", 1) };
        let task = span.in_scope(|| record.with_current_labels()).instrument(span.clone());
        assert_eq!(poll(pin!(task)), Poll::Ready(()));
        assert_eq!(now(), "");
        span.in_scope(|| {
            let record =
                |values: std::ops::Range<u32>| values.for_each(|n| _ = span.record("a", n));
            record(0..20);
            assert_eq!(poll(pin!(async { record(20..40) }.with_current_labels())), Poll::Ready(()));
        });
    });
}

#[test]
fn a_deep_recursion_of_spans_leaves_nothing_behind() {
    fn recurse(depth: u32, is_labelled: bool) {
        let span = if is_labelled { info_span!("step", a = depth) } else { info_span!("step") };
        span.in_scope(|| (depth > 0).then(|| recurse(depth - 1, is_labelled)));
    }
    traced(Layer::new(), || {
        info_span!("request").in_scope(|| {
            recurse(300, false);
            assert_eq!(now(), "span=request");
            recurse(300, true);
        });
    });
}

#[test]
fn a_spans_labels_end_with_its_guard_inside_a_later_scope_or_future() {
    traced(Layer::new(), || {
        let enter = || info_span!("x", a = 1, b = 1).entered();
        scope([("a", "outer")], || {
            let guard = enter();
            let inside = || scope([("c", "3")], || (drop(guard), now()).1);
            assert_eq!(scope([("b", "1")], inside), "a=outer b=1 c=3");
            assert_eq!(now(), "a=outer");
        });
        let guard = enter();
        let future = async { (drop(guard), now()).1 }.with_labels([("c", "3")]);
        assert_eq!(poll(pin!(future)), Poll::Ready("c=3".into()));
    });
}

#[test]
fn a_guard_that_outlives_its_scope_keeps_only_the_spans_labels() {
    traced(Layer::new(), || {
        let _guard = scope([("c", "3")], || info_span!("x", a = 1).entered());
        let _inner = scope([("d", "4")], || info_span!("y", b = 2).entered());
        assert_eq!(now(), "a=1 b=2");
    });
}

#[test]
fn a_guard_that_is_held_across_an_await_goes_with_its_future() {
    traced(Layer::new(), || {
        let task = async {
            let guard = info_span!("x", a = 1).entered();
            let mut polls = [Poll::Pending, Poll::Ready(())].into_iter();
            std::future::poll_fn(|_| polls.next().unwrap()).await;
            [now(), (drop(guard), now()).1]
        };
        let mut task = pin!(task.with_labels([("c", "3")]));
        assert!(poll(task.as_mut()).is_pending() && now().is_empty());
        assert_eq!(poll(task), Poll::Ready(["a=1 c=3".into(), "c=3".into()]));
    });
}

#[test]
fn a_span_can_be_left_on_another_thread_or_after_its_last_handle_is_gone() {
    traced(Layer::new(), || {
        let span = info_span!("x", a = 1);
        span.with_subscriber(|(id, subscriber)| subscriber.enter(id));
        let exit = || span.with_subscriber(|(id, subscriber)| subscriber.exit(id));
        assert_eq!(now(), "a=1");
        thread::scope(|threads| drop(threads.spawn(exit)));
        assert_eq!(now(), "");

        let span = info_span!("y", a = 2);
        let (id, subscriber) = span.with_subscriber(|(id, to)| (id.clone(), to.clone())).unwrap();
        subscriber.enter(&id);
        assert_eq!(now(), "a=2");
        drop(span);
        subscriber.exit(&id);
    });
}

#[test]
fn a_new_value_reaches_every_descendant_that_has_none_of_its_own() {
    traced(Layer::new(), || {
        let parent = info_span!("x", a = "first", b = Empty);
        let (child, own) = parent.in_scope(|| (info_span!("y"), info_span!("y", a = "own")));
        let grandchild = info_span!(parent: &child, "z");
        let record = |value| (parent.record("a", value), now()).1;
        assert_eq!(child.in_scope(|| scope([("c", "3")], || record("second"))), "a=second c=3");
        assert_eq!(grandchild.in_scope(|| record("third")), "a=third");
        assert_eq!(own.in_scope(|| (parent.record("b", 2), record("fourth")).1), "a=own b=2");
        assert_eq!(grandchild.in_scope(inherit(|| record("fifth"))), "");

        let on_another_thread = || thread::scope(|threads| drop(threads.spawn(|| record("sixth"))));
        assert_eq!(grandchild.in_scope(|| (on_another_thread(), now()).1), "a=sixth b=2");
    });
}
