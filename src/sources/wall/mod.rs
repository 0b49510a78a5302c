//! Wall-clock time: all of every thread's time, found without sending a signal.
//!
//! A signal would cut a sleep short, or restart its timeout. So a thread of the agent's looks at
//! the others from outside ([`watch`]), and walks the stacks of those that sleep ([`look`]). Those
//! that run cannot be walked from outside, but the CPU source has their stacks ([`running`]).

mod look;
mod running;
mod source;
mod watch;

pub(crate) use source::WallSource;
