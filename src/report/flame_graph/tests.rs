use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::*;
use crate::profile::Builder;
use crate::profile::testing::profile_of;

fn embedded_data(graph: &FlameGraph<'_>) -> Value {
    let page = graph.to_html();
    let (_, after) = page.split_once(r#"id="data">"#).unwrap();
    serde_json::from_str(after.split_once('<').unwrap().0).unwrap()
}

fn numbers(list: &Value) -> Vec<usize> {
    serde_json::from_value(list.clone()).unwrap()
}

/// The total of each label, and of each path from the root.
fn totals(data: &Value) -> BTreeMap<String, usize> {
    let kind = &data["kinds"][0];
    let (mut path, mut paths) = (Vec::new(), vec![Vec::new()]);
    let nodes =
        numbers(&kind["nodes"]["depths"]).into_iter().zip(numbers(&kind["nodes"]["frames"]));
    for (depth, frame) in nodes.skip(1) {
        path.truncate(depth - 1);
        let name = kind["frames"]["names"][frame].as_u64().unwrap() as usize;
        path.push(data["names"][name].as_str().unwrap());
        paths.push(path.clone());
    }
    let (samples, mut totals) = (&kind["current"]["samples"], BTreeMap::new());
    let rows = numbers(&samples["nodes"]).into_iter().zip(numbers(&samples["groups"]));
    for ((node, group), value) in rows.zip(numbers(&samples["values"][0])) {
        let labels = numbers(&kind["groups"][group]["labels"]).into_iter();
        let labels = labels.map(|label| kind["labels"][label].to_string());
        let callers = (0..=paths[node].len()).map(|depth| paths[node][..depth].join(" "));
        labels.chain(callers).for_each(|key| *totals.entry(key).or_default() += value);
    }
    totals
}

#[test]
fn names_stay_text() {
    let names = ["</script><!--", "\"\\\u{1b}\n\u{2028}", "/*SCRIPT*/&amp;"];
    let profile = profile_of(&[&format!("{} 1", names.join(" "))]);
    let mut graph = FlameGraph::new(&profile);
    (graph.names, graph.title) = (Names::Full, names[0].into());
    let data = embedded_data(&graph);
    assert_eq!(data["title"], names[0]);
    for name in names {
        assert!(data["names"].as_array().unwrap().contains(&json!(name)), "{name}");
    }
}

#[test]
fn stacks_share_their_common_root_and_are_in_preorder() {
    let profile = profile_of(&["a b 8", "d 4", "a c 2", "a b t=x 1"]);
    let kind = &embedded_data(&FlameGraph::new(&profile))["kinds"][0];
    assert_eq!(kind["nodes"]["depths"], json!([0, 1, 2, 2, 1]));
    assert_eq!(kind["current"]["samples"]["nodes"], json!([2, 4, 3, 2]));
    assert_eq!(kind["labels"], json!([["t", "x"]]));
}

#[test]
fn what_is_left_of_a_shrunk_page_is_exact() {
    let line = |n: u32| {
        let stack = format!("main a{} b{} c{}", n % 7, n % 101, n % 2003);
        format!("{stack} state=s{} user=u{} {}", n % 2, n % 150, 1 + n % 13)
    };
    let lines = Vec::from_iter((0..6000).map(line));
    let profile = profile_of(&Vec::from_iter(lines.iter().map(String::as_str)));
    let data = |limit| FlameGraph::new(&profile).data(limit);
    let whole = totals(&serde_json::from_str(&data(usize::MAX)).unwrap());
    for limit in [120_000, 30_000, 3000] {
        let shrunk = data(limit);
        assert!((limit / 8..=limit).contains(&shrunk.len()), "{} of {limit}", shrunk.len());
        assert!(shrunk.contains("rare calls are shown as [folded]"));
        let kept = totals(&serde_json::from_str(&shrunk).unwrap());
        assert!(kept.contains_key("main a6"));
        for (key, total) in kept.iter().filter(|(key, _)| !key.ends_with("[folded]")) {
            assert_eq!(*total, whole[key], "{key}");
        }
    }
    assert!(data(0).contains("[folded]"));
}

#[test]
fn an_empty_profile_gives_a_page() {
    let data = embedded_data(&FlameGraph::new(&Builder::new([]).finish()));
    assert_eq!(data["kinds"][0]["types"], json!([]));
}
