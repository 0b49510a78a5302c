//! Turns chosen spans and fields of `tracing` into labels.

mod entered;
#[cfg(feature = "opentelemetry_0_33")]
mod linking;

use std::fmt::Debug;

use tracing_core::Subscriber;
use tracing_core::field::{Field, Visit};
use tracing_core::span::{Attributes, Id, Record};
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use super::Labels;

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
    #[cfg(feature = "opentelemetry_0_33")]
    links_spans: bool,
}

/// What a span that has labels keeps among its extensions.
struct SpanLabels(Labels);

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
        if let Some(inherited) = context.span(id).and_then(|span| labels_of(&span.parent()?)) {
            add(&context, id, &inherited);
        }
        let name = attributes.metadata().name();
        let own = self.chosen(|chosen| {
            if self.spans.iter().any(|wanted| wanted == name) {
                chosen.pairs.push(("span", name.into()));
            }
            attributes.record(chosen);
        });
        if let Some(own) = own {
            add(&context, id, &own);
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        if let Some(more) = self.chosen(|chosen| values.record(chosen)) {
            add(&context, id, &more);
            entered::amend(id, &more);
        }
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        let labels = context.span(id).and_then(|span| labels_of(&span)).unwrap_or_default();
        #[cfg(feature = "opentelemetry_0_33")]
        let labels = {
            let mut labels = labels;
            if self.links_spans && linking::relink(&mut labels) {
                add(&context, id, &labels);
            }
            labels
        };
        // Even with no labels, since a field may be recorded before the span is left.
        entered::enter(id, labels);
    }

    fn on_exit(&self, id: &Id, _: Context<'_, S>) {
        entered::exit(id);
    }
}

fn labels_of<S: for<'a> LookupSpan<'a>>(
    span: &tracing_subscriber::registry::SpanRef<'_, S>,
) -> Option<Labels> {
    span.extensions().get::<SpanLabels>().map(|labels| labels.0.clone())
}

fn add<S: Subscriber + for<'a> LookupSpan<'a>>(context: &Context<'_, S>, id: &Id, more: &Labels) {
    let Some(span) = context.span(id) else { return };
    let mut extensions = span.extensions_mut();
    match extensions.get_mut::<SpanLabels>() {
        Some(SpanLabels(labels)) => *labels = labels.with(more),
        None => extensions.insert(SpanLabels(more.clone())),
    }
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
        if self.fields.iter().any(|wanted| wanted == field.name()) {
            self.pairs.push((field.name(), format!("{value:?}")));
        }
    }
}

#[cfg(test)]
mod tests;
