//! Memory: samples of allocations, and the sampled blocks that have not been freed.
//!
//! Each thread counts bytes down to its next sample ([`countdown`]). [`sample`] enters that block in
//! the [`table`], and captures its stack. A free only empties the block's slot. The [`HeapSource`]
//! reads what is [`in_use`] from the table, so there is no message of a free to lose. By the [`marks`] it
//! also knows what was in use a moment ago, as at a peak.

mod countdown;
mod filter;
mod in_use;
mod marks;
mod sample;
mod source;
mod table;

pub(crate) use countdown::{is_due, is_installed, set_interval};
pub(crate) use sample::{detach, may_be_sampled, release, sample};
pub(crate) use source::HeapSource;
