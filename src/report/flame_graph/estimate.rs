//! How large a profile's page would be, found in less memory than making the page takes.

use foldhash::HashSet;

use crate::profile::Profile;
use crate::profile::tables::Index;
use crate::report::frames::{Dictionary, Frames, Names};

const FRAME_BYTES: usize = 22;
const NODE_BYTES: usize = 8;
const VALUE_BYTES: usize = 8;
const LABEL_BYTES: usize = 24;

/// About the length of the page's data. Past `limit` it stops counting, and extrapolates.
pub fn bytes(profile: &Profile, limit: usize) -> usize {
    let mut dictionary = Dictionary::default();
    let frames = Frames::new(profile, Names::default(), &mut dictionary);
    for (_, function) in profile.functions() {
        dictionary.name(profile.string(function.filename));
    }
    let key = |frame: usize| (frames.all[frame].function, frames.all[frame].line.map(|it| it.line));
    let lines: HashSet<_> = (0..frames.all.len()).map(key).collect();
    let names: usize = dictionary.texts().map(|name| name.len() + 3).sum();
    let (mut nodes, mut index) = (Vec::new(), Index::default());
    let (mut label_sets, mut labels, mut counted) = (HashSet::default(), 0, 0);
    for sample in profile.samples() {
        if nodes.len() * NODE_BYTES > limit {
            break;
        }
        let child = |parent, frame| index.intern(&mut nodes, (parent, key(frame)));
        frames.of_stack(sample.stack).rev().fold(u32::MAX, child);
        if label_sets.insert(sample.label_set_id) {
            let lengths = sample.labels.iter().map(|label| profile.label_text(label.value).len());
            labels += lengths.map(|length| length + LABEL_BYTES).sum::<usize>();
        }
        counted += 1;
    }
    let samples = profile.samples().len();
    let values = samples * (1 + profile.sample_types().len()) * VALUE_BYTES;
    let sampled = (nodes.len() * NODE_BYTES + labels) * samples / counted.max(1);
    names + lines.len() * FRAME_BYTES + values + sampled
}
