//! What is done to each kind of profile once its frames have names.

use super::{Kind, Profile};

impl Profile {
    /// The agent does this as it closes a window, and a reader to a window that is still open.
    pub(crate) fn finished_as(self, kind: Kind) -> Self {
        match kind {
            Kind::Cpu => self,
            Kind::Wall => self.mark_blocking(),
            Kind::Await => self.with_await_chains(),
            Kind::Heap => self.without_allocator_frames(),
        }
    }
}
