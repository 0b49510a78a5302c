//! Labels in a form that collectors accept. One bad name makes Pyroscope refuse a whole profile.

use crate::export::settings::Protocol;

/// Pyroscope's limit on the labels of a series, which counts the samples' labels too.
pub(in crate::export) const MAX_LABELS: usize = 30;
const MAX_NAME_BYTES: usize = 1000;
const MAX_VALUE_BYTES: usize = 2048;

pub(in crate::export) const SERVICE_NAME: &str = "service_name";

/// `name` made valid, and different from every name that `is_taken`. Collectors allow ASCII letters,
/// digits and `_`, and OTLP dots too.
pub(in crate::export) fn valid_name(
    name: &str,
    protocol: Protocol,
    is_taken: impl Fn(&str) -> bool,
) -> String {
    let allowed = |c: &char| c.is_ascii_alphanumeric() || (*c == '.' && protocol == Protocol::Otlp);
    let characters = name.chars().map(|c| Some(c).filter(allowed).unwrap_or('_'));
    let mut name: String = characters.take(MAX_NAME_BYTES).collect();
    // Two underscores start the names that a collector keeps for itself.
    name.drain(..(name.len() - name.trim_start_matches('_').len()).saturating_sub(1));
    if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
        name.insert(0, '_');
    }
    let numbered = (2..).map(|number| format!("{}_{number}", name.trim_end_matches('_')));
    let mut candidates = std::iter::once(name.clone()).chain(numbered);
    candidates.find(|name| !is_the_collectors(name) && !is_taken(name)).unwrap_or_default()
}

/// Whether the collector sets a label of this name itself, or files the profile by it.
pub(in crate::export) fn is_the_collectors(name: &str) -> bool {
    name.starts_with("__")
        || [SERVICE_NAME, "service.name", "otel.scope.name", "otel.scope.version"].contains(&name)
}

pub(in crate::export) fn valid_value(value: &str) -> &str {
    let mut ends = (0..=value.len().min(MAX_VALUE_BYTES)).rev();
    &value[..ends.find(|&end| value.is_char_boundary(end)).unwrap_or(0)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_become_valid_and_stay_distinct() {
        for (name, valid) in [
            ("process-description", "process_description"),
            ("my label", "my_label"),
            ("k8s.pod", "k8s_pod"),
            ("9lives", "_9lives"),
            ("größe", "gr__e"),
            ("__name__", "_name__"),
            ("", "_"),
            ("service name", "service_name_2"),
            ("a-b", "a_b_2"),
        ] {
            assert_eq!(valid_name(name, Protocol::Parca, |name| name == "a_b"), valid);
        }
        assert_eq!(valid_name("k8s.pod name", Protocol::Otlp, |_| false), "k8s.pod_name");
    }

    #[test]
    fn a_long_value_is_cut_between_characters() {
        assert_eq!(valid_value(&"€".repeat(1000)).len(), 2046);
    }
}
