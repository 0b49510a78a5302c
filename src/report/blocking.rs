//! Sums the samples that blocked one of tokio's workers by the place in the program that slept.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Event;
use super::own_code::{Boundary, OwnCode, StackFrame, stack_frames};
use crate::profile::blocking::{Role, Roles};
use crate::profile::{Label, Profile, Sample, short_name};

/// A place where tasks made a worker sleep.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct BlockingSite {
    /// The innermost function of the program's own, or else of a dependency's.
    pub function: String,
    pub file: String,
    /// The line of the call, or 0.
    pub line: i64,
    pub callee: String,
    /// The time lost.
    pub value: i64,
    /// That time by the program's labels, the most first. Threads and spans are not told apart.
    pub by_labels: Vec<(BTreeMap<String, String>, i64)>,
}

/// The sites in a wall-clock profile at which tokio's workers slept inside a task, the worst first.
pub fn blocking_sites(event: Event<'_>, own: &OwnCode) -> Vec<BlockingSite> {
    let (profile, roles) = (event.profile, Roles::of(event.profile));
    let boundary = Boundary::new(profile, own);
    let mut sites = BTreeMap::<_, BTreeMap<_, i64>>::new();
    for (sample, slept) in event.samples() {
        // The agent's mark outlives the frames that it went by, which may have been pruned since.
        if profile.label(sample.labels, Label::BLOCKING).is_some() || roles.is_blocking(sample) {
            let by_labels = sites.entry(site(profile, sample, &roles, &boundary)).or_default();
            let value = by_labels.entry(programs_labels(profile, sample)).or_default();
            *value = value.saturating_add(slept);
        }
    }
    let finish = |(site, by_labels): (_, BTreeMap<_, i64>)| {
        let value = by_labels.values().copied().fold(0, i64::saturating_add);
        let mut by_labels = Vec::from_iter(by_labels);
        by_labels.sort_by_key(|&(_, value)| Reverse(value));
        BlockingSite { value, by_labels, ..site }
    };
    let mut sites: Vec<_> = sites.into_iter().map(finish).collect();
    sites.sort_by_key(|site| Reverse(site.value));
    sites
}

pub(super) fn programs_labels(profile: &Profile, sample: Sample<'_>) -> BTreeMap<String, String> {
    let named = sample.labels.iter().map(|label| (profile.string(label.key), label.value));
    let own =
        named.filter(|(key, _)| !Label::RESERVED.contains(key) && !Label::LINKS.contains(key));
    own.map(|(key, value)| (key.into(), profile.label_text(value).into())).collect()
}

/// The site of a stack, with no time yet.
pub(super) fn site(
    profile: &Profile,
    sample: Sample<'_>,
    roles: &Roles<'_>,
    boundary: &Boundary<'_>,
) -> BlockingSite {
    let role = |(_, line): &StackFrame| line.map_or(Role::System, |line| roles.of_line(line));
    let frames = stack_frames(profile, sample.stack).filter(|(_, line)| line.is_some());
    let task = Vec::from_iter(frames.take_while(|frame| role(frame) != Role::Scheduler));
    let in_library = || task.iter().position(|frame| role(frame) != Role::System);
    let at = boundary.innermost_own(&task).or_else(in_library);
    let at = at.unwrap_or(task.len().saturating_sub(1));
    let Some(caller @ (_, Some(line))) = task.get(at).copied() else { return Default::default() };
    let name = |frame| short_name(&boundary.name(frame)).into_owned();
    let file = profile.string(profile.function(line.function).filename).to_owned();
    let callee = boundary.callee(&task[..at]).map(name).unwrap_or_default();
    BlockingSite { function: name(caller), file, line: line.line, callee, ..Default::default() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::blocking::SCHEDULERS;
    use crate::profile::testing::profile_of;

    const POLL: &str = "tokio::runtime::task::raw::poll";

    fn profile() -> Profile {
        let pool = format!("tokio::runtime::blocking::pool::Inner::run {POLL}");
        let worker = format!("{pool} {}Context::run", SCHEDULERS[0]);
        let single = format!("app::main {}CoreGuard::block_on", SCHEDULERS[1]);
        let asleep = "std::thread::sleep nanosleep state=sleeping";
        let lines = [
            format!("{worker} {POLL} app::get {asleep} route=/a thread_name=x 1"),
            format!("{worker} {POLL} app::get {asleep} route=/a span_id=01 2"),
            format!("{worker} {POLL} app::get {asleep} route=/b 4"),
            format!("{single} app::load std::fs::read read state=sleeping 8"),
            format!("{worker} {POLL} {asleep} 16"),
            format!("{worker} {POLL} app::get state=running 100"),
            format!("{worker} tokio::runtime::driver::Driver::park epoll_wait state=sleeping 100"),
            format!("{worker} std::sync::Condvar::wait syscall state=sleeping 100"),
            format!("{single} mio::poll::Poll::poll epoll_wait state=sleeping 100"),
            format!("{worker} {POLL} app::get tokio::task::spawn::spawn {asleep} 100"),
            format!("{worker} {POLL} app::get {}block_in_place app::f {asleep} 100", SCHEDULERS[0]),
            format!("{pool} app::get {asleep} 100"),
        ];
        profile_of(&lines.each_ref().map(String::as_str))
    }

    fn sites(profile: &Profile) -> Vec<BlockingSite> {
        blocking_sites(Event::new(profile, Some("0")).unwrap(), &OwnCode::find(&[profile], &[]))
    }

    fn summary(profile: &Profile) -> Vec<String> {
        let line =
            |site: &BlockingSite| format!("{} {} {}", site.function, site.callee, site.value);
        sites(profile).iter().map(line).collect()
    }

    #[test]
    fn only_a_task_that_sleeps_on_a_scheduler_blocks() {
        let inlined = format!("{POLL} std::thread::sleep 16");
        assert_eq!(
            summary(&profile()),
            [&inlined, "app::load std::fs::read 8", "app::get std::thread::sleep 7"]
        );
        let route = |route: &str| BTreeMap::from([("route".to_owned(), route.to_owned())]);
        assert_eq!(sites(&profile())[2].by_labels, [(route("/b"), 4), (route("/a"), 3)]);
    }

    #[test]
    fn the_mark_outlives_the_runtimes_frames() {
        let marked = profile().mark_blocking();
        assert_eq!(marked.total(0), profile().total(0));
        let values = |profile| Vec::from_iter(sites(profile).iter().map(|s| s.value));
        assert_eq!(values(&crate::report::fold_runtime(&marked)), [16, 8, 7]);
    }
}
