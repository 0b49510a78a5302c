//! Picks the OpenTelemetry span that samples are linked to: the outermost one of the current trace.

use opentelemetry::Context;
use opentelemetry::trace::TraceContextExt;

use crate::label_store::{Link, current};
use crate::labels::{Labels, opentelemetry_0_33};

/// Gives the right link to the `labels` of a span that is being entered. True if the span is the
/// outermost of its trace, and so must keep the link for itself and its children.
pub(super) fn relink(labels: &mut Labels) -> bool {
    // With none, as when a filter hides the span from OpenTelemetry, its parent's link holds.
    let Some(trace) = current_trace() else { return false };
    let is_to_trace = |link: Link| link.ids().is_some_and(|(linked, _)| linked == trace.id);
    if is_to_trace(labels.0.link) {
        return false;
    }
    // A span that continues a caller's trace is not part of its parent's.
    labels.0.link = Link::default();
    if !trace.is_sampled || is_to_trace(current::peek().1) {
        return false;
    }
    labels.0.link = opentelemetry_0_33::link(&Context::current()).0.link;
    true
}

struct Trace {
    id: u128,
    is_sampled: bool,
}

/// That of the current span, if the span is this process's.
fn current_trace() -> Option<Trace> {
    Context::map_current(|context| {
        let span = context.span();
        let ids = span.span_context();
        let id = u128::from_be_bytes(ids.trace_id().to_bytes());
        (ids.is_valid() && !ids.is_remote()).then(|| Trace { id, is_sampled: ids.is_sampled() })
    })
}
