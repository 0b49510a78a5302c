//! Finds the wall-clock samples in which a task kept one of tokio's workers asleep.
//!
//! It goes by the names in a sleeping thread's stack, so the runtime needs no hooks:
//!
//! ```text
//! scheduler  poll  handler  std::thread::sleep      blocking, in handler
//! scheduler  park  epoll_wait                       a worker with nothing to do
//! pool  poll  closure  std::thread::sleep           no scheduler: the blocking pool
//! ```

use super::names::is_primitive_method;
use super::{Label, Line, Profile, Sample, short_name};

pub(crate) const SCHEDULERS: &[&str] = &[
    "tokio::runtime::scheduler::multi_thread::worker::",
    "tokio::runtime::scheduler::current_thread::",
    "tokio::task::local::",
];
const RUNTIME: &[&str] = &["tokio::", "mio::"];
/// Code that waits on its caller's behalf. Names with no path, as in C, count too.
const SYSTEM: &[&str] = &[
    "std::",
    "core::",
    "alloc::",
    "parking_lot::",
    "parking_lot_core::",
    "lock_api::",
    "__rustc::",
];

impl Profile {
    /// Gives the label `blocking` to the samples that deserve it.
    pub(crate) fn mark_blocking(self) -> Self {
        let roles = Roles::of(&self);
        if !self.samples().any(|sample| roles.is_blocking(sample)) {
            return self;
        }
        self.rebuild(|importer| {
            let mark = importer.target.text_label(Label::BLOCKING, "true");
            for sample in self.samples() {
                let mut labels = Vec::from_iter(sample.labels.iter().map(|&it| importer.label(it)));
                labels.extend(roles.is_blocking(sample).then_some(mark));
                let (stack, labels) =
                    (importer.stack(sample.stack), importer.target.label_set(&labels));
                importer.target.add_values(stack, labels, sample.values);
            }
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    System,
    Scheduler,
    /// The worker has handed its tasks to another thread.
    BlockInPlace,
    /// One of the runtime's that polls. With no debug info, it stands for what was inlined into it.
    Poll,
    Runtime,
    /// The program, or a library that is none of the above.
    Program,
}

impl Role {
    fn of(name: &str, file: &str) -> Self {
        let short = short_name(name);
        let path = short.trim_start_matches(['<', '&']).trim_start_matches("mut ");
        let is_in = |prefixes: &[&str]| prefixes.iter().any(|prefix| path.starts_with(prefix));
        match () {
            () if is_in(RUNTIME) && path.contains("block_in_place") => Self::BlockInPlace,
            () if is_in(SCHEDULERS) => Self::Scheduler,
            () if path.starts_with("tokio::") && path.ends_with("::poll") => Self::Poll,
            () if is_in(RUNTIME) => Self::Runtime,
            () if is_in(SYSTEM) || !path.contains("::") || file.starts_with("/rustc/") => {
                Self::System
            }
            () if is_primitive_method(name) => Self::System,
            () => Self::Program,
        }
    }
}

/// The role of each function of a profile.
pub(crate) struct Roles<'a> {
    profile: &'a Profile,
    roles: Vec<Role>,
}

impl<'a> Roles<'a> {
    pub(crate) fn of(profile: &'a Profile) -> Self {
        let roles = (profile.functions()).map(|(id, function)| {
            Role::of(profile.function_name(id), profile.string(function.filename))
        });
        Self { profile, roles: roles.collect() }
    }

    pub(crate) fn of_line(&self, line: Line) -> Role {
        self.roles[line.function.index()]
    }

    /// From the leaf.
    pub(crate) fn frames(&self, sample: Sample<'a>) -> impl Iterator<Item = (Line, Role)> {
        let lines = sample.stack.iter().flat_map(|&id| self.profile.location(id).lines);
        lines.map(|&line| (line, self.of_line(line)))
    }

    pub(crate) fn is_blocking(&self, sample: Sample<'a>) -> bool {
        let state = self.profile.label(sample.labels, Label::STATE);
        let roles = || self.frames(sample).map(|(_, role)| role);
        let sleeper = || roles().find(|&role| role != Role::System);
        state.is_some_and(|state| self.profile.label_text(state) == "sleeping")
            && matches!(sleeper(), Some(Role::Program | Role::Poll))
            && roles().any(|role| role == Role::Scheduler)
            && roles().all(|role| role != Role::BlockInPlace)
    }
}
