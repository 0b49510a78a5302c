//! Samples allocations, and follows the sampled blocks until they are freed.
//!
//! Each thread counts bytes down to its next sample ([`countdown`]). A sampled block is entered in
//! the [`table`], and [`capture`] sends its stack to the worker as a [`record`]: through a ring, or
//! through [`early`] while there are no unwind tables yet. A free only empties the block's slot, and
//! the [`HeapSampler`] reads what is in use from the table, so there is no message of a free to lose.

mod capture;
mod countdown;
mod early;
mod filter;
mod in_use;
mod record;
mod sampler;
mod table;
mod weight;

pub(super) use capture::sample;
pub(super) use countdown::is_due;
pub(crate) use countdown::{is_installed, set_interval};
pub(crate) use sampler::{HeapSampler, HeapTally, Settings};
pub(crate) use weight::Weight;

use table::{Detached, Table};

/// Room for 57,344 blocks.
static TABLE: Table<8192> = Table::new();

/// False for nearly every block that was not sampled, and never for one that was.
#[inline(always)]
pub(super) fn may_be_sampled(block: *mut u8) -> bool {
    TABLE.may_hold(block.addr())
}

/// Takes hold of the block's entry, if it was sampled.
pub(super) fn detach(block: *mut u8) -> Option<Detached<'static, 8192>> {
    TABLE.detach(block.addr())
}
