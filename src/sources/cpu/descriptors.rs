//! Whose task clock each of our descriptors is. A signal of theirs carries nothing but the number.
//!
//! Only the sampling thread writes the table. The host may close any descriptor, and the number may
//! then go to a file of its own or to our next clock. So a number is closed only if the table still
//! gives it to the same thread, and the kernel says that it is a task clock.

use std::ffi::c_int;
use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::states::Ticket;
use crate::os::fork::{self, ChildHook};
use crate::os::process;
use crate::os::task::ThreadId;
use crate::os::task_clock::TaskClock;

const SLOTS: usize = 1 << 13;
/// We take one part in this many of the process's limit.
const SHARE: u64 = 8;
/// `select` cannot wait for a number from here on, so the lower ones are left to the host.
const ABOVE_SELECT: c_int = 1024;
const EMPTY: u64 = 0;

/// Indexed by a descriptor's number, modulo their count.
static TABLE: [AtomicU64; SLOTS] = [const { AtomicU64::new(EMPTY) }; SLOTS];

/// How many descriptors we may have, and from which number on.
#[derive(Clone, Copy)]
pub(super) struct Allowance {
    pub most: usize,
    lowest: c_int,
}

impl Allowance {
    pub(super) fn current() -> Self {
        let limit = process::descriptor_limit();
        let lowest =
            if limit >= 2 * ABOVE_SELECT as u64 { ABOVE_SELECT } else { limit as c_int / 2 };
        Self { most: (limit / SHARE).min(SLOTS as u64 / 2) as usize, lowest }
    }
}

/// A task clock that is in the table until it is dropped.
pub(super) struct Descriptor {
    pub clock: TaskClock,
    entry: u64,
}

impl Descriptor {
    /// The clock has yet to be started.
    pub(super) fn open(
        (ticket, thread): (Ticket, ThreadId),
        period: u64,
        Allowance { lowest, .. }: Allowance,
    ) -> io::Result<Self> {
        static HOOK: ChildHook = ChildHook::new(close_in_child);
        HOOK.register();
        fork::postponed(|| {
            let mut clock = TaskClock::open(thread, period)?.moved_to(lowest)?;
            // An entry with this very number is that of a clock which the host has closed.
            let is_free = |clock: TaskClock| {
                decode(slot(clock).load(Relaxed)).is_none_or(|(other, _)| other == clock)
            };
            while !is_free(clock) {
                let mut later = (clock.0..c_int::MAX).map(TaskClock);
                clock =
                    clock.moved_to(later.find(|&it| is_free(it)).map_or(c_int::MAX, |it| it.0))?;
            }
            let entry = (clock.0 as u64 + 1) << 32 | ticket.0 & u64::from(u32::MAX);
            slot(clock.aim_at(thread)?).store(entry, Release);
            Ok(Self { clock, entry })
        })
    }

    pub(super) fn is_open(&self) -> bool {
        slot(self.clock).load(Relaxed) == self.entry && self.clock.is_open()
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        fork::postponed(|| {
            if self.is_open() {
                self.clock.close();
            }
            let _ = slot(self.clock).compare_exchange(self.entry, EMPTY, Relaxed, Relaxed);
        });
    }
}

/// The place in the table of threads whose clock this is. Safe in the signal handler.
#[inline(always)]
pub(super) fn place_of(clock: TaskClock) -> Option<u16> {
    match decode(slot(clock).load(Acquire)) {
        Some((listed, place)) if listed.0 == clock.0 => Some(place),
        _ => None,
    }
}

#[inline(always)]
fn slot(clock: TaskClock) -> &'static AtomicU64 {
    &TABLE[clock.0 as usize % SLOTS]
}

/// An entry is the number plus one, and the low half of the thread's ticket.
#[inline(always)]
fn decode(entry: u64) -> Option<(TaskClock, u16)> {
    let clock = TaskClock(((entry >> 32) as c_int).wrapping_sub(1));
    if entry == EMPTY { None } else { Some((clock, entry as u16)) }
}

/// A child that never calls `exec` would hold them for good, and keep its parent's signals coming.
extern "C" fn close_in_child() {
    for slot in &TABLE {
        if let Some((clock, _)) = decode(slot.load(Relaxed)) {
            slot.store(EMPTY, Relaxed);
            clock.is_open().then(|| clock.close());
        }
    }
}
