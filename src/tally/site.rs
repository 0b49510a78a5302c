//! All that keeps one sample apart from another.

use super::stack::Stack;
use crate::label_store::{SampleLabels, Speed};
use crate::os::task::{ThreadId, ThreadName};
use crate::os::thread;
use crate::profile::Marker;

/// Which optional fields of a [`Site`] the user wants.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Distinctions {
    pub threads: bool,
    pub cpus: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum RunState {
    /// On a CPU, or waiting for one.
    Running,
    Sleeping,
    /// A task that has not been woken yet.
    Waiting,
    /// A task that has been woken, and waits for its executor.
    Ready,
}

/// The CPU time of a poll so far, and when it was last recorded, or zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LongPoll {
    pub millis: u32,
    pub earlier_millis: u32,
}

/// Where a sample was taken. What is not known, or not wanted, is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Site {
    pub stack: Stack,
    pub labels: SampleLabels,
    pub thread_name: Option<ThreadName>,
    pub thread: Option<ThreadId>,
    pub cpu: Option<u32>,
    /// Only in wall-clock and await time.
    pub state: Option<RunState>,
    /// Only for waits that are still open.
    pub age_seconds: Option<u32>,
    /// Only in CPU time, where each nanosecond at such a site stands for one poll.
    pub long_poll: Option<LongPoll>,
}

impl Site {
    /// Stands for samples of which nothing is known but why.
    pub(crate) fn missing(marker: Marker) -> Self {
        Stack::missing(marker).into()
    }

    pub(crate) fn with_speed(mut self, speed: Speed) -> Self {
        self.labels.speed = speed;
        self
    }

    pub(crate) fn is_slow(&self) -> bool {
        self.labels.speed == Speed::Slow
    }

    /// With what has become known of its request since.
    pub(crate) fn decided_by_now(self) -> Self {
        let speed = self.labels.speed.by_now();
        self.with_speed(speed)
    }

    /// Whether it is the agent's own doing.
    pub(crate) fn is_agents(&self) -> bool {
        self.thread_name.map_or(self.stack.is_profiler(), thread::is_agents_name)
    }

    /// The memory that keeping it in a hash table takes.
    pub(crate) fn bytes(&self) -> usize {
        2 * size_of::<Self>() + self.stack.bytes() + self.labels.bytes()
    }

    /// The most detailed form of it that a table has room for, which holds `bytes` and may hold `most`.
    ///
    /// From three quarters on, a new site loses its labels' values, then its outer frames, and at last
    /// everything. So a site that is in the table goes on being counted there.
    pub(crate) fn fitted(
        self,
        bytes: usize,
        most: usize,
        is_known: impl Fn(&Self) -> bool,
    ) -> Self {
        /// Enough to get past the allocator's frames.
        const INNERMOST_FRAMES: usize = 12;
        let fits = |site: &Self, eighths: usize| bytes < most / 8 * eighths || is_known(site);
        if fits(&self, 6) {
            return self;
        }
        let labels = self.labels.with_values_replaced(|_, _| false).without_link();
        let unlabelled = Self { labels, thread: None, cpu: None, ..self };
        if fits(&unlabelled, 7) {
            return unlabelled;
        }
        let truncated = Self { stack: unlabelled.stack.truncated(INNERMOST_FRAMES), ..unlabelled };
        if fits(&truncated, 8) { truncated } else { Self::missing(Marker::Lost) }
    }
}

impl From<Stack> for Site {
    fn from(stack: Stack) -> Self {
        Self { stack, ..Self::default() }
    }
}
