//! One look at one thread.

use std::cell::OnceCell;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use crate::diagnostics::Notices;
use crate::label_store::SampleLabels;
use crate::os::activity::{Activity, OwnMemory, Position};
use crate::os::clock::CpuClock;
use crate::os::task::ThreadId;
use crate::stacks::{Atlas, Chain, Gap, ImageSet, ThreadActivity};
use crate::unwind::{Outcome, Tables, walk_asleep};

/// The code in the process, as the worker last found it.
pub(super) struct Code {
    pub tables: Arc<Tables>,
    pub images: ImageSet,
}

impl Code {
    pub(super) fn of(atlas: &Atlas) -> Self {
        Self { tables: atlas.tables().clone(), images: atlas.loaded().clone() }
    }
}

/// What a look found.
pub(super) struct Sight {
    /// `None` if it cannot be told, as when the process has no descriptor left.
    pub activity: Option<ThreadActivity>,
    pub chain: Chain,
    pub labels: SampleLabels,
}

/// The means to look, for the length of one round.
pub(super) struct Looker<'a> {
    code: &'a Code,
    max_stack: usize,
    notices: &'a Notices,
    memory: OnceCell<Option<OwnMemory>>,
}

impl<'a> Looker<'a> {
    pub(super) fn new(code: &'a Code, max_stack: usize, notices: &'a Notices) -> Self {
        Self { code, max_stack, notices, memory: OnceCell::new() }
    }

    /// `clock` is a fresh reading of the thread's CPU clock. `None` if the thread has ended.
    pub(super) fn look(&self, thread: ThreadId, clock: Duration) -> Option<Sight> {
        let labels = || SampleLabels::of_thread(thread);
        let unseen = || Chain::empty(Gap::Unsampled);
        let position = match self.activity(thread)? {
            Some(Activity::Asleep(position)) => position,
            running_or_unknown => {
                let activity = running_or_unknown.map(|_| ThreadActivity::Running);
                return Some(Sight { activity, chain: unseen(), labels: labels() });
            }
        };
        let (labels, chain) = (labels(), position.and_then(|position| self.walk(position)));
        // A thread that has used no CPU time has changed neither its stack nor its labels. One that
        // woke in the meantime was asleep all the same, or short sleeps would count as running.
        let is_still = CpuClock::of_thread(thread).read()? == clock;
        let chain = chain.filter(|_| is_still).unwrap_or_else(unseen);
        Some(Sight { activity: Some(ThreadActivity::Sleeping), chain, labels })
    }

    /// `None` if the thread has ended, and `Some(None)` if the kernel cannot be asked.
    fn activity(&self, thread: ThreadId) -> Option<Option<Activity>> {
        let has_ended =
            |error: &io::Error| matches!(error.raw_os_error(), Some(libc::ESRCH | libc::ENOENT));
        let error = match Activity::of(thread) {
            Ok(activity) => return Some(Some(activity)),
            Err(error) => error,
        };
        let activity = match Activity::roughly_of(thread) {
            Err(error) if has_ended(&error) => return None,
            activity => activity.ok(),
        };
        // A thread that is just ending has a state, but nothing else.
        if error.raw_os_error() != Some(libc::ESRCH) {
            self.complain(&error);
        }
        Some(activity)
    }

    fn walk(&self, position: Position) -> Option<Chain> {
        let open = || OwnMemory::open().inspect_err(|error| self.complain(error)).ok();
        let memory = self.memory.get_or_init(open).as_ref()?;
        let (frames, outcome) = walk_asleep(&self.code.tables, memory, position, self.max_stack);
        let gap = match outcome {
            Outcome::Root => None,
            Outcome::Truncated => Some(Gap::Truncated),
            Outcome::Failed | Outcome::UnknownCode => Some(Gap::UnwindFailed),
        };
        Some(Chain { images: self.code.images.clone(), frames: frames.into(), gap })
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
