//! Stands in for the sampling where there is no unwinder. It all compiles to nothing.

/// A sampled block, of which there are none.
pub(super) enum Detached {}

impl Detached {
    pub(super) fn restore(self) {}
}

pub(super) fn release(_: Detached) {}

#[inline(always)]
pub(super) fn is_due(_: usize) -> bool {
    false
}

pub(super) fn sample(_: *mut u8, _: usize) {}

#[inline(always)]
pub(super) fn may_be_sampled(_: *mut u8) -> bool {
    false
}

pub(super) fn detach(_: *mut u8) -> Option<Detached> {
    None
}

/// No profile could come of it.
pub(crate) fn is_installed() -> bool {
    false
}
