//! Links samples to the spans of OpenTelemetry 0.33.

use opentelemetry::trace::TraceContextExt;
use opentelemetry::{Context, KeyValue};

use super::Labels;

/// Tells Grafana that a span has a profile.
const HAS_PROFILE: &str = "pyroscope.profile.id";

/// Labels that link samples to the span of `context`, as [`Labels::span`] does. The span gets the
/// attribute `pyroscope.profile.id`, so call this once a span: usually a request's outermost.
///
/// If there is no span, or its trace is not sampled, the labels are empty.
///
/// ```
/// use opentelemetry::Context;
/// use pilotlight::labels::{self, FutureExt};
///
/// # async fn checkout() {}
/// let request = checkout().with_labels(labels::opentelemetry_0_33::link(&Context::current()));
/// ```
pub fn link(context: &Context) -> Labels {
    let span = context.span();
    let ids = span.span_context();
    if !ids.is_valid() || !ids.is_sampled() {
        return Labels::default();
    }
    span.set_attribute(KeyValue::new(HAS_PROFILE, ids.span_id().to_string()));
    let trace = u128::from_be_bytes(ids.trace_id().to_bytes());
    Labels::span(trace, u64::from_be_bytes(ids.span_id().to_bytes()))
}

#[cfg(test)]
pub(super) mod tests {
    use opentelemetry::trace::{SpanContext, TraceFlags, TraceState};

    use super::*;

    pub(in crate::labels) fn context(trace: u128, span: u64, flags: TraceFlags) -> Context {
        let ids = SpanContext::new(trace.into(), span.into(), flags, false, TraceState::NONE);
        Context::new().with_remote_span_context(ids)
    }

    #[test]
    fn only_a_sampled_span_is_linked() {
        let ids = |context| link(&context).span_ids();
        assert_eq!(ids(context(1 << 100, 2, TraceFlags::SAMPLED)), Some((1 << 100, 2)));
        assert_eq!(ids(context(1, 2, TraceFlags::default())), None);
        assert_eq!(ids(Context::new()), None);
    }
}
