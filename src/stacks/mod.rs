//! What every kind of sampler needs to take stacks and to count them.
//!
//! The [`Atlas`] follows the loaded images and compiles their unwind tables. A sampler hands those
//! to the host's threads through a [`Published`] value, has the atlas turn each record that comes
//! back into a [`Chain`], and counts the chains in a [`Tally`].

mod atlas;
mod published;
mod tally;
mod timeline;

pub(crate) use atlas::{Atlas, conclude};
pub(crate) use published::{Published, Publisher};
pub(crate) use tally::{Chain, Gap, ImageSet, Place, Tally, ThreadActivity};

use crate::os::wakeup::Wakeup;

/// Wakes the worker.
pub(crate) static WAKEUP: Wakeup = Wakeup::new();
