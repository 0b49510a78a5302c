use std::future::pending;
use std::pin::pin;
use std::task::Poll;

use ::tracing::field::Empty;
use ::tracing::subscriber::with_default;
use ::tracing::{Instrument, info_span};
use tracing_subscriber::layer::SubscriberExt;

use super::Layer;
use crate::labels::tests::{now, poll};
use crate::labels::{FutureExt, scope};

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
        assert!(now().contains("b=2"));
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
