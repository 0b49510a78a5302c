//! The time that async tasks wait, by chain of async functions.
//!
//! A future that cannot go on clones its waker, and at that moment the whole chain of `poll` calls is
//! on the stack. So a [`probe`] polls with a waker whose `clone` takes the stack. The future that
//! clones is a *leaf*, and a *wait* lasts from a poll that is pending to the poll after the next wake.
//!
//! On the host's threads, each outermost labelled future has a [`Watch`], which keeps the state of its
//! [`task`] and lends it a [`waker`]. Polls are probed at random, within a [`budget`]: all of them in a
//! quiet process. Only the waits that were chosen read a clock and send [`events`].
//!
//! On the sampling thread, [`aging`] gives the other waits further chances as they grow older, and has
//! the [`waking`] thread wake a task so that its next poll is a probe. The [`ledger`] counts each chosen
//! wait by the inverse of its chance, under its [`leaves`], and keeps the [`ages`] of the open ones.

mod ages;
mod aging;
mod budget;
mod events;
mod inbox;
mod leaves;
mod ledger;
#[cfg(test)]
mod model;
mod probe;
mod replacing;
mod source;
mod stack;
mod task;
mod units;
mod waker;
mod waking;
mod watch;

pub(crate) use budget::PERIOD;
pub(crate) use source::AwaitSource;
#[cfg(feature = "tower")]
pub(crate) use watch::expect_tasks;
pub(crate) use watch::{Polled, Watch};

/// What `task` is built from. The model check compiles the same file with loom's types.
mod sync {
    pub(super) use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
}
