//! Gives stacks to the time in which threads were seen running.
//!
//! That time is shared out over the same threads' CPU samples, in proportion. It is longer than
//! theirs by the waits for a CPU, which begin wherever a thread happens to be when it is preempted.

use std::time::Duration;

use foldhash::HashMap;

use crate::tally::{RunState, Site, Tally};

/// What threads with no CPU sample were seen running stays as it is, with no stack.
pub(super) fn with_stacks(mut watched: Tally, cpu: &Tally) -> Tally {
    /// Threads that a profile does not tell apart are pooled.
    #[derive(Default)]
    struct Pool {
        cpu: Duration,
        running: Duration,
    }
    let key = |site: &Site| (site.thread_name, site.thread);
    let mut pools = HashMap::<_, Pool>::default();
    for (site, weight) in cpu.iter() {
        pools.entry(key(site)).or_default().cpu += weight.time();
    }

    let mut wall = Tally::default();
    for (site, weight) in watched.drain() {
        match pools.get_mut(&key(&site)) {
            Some(pool) if site.state == Some(RunState::Running) => pool.running += weight.time(),
            _ => wall.add(site, weight),
        }
    }
    for (site, weight) in cpu.iter() {
        let pool = &pools[&key(site)];
        let share = pool.running.mul_f64(weight.time().div_duration_f64(pool.cpu));
        wall.add(Site { state: Some(RunState::Running), long_poll: None, ..site.clone() }, share);
    }
    wall
}

#[cfg(test)]
mod tests {
    use super::RunState::{Running, Sleeping};
    use super::*;
    use crate::os::task::ThreadName;
    use crate::profile::Marker;

    #[test]
    fn running_time_takes_the_stacks_of_its_own_threads() {
        let tally = |entries: &[(&str, Marker, Option<RunState>, u64)]| {
            let mut tally = Tally::default();
            for &(name, stack, state, seconds) in entries {
                let thread_name = Some(ThreadName::from_bytes(name.as_bytes()));
                let site = Site { thread_name, state, ..Site::missing(stack) };
                tally.add(site, Duration::from_secs(seconds));
            }
            tally
        };
        let (x, y, none) = (Marker::Lost, Marker::Truncated, Marker::Unsampled);
        let cpu = tally(&[("a", x, None, 3), ("a", y, None, 1), ("unseen", x, None, 1)]);
        let kept = [("a", x, Some(Sleeping), 5), ("b", none, Some(Running), 7)];
        let watched = tally(&[kept[0], kept[1], ("a", none, Some(Running), 8)]);
        let expected = [kept[0], kept[1], ("a", x, Some(Running), 6), ("a", y, Some(Running), 2)];
        let entries = |mut tally: Tally| tally.drain().collect::<HashMap<_, _>>();
        assert_eq!(entries(with_stacks(watched, &cpu)), entries(tally(&expected)));
    }
}
