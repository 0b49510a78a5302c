//! What a page is made of: for each kind of profile, a recording and perhaps a base.
//!
//! A recording's time is divided into *bars*, and its samples into *slices*. The flows of a bar,
//! such as CPU time, are one slice, which counts in every range that has the bar. The levels of one
//! file, such as memory in use, are a slice too, and [`Timeline::counted`] says when it counts.

use std::ops::Range;

use crate::profile::Profile;
use crate::report::coverage::has_named_leaf;
use crate::report::header::HeaderLine;
use crate::report::own_code::OwnCode;

/// The key of the numeric label that says which slice a sample is in.
pub const SLICE_LABEL: &str = "pilotlight::slice";
/// The key of the label that [`mark_unnamed`] gives.
pub(super) const UNNAMED_LABEL: &str = "pilotlight::unnamed";

/// One kind of profile on the page.
#[derive(Clone, Debug)]
pub struct Section<'a> {
    pub name: String,
    /// The sample type on which it opens.
    pub sample_index: usize,
    /// For each sample type, the header of the report or the diff of all its samples.
    pub headers: Vec<Vec<HeaderLine>>,
    pub own_code: OwnCode,
    /// What the header gains when only the program's own code is shown.
    pub own_code_lines: Vec<HeaderLine>,
    pub current: Recording<'a>,
    /// It has the same sample types.
    pub base: Option<Recording<'a>>,
}

#[derive(Clone, Debug)]
pub struct Recording<'a> {
    pub profile: &'a Profile,
    /// The total of each sample type before any filter.
    pub unfiltered_totals: Vec<i64>,
    /// Without one, there is one bar and one slice.
    pub timeline: Option<&'a Timeline>,
    /// It went through [`mark_unnamed`], so its stacks no longer tell which leaves had names.
    pub is_marked: bool,
}

#[derive(Debug)]
pub struct Timeline {
    pub bars: Vec<Bar>,
    /// The flows of each bar, and then the levels.
    pub slices: Vec<Slice>,
    /// For each bar, the levels of the ranges that end with it.
    pub counted: Vec<Vec<CountedSlice>>,
    /// The samples of the levels. Those of the flows are in the recording's profile.
    pub levels: Profile,
}

#[derive(Clone, Debug)]
pub struct Bar {
    pub time: Range<i64>,
    /// Summed over its files.
    pub duration_nanos: i64,
    /// What its total is divided by to give a rate: its duration, for each process that was running.
    pub seconds: f64,
}

#[derive(Debug)]
pub struct Slice {
    /// The value of its samples' [`SLICE_LABEL`].
    pub label: i64,
    pub unfiltered_totals: Vec<i64>,
}

#[derive(Debug)]
pub struct CountedSlice {
    /// A position in [`Timeline::slices`].
    pub slice: usize,
    /// It counts in the ranges that begin with one of these.
    pub first_bars: Range<usize>,
}

/// Labels the samples whose leaf has no name, before an option removes frames.
pub fn mark_unnamed(profile: &mut Profile) {
    if profile.samples().all(|sample| has_named_leaf(profile, sample)) {
        return;
    }
    *profile = profile.rebuild(|importer| {
        let mark = importer.target.text_label(UNNAMED_LABEL, "true");
        for sample in profile.samples() {
            let mut labels = Vec::from_iter(sample.labels.iter().map(|&it| importer.label(it)));
            labels.extend((!has_named_leaf(profile, sample)).then_some(mark));
            let (stack, labels) =
                (importer.stack(sample.stack), importer.target.label_set(&labels));
            importer.target.add_values(stack, labels, sample.values);
        }
    });
}
