//! What one attempt leaves for the next: how much of its window was accepted, and how large to send.

use super::window_id::WindowId;

#[derive(Clone, Copy)]
pub(super) struct Progress {
    window: Option<WindowId>,
    /// How many of that window's requests the collector has accepted. They are not sent again.
    pub(super) accepted: usize,
    pub(super) limit: ByteLimit,
}

impl Progress {
    pub(super) fn new(most_bytes: usize) -> Self {
        Self { window: None, accepted: 0, limit: ByteLimit::new(most_bytes) }
    }

    pub(super) fn begin(&mut self, window: WindowId) {
        if self.window.replace(window) != Some(window) {
            self.accepted = 0;
        }
    }

    pub(super) fn finish(&mut self) {
        self.accepted = 0;
        self.limit.grow();
    }
}

/// The size to which windows are folded. A 429 means "not now", but also "never this much at once", so
/// repeated ones halve it. Each delivery doubles it again.
#[derive(Clone, Copy)]
pub(super) struct ByteLimit {
    configured: usize,
    current: usize,
    was_refused: bool,
    must_halve: bool,
}

impl ByteLimit {
    /// A collector that refuses this little does not mind the size.
    const LEAST: usize = 16 << 10;

    pub(super) fn new(configured: usize) -> Self {
        Self { configured, current: configured, was_refused: false, must_halve: false }
    }

    pub(super) fn too_many_requests(&mut self) {
        self.must_halve = self.was_refused || self.current < self.configured;
        self.was_refused = true;
    }

    pub(super) fn for_window_of(&mut self, bytes: usize) -> usize {
        if std::mem::take(&mut self.must_halve) {
            self.current = (self.current.min(bytes) / 2).max(Self::LEAST).min(self.configured);
        }
        self.current
    }

    fn grow(&mut self) {
        let current = self.current.saturating_mul(2).min(self.configured);
        *self = Self { current, ..Self::new(self.configured) };
    }
}
