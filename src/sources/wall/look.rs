//! One look at one thread.

use std::cell::OnceCell;
use std::io;
use std::time::Duration;

use crate::capture::{LoadedCode, confirmed, marker_for};
use crate::diagnostics::Notices;
use crate::label_store::SampleLabels;
use crate::os::activity::{Activity, OwnMemory, Position};
use crate::os::clock::CpuClock;
use crate::os::task::ThreadId;
use crate::profile::Marker;
use crate::tally::{RunState, Site, Stack};
use crate::unwind::walk_asleep;

/// The means to look, for the length of one round.
pub(super) struct Looker<'a> {
    code: &'a LoadedCode,
    max_stack: usize,
    notices: &'a Notices,
    memory: OnceCell<Option<OwnMemory>>,
}

impl<'a> Looker<'a> {
    pub(super) fn new(code: &'a LoadedCode, max_stack: usize, notices: &'a Notices) -> Self {
        Self { code, max_stack, notices, memory: OnceCell::new() }
    }

    /// Finds the stack, the labels and the state. `clock` is a fresh reading of the thread's CPU clock.
    /// `None` if the thread has ended.
    pub(super) fn look(&self, thread: ThreadId, clock: Duration) -> Option<Site> {
        let activity = self.activity(thread)?;
        let unseen =
            Site { labels: SampleLabels::of_thread(thread), ..Site::missing(Marker::Unsampled) };
        let Some(Activity::Asleep(position)) = activity else {
            return Some(Site { state: activity.map(|_| RunState::Running), ..unseen });
        };
        let stack = position.and_then(|position| self.walk(position));
        // A thread that has used no CPU time has changed neither its stack nor its labels. One that
        // woke in the meantime was asleep all the same, or short sleeps would count as running.
        let is_still = CpuClock::of_thread(thread).read()? == clock;
        let stack = stack.filter(|_| is_still).unwrap_or(unseen.stack);
        Some(Site { stack, state: Some(RunState::Sleeping), ..unseen })
    }

    /// `None` if the thread has ended, and `Some(None)` if the kernel cannot be asked, as when the
    /// process has no descriptor left.
    fn activity(&self, thread: ThreadId) -> Option<Option<Activity>> {
        let error = match Activity::of(thread) {
            Ok(activity) => return Some(Some(activity)),
            Err(error) => error,
        };
        let activity = Activity::roughly_of(thread).ok();
        CpuClock::of_thread(thread).read()?;
        // A thread that is just ending has a state, but nothing else.
        if error.raw_os_error() != Some(libc::ESRCH) {
            self.complain(&error);
        }
        Some(activity)
    }

    fn walk(&self, position: Position) -> Option<Stack> {
        let open = || OwnMemory::open().inspect_err(|error| self.complain(error)).ok();
        let memory = self.memory.get_or_init(open).as_ref()?;
        let (frames, outcome) = walk_asleep(&self.code.tables, memory, position, self.max_stack);
        Some(confirmed(&frames.into(), &self.code.generated, &|frames| {
            Stack::new(frames.clone(), marker_for(outcome), |at| self.code.images.image_at(at))
        }))
    }

    fn complain(&self, error: &io::Error) {
        let hint = match error.kind() {
            io::ErrorKind::PermissionDenied => {
                "; a process that has changed its user needs prctl(PR_SET_DUMPABLE, 1)"
            }
            _ => "",
        };
        self.notices.warn_about(
            "sleepers",
            format!("cannot look at sleeping threads through /proc ({error}), so their stacks show as [unsampled]{hint}"),
        );
    }
}
