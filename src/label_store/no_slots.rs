//! Stands in for `slots` where there is no sampler to show labels to.

use super::work::Work;

pub(super) struct Slot {
    pub work: Work,
}

pub(super) static DISCARD: Slot = Slot { work: Work::new() };

impl Slot {
    pub(super) fn claim_own() -> &'static Self {
        static OWN: Slot = Slot { work: Work::new() };
        &OWN
    }
    pub(super) unsafe fn show(&self, _: &super::raw::RawLabels, _: bool) {}
    pub(super) fn release(&self) {}
}
