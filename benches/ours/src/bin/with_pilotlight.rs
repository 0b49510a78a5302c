//! pilotlight as a subject, with its default settings.

use std::mem;

use harness::subject::{self, Profiler};
use pilotlight::agent::{self, Agent, CpuClock};
use pilotlight::labels;
use pilotlight::profile::Kind;

struct Pilotlight(Agent);

impl Profiler for Pilotlight {
    fn run_for_good() {
        let builder = agent::builder();
        match std::env::var("COLLECTOR") {
            Ok(url) => builder.url(url).start(),
            Err(_) => builder.dir(subject::folder()).start(),
        }
        .unwrap();
    }

    fn start_idling() -> Self {
        let builder = agent::builder().dir(subject::folder()).cpu_frequency(1);
        Self(builder.history(std::time::Duration::from_secs(3600)).start().unwrap())
    }

    /// The agent answers only its own clocks, so this is a copy of one of their signals.
    fn signal_info(&self) -> libc::siginfo_t {
        while self.0.status().cpu_clock.is_none() {
            std::thread::yield_now();
        }
        let is_task = self.0.status().cpu_clock == Some(CpuClock::Task);
        let signal = if is_task { libc::SIGURG } else { libc::SIGPROF };
        // SAFETY: zeros are valid for all three structures, which outlive the calls.
        unsafe {
            // SIGPROF stays blocked. By it the agent would find the samples far ahead of the clock.
            let (mut set, mut info, at_once) = mem::zeroed();
            [libc::SIGPROF, signal].into_iter().for_each(|it| _ = libc::sigaddset(&mut set, it));
            libc::pthread_sigmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
            while libc::sigtimedwait(&set, &mut info, &at_once) != signal {
                (0..100_000).for_each(|round| _ = std::hint::black_box(round));
            }
            if !is_task {
                // No overruns, so that a signal counts once.
                (&raw mut info).cast::<libc::c_int>().add(5).write(0);
            }
            // The tables are ready once the worker answers.
            self.0.flush().unwrap();
            info
        }
    }

    fn labelled(work: impl FnOnce()) {
        let span = labels::Labels::span(1, 2);
        labels::scope(span.with([("route", "/cart"), ("tenant", "acme")]), work);
    }

    fn stacks(&mut self) -> Vec<(usize, u64)> {
        let profile = self.0.history(Kind::Cpu).unwrap();
        let labelled = profile.samples().filter(|sample| {
            sample.labels.iter().any(|label| profile.string(label.key) == "tenant")
        });
        labelled.map(|sample| (sample.stack.len(), sample.values[0] as u64)).collect()
    }
}

fn main() {
    subject::main::<Pilotlight>();
}
