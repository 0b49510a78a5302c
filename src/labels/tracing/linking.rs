//! Picks the OpenTelemetry span that samples are linked to: the outermost one of the current trace.

use std::sync::Arc;

use opentelemetry::Context;
use opentelemetry::trace::TraceContextExt;

use crate::label_store::{Link, Span, current};
use crate::labels::opentelemetry_0_33;

/// Gives a link to a span that is being entered, if it is the outermost of its trace. False if the
/// link that it has from its parent is not to count.
pub(super) fn relink(span: &Arc<Span>) -> bool {
    // With none, as when a filter hides the span from OpenTelemetry, its parent's link holds.
    let Some(trace) = current_trace() else { return true };
    let is_to_trace = |link: Link| link.ids().is_some_and(|(linked, _)| linked == trace.id);
    if is_to_trace(current::link_of_span(span)) {
        return true;
    }
    // A span that continues a caller's trace is not part of its parent's.
    let is_outermost = trace.is_sampled && !is_to_trace(current::get().link);
    if is_outermost {
        current::add_to_span(span, opentelemetry_0_33::link(&Context::current()).0);
    }
    is_outermost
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
