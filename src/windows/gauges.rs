//! Reads what the system knows of the process as a whole, for each window's [gauges](Gauge).

use std::collections::VecDeque;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::os::cgroup::Cgroup;
use crate::os::task::{ThreadId, ThreadName};
use crate::os::{pace, process, sort, thread};
use crate::profile::{Gauge, Header};

/// A thread's wait takes some 15 µs to read. Among more threads, each has its turn in a later window.
const THREADS_IN_A_WINDOW: usize = 64;
/// Listing threads costs too, so among more than these it is done only every few windows.
const LISTED_IN_A_WINDOW: usize = 512;
/// How far back the last window looks for the resident size from before the shutdown.
const SHUTDOWN: Duration = Duration::from_secs(2);

pub(super) struct Gauges {
    /// Stands for `/`.
    root: PathBuf,
    cgroups: Vec<(Cgroup, Duration)>,
    /// Each thread's wait so far, in the order of their ids.
    threads: Vec<(ThreadId, Thread)>,
    last_read: Option<ThreadId>,
    /// The windows that are to pass before the next listing.
    skips: usize,
    recent_sizes: VecDeque<(Instant, i64)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Thread {
    /// It is older than the agent, and has not been read.
    Old,
    New,
    Hosts {
        waited: u64,
    },
    Agents,
}

/// What the process lacked in one window.
#[derive(Clone, Copy)]
pub(super) struct CpuShortage {
    run_queue_wait: Option<u64>,
    throttled: Option<Duration>,
}

impl CpuShortage {
    pub(super) fn write(self, header: &mut Header) {
        header.set_gauge(Gauge::RunQueueWait, self.run_queue_wait.map(u64::cast_signed));
        header.set_gauge(Gauge::Throttled, self.throttled.map(|it| it.as_nanos() as i64));
    }
}

impl Gauges {
    pub(super) fn new(root: PathBuf) -> Self {
        let with_time = |cgroup: Cgroup| cgroup.throttled().map(|time| (cgroup, time));
        let cgroups = Cgroup::lineage(&root, "cpu").into_iter().filter_map(with_time).collect();
        let (threads, last_read, skips, recent_sizes) = Default::default();
        let mut gauges = Self { root, cgroups, threads, last_read, skips, recent_sizes };
        gauges.run_queue_wait(Thread::Old);
        gauges
    }

    pub(super) fn resident(&mut self) -> Option<i64> {
        let statm = fs::read_to_string(self.root.join("proc/self/statm")).ok()?;
        let pages: i64 = statm.split(' ').nth(1)?.parse().ok()?;
        let bytes = pages.saturating_mul(process::auxiliary(libc::AT_PAGESZ).cast_signed());
        // Each is dated by the next reading, up to which it may have held.
        let now = Instant::now();
        self.recent_sizes.back_mut().into_iter().for_each(|(until, _)| *until = now);
        self.recent_sizes.retain(|&(until, size)| now - until < SHUTDOWN && size > bytes);
        self.recent_sizes.push_back((now, bytes));
        Some(bytes)
    }

    /// The most of the last few seconds.
    pub(super) fn resident_before_shutdown(&mut self) -> Option<i64> {
        self.resident().and(self.recent_sizes.front().map(|&(_, size)| size))
    }

    /// Since the last call.
    pub(super) fn cpu_shortage(&mut self) -> CpuShortage {
        let since = |(cgroup, before): &mut (Cgroup, Duration)| {
            let now = cgroup.throttled()?;
            Some(now.saturating_sub(std::mem::replace(before, now)))
        };
        // A pod and its container may both have a limit, and be stopped at the same time.
        let throttled = self.cgroups.iter_mut().filter_map(since).max();
        CpuShortage { throttled, run_queue_wait: self.run_queue_wait(Thread::New) }
    }

    /// Threads that have not been seen before count as `unknown`. One that has ended takes its wait along.
    fn run_queue_wait(&mut self, unknown: Thread) -> Option<u64> {
        if self.skips > 0 {
            self.skips -= 1;
            return None;
        }
        let tasks = self.root.join("proc/self/task");
        let ids = fs::read_dir(&tasks).ok()?.flatten();
        let ids = ids.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(ThreadId));
        let known = |id| self.threads.binary_search_by_key(&id, |&(id, _)| id);
        self.threads =
            ids.map(|id| known(id).map_or((id, unknown), |at| self.threads[at])).collect();
        sort::by_key(&mut self.threads, |&(id, _)| id);
        self.skips = self.threads.len() / LISTED_IN_A_WINDOW;
        let next = self.threads.partition_point(|&(id, _)| Some(id) <= self.last_read);
        let (earlier, later) = self.threads.split_at_mut(next);
        let hosts = later.iter_mut().chain(earlier).filter(|(_, state)| *state != Thread::Agents);
        let mut sum = None;
        for (id, state) in hosts.take(THREADS_IN_A_WINDOW) {
            pace::step();
            self.last_read = Some(*id);
            let read = |file| fs::read_to_string(tasks.join(format!("{}/{file}", id.0))).ok();
            let is_agents = |name: String| {
                thread::is_agents_name(ThreadName::from_bytes(name.trim_end().as_bytes()))
            };
            if matches!(state, Thread::Old | Thread::New) && read("comm").is_some_and(is_agents) {
                *state = Thread::Agents;
            } else if let Some(waited) =
                read("schedstat").and_then(|it| it.split(' ').nth(1)?.parse().ok())
            {
                let before = match std::mem::replace(state, Thread::Hosts { waited }) {
                    Thread::Hosts { waited } => waited,
                    Thread::New => 0,
                    _ => waited,
                };
                *sum.get_or_insert(0) += waited.saturating_sub(before);
            }
        }
        sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_count_from_the_start_once_each_however_many_threads_there_are() {
        let root = tempfile::tempdir().unwrap();
        let write = |file: &str, text: String| {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        let wait = |thread: u64, nanos: u64| {
            write(&format!("proc/self/task/{thread}/schedstat"), format!("7 {nanos} 7\n"))
        };
        let throttle = |group: &str, micros: u64| {
            write(
                &format!("cgroup/{group}/cpu.stat"),
                format!("nr_throttled 1\nthrottled_usec {micros}\n"),
            )
        };
        write("proc/self/cgroup", "0::/pod/shop\n".into());
        write("proc/self/mountinfo", "30 24 0:26 / /cgroup rw - cgroup2 cgroup2 rw\n".into());
        wait(1, 1000);
        [("pod", 50), ("pod/shop", 50)]
            .into_iter()
            .for_each(|(group, micros)| throttle(group, micros));
        let mut gauges = Gauges::new(root.path().into());

        wait(1, 1005);
        (2..102).for_each(|thread| wait(thread, 10));
        [("pod", 57), ("pod/shop", 53)]
            .into_iter()
            .for_each(|(group, micros)| throttle(group, micros));
        let windows = [(); 3].map(|()| gauges.cpu_shortage());
        assert_eq!(windows.iter().filter_map(|it| it.run_queue_wait).sum::<u64>(), 1005);
        assert_eq!(windows.map(|it| it.throttled.unwrap().as_micros()), [7, 0, 0]);
    }
}
