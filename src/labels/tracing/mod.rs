//! Turns chosen spans and fields of `tracing` into labels.

#[cfg(feature = "opentelemetry_0_33")]
mod linking;

use std::fmt::Debug;
use std::sync::Arc;

use tracing_core::Subscriber;
use tracing_core::field::{Field, Visit};
use tracing_core::span::{Attributes, Id, Record};
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::{LookupSpan, SpanRef};

use super::Labels;
use crate::label_store::{self, Span, current};

/// Puts labels in force while a span is entered. A span also has the labels of its parent, so a
/// task that is spawned with `instrument` or `in_current_span` keeps them.
///
/// ```
/// use pilotlight::labels::{self, Labels};
/// use tracing_subscriber::prelude::*;
///
/// let layer = labels::tracing::Layer::new().spans(["checkout"]).fields(["tenant"]);
/// let _default = tracing::subscriber::set_default(tracing_subscriber::registry().with(layer));
///
/// tracing::info_span!("checkout", tenant = "acme", card = "not a label").in_scope(|| {
///     assert!(Labels::current().iter().eq([("span", "checkout"), ("tenant", "acme")]));
/// });
/// ```
#[derive(Clone, Debug, Default)]
pub struct Layer {
    spans: Vec<String>,
    fields: Vec<String>,
    links_spans: bool,
}

/// What a span that has labels, or may get some, keeps among its extensions.
struct SpanLabels(Arc<Span>);

impl Layer {
    /// A layer that makes no labels yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Spans of these names give the label `span`, with the name as its value.
    #[must_use]
    pub fn spans(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.spans.extend(names.into_iter().map(Into::into));
        self
    }

    /// Fields of these names, on any span, give labels of the same names.
    #[must_use]
    pub fn fields(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.fields.extend(names.into_iter().map(Into::into));
        self
    }

    /// Links samples to the outermost OpenTelemetry span that their trace has in this process, with
    /// [`link`](super::opentelemetry_0_33::link). Add this layer after that of `tracing-opentelemetry`,
    /// which makes the span current.
    #[cfg(feature = "opentelemetry_0_33")]
    #[must_use]
    pub fn link_spans(mut self) -> Self {
        self.links_spans = true;
        self
    }

    fn chosen(&self, record: impl FnOnce(&mut Chosen<'_>)) -> Option<Labels> {
        let mut chosen = Chosen { fields: &self.fields, pairs: Vec::new() };
        record(&mut chosen);
        (!chosen.pairs.is_empty()).then(|| Labels::new(chosen.pairs))
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> tracing_subscriber::Layer<S> for Layer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let Some(span) = context.span(id) else { return };
        let (name, mut fields) = (span.name(), span.fields().iter());
        let own = self.chosen(|chosen| {
            if self.spans.iter().any(|wanted| wanted == name) {
                chosen.pairs.push(("span", name.into()));
            }
            attributes.record(chosen);
        });
        // Another of these layers may have been first.
        if let Some(labels) = labels_of(&span) {
            return current::add_to_span(&labels, own.unwrap_or_default().0);
        }
        let parent = span.parent().and_then(|parent| labels_of(&parent));
        let may_get_some = self.links_spans || fields.any(|field| is_chosen(&self.fields, &field));
        if (own.is_some() || parent.is_some() || may_get_some)
            && let Some(labels) = current::new_span(parent.as_deref(), own.unwrap_or_default().0)
        {
            span.extensions_mut().insert(SpanLabels(labels));
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        if let Some(more) = self.chosen(|chosen| values.record(chosen))
            && let Some(span) = context.span(id).and_then(|span| labels_of(&span))
        {
            current::add_to_span(&span, more.0);
        }
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        let Some(span) = context.span(id).and_then(|span| labels_of(&span)) else { return };
        #[cfg(feature = "opentelemetry_0_33")]
        let is_linked = !self.links_spans || linking::relink(&span);
        #[cfg(not(feature = "opentelemetry_0_33"))]
        let is_linked = true;
        current::enter_span(label_store::Visit { span, is_linked });
    }

    fn on_exit(&self, id: &Id, context: Context<'_, S>) {
        if let Some(span) = context.span(id).and_then(|span| labels_of(&span)) {
            current::exit_span(&span);
        }
    }

    /// A span whose last handle is dropped while it is entered cannot be found by `on_exit`.
    fn on_close(&self, id: Id, context: Context<'_, S>) {
        self.on_exit(&id, context);
    }
}

fn labels_of<S: for<'a> LookupSpan<'a>>(span: &SpanRef<'_, S>) -> Option<Arc<Span>> {
    span.extensions().get::<SpanLabels>().map(|labels| labels.0.clone())
}

fn is_chosen(chosen: &[String], field: &Field) -> bool {
    chosen.iter().any(|wanted| wanted == field.name())
}

/// Collects the values of the chosen fields.
struct Chosen<'a> {
    fields: &'a [String],
    pairs: Vec<(&'static str, String)>,
}

impl Visit for Chosen<'_> {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        if is_chosen(self.fields, field) {
            self.pairs.push((field.name(), format!("{value:?}")));
        }
    }
}

#[cfg(test)]
mod tests;
