//! Takes the running thread's stack and labels, and carries them to the sampling thread.
//!
//! A source calls [`Channel::capture`] from a signal handler or from the allocator. That walks the
//! stack straight into a slot of the channel's [`ring`], as a [`Record`]. Until there are unwind
//! tables, it copies the stack to the [`saved`] log instead. The sampling thread holds the channel's
//! [`Drain`], through which it publishes tables and takes the records.
//!
//! All that runs on a host's thread keeps these rules:
//!
//! 1. Nothing is allocated, no lock is taken and nothing can panic. The C library is not called, so
//!    `errno` stays as it was and the loader is never entered.
//! 2. Memory is read only once it is proven readable, and code only where the thread runs outside the tables.
//! 3. Frames go straight into the slot, so a few hundred bytes of stack are enough.
//! 4. A full ring costs a counted loss, never a wait.

mod channel;
mod drain;
mod guesses;
mod hints;
mod published;
mod record;
mod ring;
pub(crate) mod saved;

pub(crate) use channel::{Capture, Channel, Delivery, MET_UNKNOWN_CODE, WAKE_SAMPLING_THREAD};
pub(crate) use drain::{Drain, LoadedCode, StackOptions};
pub(crate) use guesses::confirmed;
pub(crate) use published::{Published, Publisher};
pub(crate) use record::{Generation, Payload, Record, marker_for};
