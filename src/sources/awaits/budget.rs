//! Chooses the polls to probe, so that the process makes about one probe a [`PERIOD`].
//!
//! A poll's chance is in proportion to its task's *pace*, the usual time between two of its polls, so a
//! task that spins does not crowd out those that wait long. Each probe runs up a debt of one period,
//! which time pays off, and every so much debt halves all the chances. With no debt, each is certain.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use crossbeam::utils::CachePadded;

use super::units::{Chance, Time};

/// The usual time between two probes in a busy process.
pub(crate) const PERIOD: Duration = Duration::from_millis(1);
const PROBES_TO_A_HALVING: u64 = 16;

/// When the debt will have been paid.
static PAID_AT: CachePadded<AtomicU64> = CachePadded::new(AtomicU64::new(0));
static HALVINGS: CachePadded<AtomicU32> = CachePadded::new(AtomicU32::new(0));

/// For a task whose polls are `pace` microseconds apart.
#[inline]
pub(super) fn chance(pace: u32) -> Chance {
    let parts = u64::from(pace) << Chance::BITS >> HALVINGS.load(Relaxed);
    Chance(parts.clamp(1, Chance::CERTAIN.0.into()) as u32)
}

#[inline]
pub(super) fn draw(chance: Chance) -> bool {
    thread_local! {
        static DRAWS: Cell<u64> = const { Cell::new(0) };
    }
    // Wyrand, with the thread-local's address as its seed.
    let state = DRAWS.with(|draws| {
        draws.set(draws.get().wrapping_add(0x2d35_8dcc_aa6c_78a5));
        draws.get() ^ std::ptr::from_ref(draws).addr() as u64
    });
    let product = u128::from(state) * u128::from(state ^ 0x8bb8_4b93_962e_acc9);
    ((product as u64 ^ (product >> 64) as u64) >> (64 - Chance::BITS)) < chance.0.into()
}

/// Pays for one probe.
pub(super) fn spend(now: Time) {
    let _ = PAID_AT.fetch_update(Relaxed, Relaxed, |at| Some((Time(at).max(now) + PERIOD).0));
    review(now);
}

/// Sets the chances by the debt that is left. Returns whether there is some.
pub(super) fn review(now: Time) -> bool {
    let periods = PAID_AT.load(Relaxed).saturating_sub(now.0) / PERIOD.as_nanos() as u64;
    let halvings = (periods / PROBES_TO_A_HALVING).min(63) as u32;
    // Every poll reads it, so it is not written for nothing.
    if HALVINGS.load(Relaxed) != halvings {
        HALVINGS.store(halvings, Relaxed);
    }
    halvings > 0
}
