//! Stands in for `slots` where there is no sampler to show labels to.

pub(super) struct Slot(u8);
pub(super) static DISCARD: Slot = Slot(0);

impl Slot {
    pub(super) fn claim_own() -> &'static Self {
        static OWN: Slot = Slot(1);
        &OWN
    }
    pub(super) unsafe fn show(&self, _: &super::raw::RawLabels, _: bool) {}
    pub(super) fn release(&self) {}
}
