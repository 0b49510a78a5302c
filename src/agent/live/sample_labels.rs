//! The labels that the host gave to its work, as they appear in a profile.

use crate::label_store::SampleLabels;
use crate::profile::{Builder, Label};

pub(super) fn write(builder: &mut Builder, labels: &SampleLabels) -> Vec<Label> {
    let mut written = Vec::new();
    if let Some((trace, span)) = labels.span_ids() {
        written.push(builder.text_label(Label::SPAN_ID, &format!("{span:016x}")));
        if trace != 0 {
            written.push(builder.text_label(Label::TRACE_ID, &format!("{trace:032x}")));
        }
    }
    for (key, value) in labels.iter() {
        let renamed = Label::RESERVED.contains(&key).then(|| format!("user_{key}"));
        let label = builder.text_label(renamed.as_deref().unwrap_or(key), value);
        if written.iter().all(|earlier| earlier.key != label.key) {
            written.push(label);
        }
    }
    written
}
