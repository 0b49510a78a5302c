//! One section of the data that the page embeds. `script/types.d.ts` describes each field.

use super::json::{array, object, string};
use super::recording::{Bar, Recording, Section};
use super::samples::{Frame, Group, Rows, Samples, Table};
use super::shrink::Shrinker;
use crate::profile::{Marker, measure};
use crate::report::frames::{Dictionary, Name};
use crate::report::header::HeaderLine;

const NANOS_IN_A_MILLI: i64 = 1_000_000;
/// Of a name or a label. Those of generic functions reach some thousands.
const MOST_CHARACTERS: usize = 16_000;

/// Adds the names that the section uses to `names`, which all the sections share.
pub fn section(section: &Section<'_>, shrinker: &Shrinker, names: &mut Dictionary) -> String {
    let samples = &shrinker.samples;
    let text = |name: Name| shortened(samples.dictionary.text(name));
    let (positions, depths) = preorder(samples);
    let (mut used, mut node_frames) = (Table::of([]), vec![0; positions.len()]);
    for (node, &position) in samples.nodes.items.iter().zip(&positions).skip(1) {
        node_frames[position as usize] = used.id(node.frame);
    }
    let frames = || used.items.iter().map(|&frame| &samples.frames.items[frame as usize]);
    let flags = |flag: fn(&Frame) -> bool| array(frames().map(|frame| u8::from(flag(frame))));
    let frames = object([
        ("names", array(frames().map(|frame| names.name(text(frame.name)).0))),
        ("files", array(frames().map(|frame| names.name(text(frame.file)).0))),
        ("lines", array(frames().map(|frame| frame.line))),
        ("isRuntime", flags(|frame| frame.is_runtime)),
        ("isMine", flags(|frame| frame.is_mine)),
        ("isMarker", flags(|frame| frame.is_marker)),
        ("hasFunction", flags(|frame| frame.has_function)),
    ]);
    let types = section.current.profile.sample_types().iter().zip(&section.headers);
    let types = types.map(|(each, header)| {
        object([
            ("name", string(&each.name)),
            ("unit", unit(&each.unit)),
            ("isLevel", each.is_level().to_string()),
            ("header", lines(header)),
        ])
    });
    let labels = samples.labels.items.iter().map(|pair| array(pair.map(|it| string(text(it)))));
    let gaps = Marker::ALL.iter().map(|marker| marker.name()).chain(["unnamed"]);
    let side = |side, position| recording(side, &samples.sides[position], &positions);
    object([
        ("name", string(&section.name)),
        ("types", array(types)),
        ("type", section.sample_index.to_string()),
        ("frames", frames),
        ("nodes", object([("depths", array(depths)), ("frames", array(node_frames))])),
        ("labels", array(labels)),
        ("gaps", array(gaps.map(string))),
        ("groups", array(samples.groups.items.iter().map(group))),
        ("ownCodeLines", lines(&section.own_code_lines)),
        ("omissions", array(shrinker.omissions().iter().map(|text| string(text)))),
        ("current", side(&section.current, 0)),
        ("base", section.base.as_ref().map_or("null".to_owned(), |base| side(base, 1))),
    ])
}

fn unit(name: &str) -> String {
    let (dimension, size) =
        measure(name).map_or((String::new(), 1), |(it, size)| (format!("{it:?}"), size));
    object([("dimension", string(&dimension)), ("size", size.to_string())])
}

fn shortened(text: &str) -> &str {
    text.char_indices().nth(MOST_CHARACTERS).map_or(text, |(end, _)| &text[..end])
}

fn lines(lines: &[HeaderLine]) -> String {
    array(lines.iter().map(|HeaderLine { topic, text }| {
        object([("topic", string(&format!("{topic:?}"))), ("text", string(shortened(text)))])
    }))
}

fn group(Group { labels, marker, is_unnamed, .. }: &Group) -> String {
    let gaps = Marker::ALL.iter().map(|&each| *marker == Some(each)).chain([*is_unnamed]);
    let gaps = gaps.enumerate().filter(|(_, has)| *has).map(|(position, _)| position);
    object([("labels", array(labels)), ("gaps", array(gaps))])
}

/// Each node's position in preorder, and the depth of the node at each position.
fn preorder(samples: &Samples) -> (Vec<u32>, Vec<u32>) {
    let nodes = &samples.nodes.items;
    let mut sizes = vec![1; nodes.len()];
    for (id, node) in nodes.iter().enumerate().skip(1).rev() {
        sizes[node.parent as usize] += sizes[id];
    }
    let (mut positions, mut depths) = (vec![0; nodes.len()], vec![0; nodes.len()]);
    let mut next_child = vec![1; nodes.len()];
    for (id, node) in nodes.iter().enumerate().skip(1) {
        let parent = node.parent as usize;
        positions[id] = next_child[parent];
        next_child[parent] += sizes[id];
        next_child[id] = positions[id] + 1;
        depths[positions[id] as usize] = depths[positions[parent] as usize] + 1;
    }
    (positions, depths)
}

fn recording(side: &Recording<'_>, rows: &Rows, nodes: &[u32]) -> String {
    let (bars, levels, unfiltered) = match side.timeline {
        Some(timeline) => {
            let levels = timeline.counted.iter().map(|counted| {
                array(
                    counted
                        .iter()
                        .map(|it| array([it.slice, it.first_bars.start, it.first_bars.end])),
                )
            });
            let slices = timeline.slices.iter().map(|slice| array(&slice.unfiltered_totals));
            (array(timeline.bars.iter().map(bar)), array(levels), array(slices))
        }
        None => {
            let header = side.profile.header();
            let time = header.time_range().unwrap_or_default();
            let whole = Bar { time, duration_nanos: header.duration_nanos, seconds: 0.0 };
            (array([bar(&whole)]), "[[]]".to_owned(), array([array(&side.unfiltered_totals)]))
        }
    };
    let Rows { rows: Table { items: rows, .. }, values } = rows;
    let samples = object([
        ("nodes", array(rows.iter().map(|row| nodes[row.node as usize]))),
        ("groups", array(rows.iter().map(|row| row.group))),
        ("slices", array(rows.iter().map(|row| row.slice))),
        ("values", array(values.iter().map(array))),
    ]);
    object([("bars", bars), ("levels", levels), ("unfiltered", unfiltered), ("samples", samples)])
}

fn bar(Bar { time, duration_nanos, seconds }: &Bar) -> String {
    object([
        ("start", (time.start / NANOS_IN_A_MILLI).to_string()),
        ("end", (time.end / NANOS_IN_A_MILLI).to_string()),
        ("duration", duration_nanos.to_string()),
        ("seconds", seconds.to_string()),
    ])
}
