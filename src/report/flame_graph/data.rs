//! The data that the page embeds. `model.js` reads it.

use foldhash::HashMap;

use super::json::{array, object, string};
use crate::profile::tables::Index;
use crate::profile::{Label, LabelValue, Profile};
use crate::report::frames::{Dictionary, Frames, Name, Names};
use crate::report::runtime_frames::{RUNTIME_FRAME, is_runtime_frame};

const NANOS_IN_A_MILLI: i64 = 1_000_000;

/// An interactive flame graph of a profile.
///
/// ```no_run
/// use pilotlight::{profile::Kind, report::FlameGraph};
///
/// let profile = pilotlight::agent::start().history(Kind::Cpu)?;
/// std::fs::write("cpu.html", FlameGraph::new(&profile).to_html())?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct FlameGraph<'a> {
    pub(super) profile: &'a Profile,
    /// A profile to compare with, and what to multiply its values by.
    pub(super) base: Option<(&'a Profile, f64)>,
    pub(crate) title: String,
    /// The sample type on which the page opens.
    pub(crate) sample_index: usize,
    pub(crate) names: Names,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Node {
    parent: u32,
    name: Name,
}

/// What the profile and its base share.
struct CallTree<'a> {
    graph: &'a FlameGraph<'a>,
    dictionary: Dictionary,
    /// The first node is the root, and every parent comes before its children.
    nodes: Vec<Node>,
    node_index: Index,
    /// Each already as JSON.
    label_sets: Vec<String>,
}

pub fn json(graph: &FlameGraph<'_>) -> String {
    let mut dictionary = Dictionary::default();
    let nodes = vec![Node { parent: 0, name: dictionary.name("all") }];
    let runtime_frame = dictionary.name(RUNTIME_FRAME);
    let mut tree =
        CallTree { graph, dictionary, nodes, node_index: Index::default(), label_sets: Vec::new() };
    let current = tree.samples(graph.profile);
    let base = graph.base.map(|(base, _)| tree.samples(base));

    let CallTree { dictionary, nodes, label_sets, .. } = tree;
    let types = (graph.profile.sample_types().iter())
        .map(|each| object([("name", string(&each.name)), ("unit", string(&each.unit))]));
    let plumbing = dictionary.texts().zip(0..).filter(|(name, _)| is_runtime_frame(name));
    object([
        ("title", string(&graph.title)),
        ("types", array(types)),
        ("type", graph.sample_index.to_string()),
        ("names", array(dictionary.texts().map(string))),
        ("plumbing", array(plumbing.map(|(_, name)| name))),
        ("runtimeFrame", runtime_frame.0.to_string()),
        // Most nodes directly follow their parent, so distances are shorter to write than ids.
        ("parentDistances", array(nodes.iter().zip(0..).map(|(node, id)| id - node.parent))),
        ("nodeNames", array(nodes.iter().map(|node| node.name.0))),
        ("labelSets", array(label_sets)),
        ("current", current),
        ("base", base.unwrap_or_else(|| "null".to_owned())),
        ("baseScale", graph.base.map_or(1.0, |(_, scale)| scale).to_string()),
    ])
}

/// About the length of a profile's [`json`]. Past `limit` it stops counting, and extrapolates.
#[cfg(feature = "pull")]
pub fn estimate_bytes(profile: &Profile, limit: usize) -> usize {
    const NODE_BYTES: usize = 8;
    const VALUE_BYTES: usize = 8;
    let mut dictionary = Dictionary::default();
    let frames = Frames::new(profile, Names::default(), &mut dictionary);
    let names: usize = dictionary.texts().map(|name| name.len() + 3).sum();
    let (mut nodes, mut index) = (Vec::new(), Index::default());
    let (mut label_sets, mut labels, mut counted) = (foldhash::HashSet::default(), 0, 0);
    for sample in profile.samples() {
        if nodes.len() * NODE_BYTES > limit {
            break;
        }
        let child = |parent, name| index.intern(&mut nodes, Node { parent, name });
        frames.names(sample.stack).rev().fold(u32::MAX, child);
        if label_sets.insert(sample.label_set_id) {
            labels += label_set(profile, sample.labels).len();
        }
        counted += 1;
    }
    let samples = profile.samples().len();
    let values = samples * (1 + profile.sample_types().len()) * VALUE_BYTES;
    names + values + (nodes.len() * NODE_BYTES + labels) * samples / counted.max(1)
}

impl CallTree<'_> {
    fn samples(&mut self, profile: &Profile) -> String {
        let frames = Frames::new(profile, self.graph.names, &mut self.dictionary);
        let (mut node_of_stack, mut id_of_label_set) = (HashMap::default(), HashMap::default());
        let (mut nodes, mut label_sets) = (Vec::new(), Vec::new());
        for sample in profile.samples() {
            nodes.push(*node_of_stack.entry(sample.stack_id).or_insert_with(|| {
                let child =
                    |parent, name| self.node_index.intern(&mut self.nodes, Node { parent, name });
                frames.names(sample.stack).rev().fold(0, child)
            }));
            label_sets.push(*id_of_label_set.entry(sample.label_set_id).or_insert_with(|| {
                self.label_sets.push(label_set(profile, sample.labels));
                self.label_sets.len() - 1
            }));
        }
        // A base has the same types, but perhaps in another order.
        let values = self.graph.profile.sample_types().iter().map(|wanted| {
            let index = profile.sample_types().iter().position(|each| each == wanted);
            array(profile.samples().map(|sample| index.map_or(0, |index| sample.values[index])))
        });
        let header = profile.header();
        object([
            ("nodes", array(nodes)),
            ("labelSets", array(label_sets)),
            ("values", array(values)),
            ("start", (header.time_nanos / NANOS_IN_A_MILLI).to_string()),
            ("duration", (header.duration_nanos / NANOS_IN_A_MILLI).to_string()),
        ])
    }
}

fn label_set(profile: &Profile, labels: &[Label]) -> String {
    let bounds = [Label::WINDOW_START, Label::WINDOW_END];
    let window = match bounds.map(|key| profile.label(labels, key)) {
        [
            Some(LabelValue::Number { value: start, .. }),
            Some(LabelValue::Number { value: end, .. }),
        ] => array([start / NANOS_IN_A_MILLI, end / NANOS_IN_A_MILLI]),
        _ => "null".to_owned(),
    };
    let others = labels.iter().filter(|label| !bounds.contains(&profile.string(label.key)));
    let pair = |label: &Label| {
        array([string(profile.string(label.key)), string(&profile.label_text(label.value))])
    };
    object([("labels", array(others.map(pair))), ("window", window)])
}
