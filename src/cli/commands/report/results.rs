//! What a report found, and its form for programs to read.

use serde_json::{Value, json};

use crate::cli::input::Loaded;
use crate::cli::view::{class_json, keyed_json};
use crate::report::{Branch, CallGraph, CallSite, Hierarchy, Row};

pub struct Results<'a> {
    pub loaded: &'a Loaded,
    pub hierarchy: Hierarchy<'a>,
    /// For each row, if they were asked for.
    pub call_graphs: Option<(CallGraph, Vec<Vec<Branch>>)>,
    /// For each row with `--mine`, and otherwise for none.
    pub call_sites: Vec<Vec<CallSite>>,
}

impl Results<'_> {
    pub fn to_json(&self) -> Value {
        let Self { loaded, hierarchy, call_graphs, call_sites } = self;
        let row = |(index, row): (usize, &Row)| {
            let mut value = keyed_json(&hierarchy.layout.sort[row.depth..], &row.names);
            value["depth"] = row.depth.into();
            value["self"] = row.weights.iter().map(|weight| weight.own).collect();
            value["total"] = row.weights.iter().map(|weight| weight.total).collect();
            if let Some((_, graphs)) = call_graphs {
                value["call_graph"] = graphs[index].iter().map(branch).collect();
            }
            if let Some(sites) = call_sites.get(index) {
                value["sites"] = sites.iter().map(CallSite::to_json).collect();
            }
            value
        };
        json!({
            "source": loaded.to_json(),
            "columns": hierarchy.classes.classes.iter().map(class_json).collect::<Value>(),
            "rows": hierarchy.rows().iter().enumerate().map(row).collect::<Value>(),
            "filtered_rows": hierarchy.filtered,
        })
    }
}

fn branch(branch: &Branch) -> Value {
    let Branch { depth, functions, weight, percent } = branch;
    json!({ "depth": depth, "functions": functions, "value": weight, "percent": percent })
}
