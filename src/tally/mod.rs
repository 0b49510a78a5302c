//! Samples added up by stack, thread and labels, before any address has a name.
//!
//! Every source counts in a [`Tally`], and `windows` adds those up and turns them into profiles. A
//! tally's memory is bounded: past the bound new samples lose detail, and totals stay.

mod counts;
mod site;
mod stack;
mod table;
mod weight;

pub(crate) use counts::{Counts, Levels};
pub(crate) use site::{Distinctions, LongPoll, RunState, Site};
pub(crate) use stack::{ImageSet, Stack};
pub(crate) use table::{LABEL_VALUES, TALLY_BYTES, Tally};
pub(crate) use weight::Weight;
