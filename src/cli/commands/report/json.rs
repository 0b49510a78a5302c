//! A report for programs to read.

use crate::report::{Branch, Row};
use serde_json::{Value, json};

use super::Findings;
use crate::cli::view::{class_json, keyed_json};

pub fn describe(findings: &Findings<'_>) -> Value {
    let Findings { loaded, classes, layout, hierarchy, call_graphs } = findings;
    let row = |(index, row): (usize, &Row)| {
        let mut value = keyed_json(&layout.sort[row.depth..], &row.names);
        value["depth"] = row.depth.into();
        value["self"] = row.weights.iter().map(|weight| weight.own).collect();
        value["total"] = row.weights.iter().map(|weight| weight.total).collect();
        if let Some((_, graphs)) = call_graphs {
            value["call_graph"] = graphs[index].iter().map(branch).collect();
        }
        value
    };
    json!({
        "source": loaded.to_json(),
        "columns": classes.classes().iter().map(class_json).collect::<Value>(),
        "rows": hierarchy.rows().iter().enumerate().map(row).collect::<Value>(),
        "filtered_rows": hierarchy.filtered(),
    })
}

fn branch(branch: &Branch) -> Value {
    let Branch { depth, functions, weight, percent, .. } = branch;
    json!({ "depth": depth, "functions": functions, "value": weight, "percent": percent })
}
