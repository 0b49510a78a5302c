//! Gives stacks to the time in which threads were seen running.
//!
//! That time is shared out over the same threads' CPU samples, in proportion. It is longer than
//! theirs by the waits for a CPU, which begin wherever a thread happens to be when it is preempted.

use std::time::Duration;

use foldhash::HashMap;

use crate::stacks::{Place, Tally, ThreadActivity};

/// What threads with no CPU sample were seen running stays as it is, with no stack.
pub(super) fn with_stacks(watched: Tally, cpu: &Tally) -> Tally {
    /// Threads that a profile does not tell apart are pooled.
    #[derive(Default)]
    struct Pool {
        cpu: Duration,
        running: Duration,
    }
    let key = |place: &Place| (place.thread_name, place.thread);
    let mut pools = HashMap::<_, Pool>::default();
    for (_, place, time) in cpu.entries() {
        pools.entry(key(place)).or_default().cpu += time;
    }

    let mut wall = Tally::default();
    wall.loaded = cpu.loaded.clone();
    for ((chain, place), time) in watched.into_entries() {
        match pools.get_mut(&key(&place)) {
            Some(pool) if place.activity == Some(ThreadActivity::Running) => pool.running += time,
            _ => wall.add(chain, place, time),
        }
    }
    for (chain, place, time) in cpu.entries() {
        let pool = &pools[&key(place)];
        let place = Place { activity: Some(ThreadActivity::Running), ..place.clone() };
        wall.add(chain.clone(), place, pool.running.mul_f64(time.div_duration_f64(pool.cpu)));
    }
    wall
}

#[cfg(test)]
mod tests {
    use super::ThreadActivity::{Running, Sleeping};
    use super::*;
    use crate::os::task::ThreadName;
    use crate::stacks::{Chain, Gap};

    #[test]
    fn running_time_takes_the_stacks_of_its_own_threads() {
        let tally = |entries: &[(&str, Gap, Option<ThreadActivity>, u64)]| {
            let mut tally = Tally::default();
            for &(name, stack, activity, seconds) in entries {
                let thread_name = Some(ThreadName::from_bytes(name.as_bytes()));
                let place = Place { thread_name, activity, ..Place::default() };
                tally.add(Chain::empty(stack), place, Duration::from_secs(seconds));
            }
            tally
        };
        let (x, y, none) = (Gap::Lost, Gap::Truncated, Gap::Unsampled);
        let cpu = tally(&[("a", x, None, 3), ("a", y, None, 1), ("unseen", x, None, 1)]);
        let kept = [("a", x, Some(Sleeping), 5), ("b", none, Some(Running), 7)];
        let watched = tally(&[kept[0], kept[1], ("a", none, Some(Running), 8)]);
        let expected = [kept[0], kept[1], ("a", x, Some(Running), 6), ("a", y, Some(Running), 2)];
        let entries = |tally: Tally| tally.into_entries().collect::<HashMap<_, _>>();
        assert_eq!(entries(with_stacks(watched, &cpu)), entries(tally(&expected)));
    }
}
