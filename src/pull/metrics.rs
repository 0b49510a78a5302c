//! The status in Prometheus' text format.

use std::fmt::Write;

pub(super) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// A counter if its name ends in `_total`, and a gauge otherwise.
pub(crate) struct Metric {
    /// Without the `pilotlight_` prefix.
    pub(crate) name: &'static str,
    pub(crate) help: &'static str,
    /// Each with the label that tells it from the others, if there are any.
    pub(crate) values: Vec<(Option<(&'static str, String)>, f64)>,
}

pub(super) fn text(metrics: &[Metric]) -> String {
    let mut text = String::new();
    for Metric { name, help, values } in metrics {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(text, "# HELP pilotlight_{name} {help}\n# TYPE pilotlight_{name} {kind}");
        for (label, value) in values {
            let label = label.as_ref().map_or(String::new(), |(name, value)| {
                let value = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
                format!("{{{name}=\"{value}\"}}")
            });
            let _ = writeln!(text, "pilotlight_{name}{label} {value}");
        }
    }
    text
}
