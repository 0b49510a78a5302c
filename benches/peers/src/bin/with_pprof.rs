//! pprof as a subject. It has no blocklist, which would drop half of the service's samples.

use harness::subject::{self, Profiler};
use harness::timer::FREQUENCY;
use pprof::ProfilerGuard;
use pprof::protos::Message;

struct Pprof(ProfilerGuard<'static>);

impl Profiler for Pprof {
    fn run_for_good() {
        subject::each_window(
            || ProfilerGuard::new(FREQUENCY.cast_signed()).unwrap(),
            |guard| {
                let profile = guard.report().build().unwrap().pprof().unwrap();
                std::fs::write(subject::folder().join("cpu.pb"), profile.encode_to_vec()).unwrap();
            },
        );
    }

    fn start_idling() -> Self {
        Self(ProfilerGuard::new(1).unwrap())
    }

    fn stacks(&mut self) -> Vec<(usize, u64)> {
        let report = self.0.report().build_unresolved().unwrap();
        report.data.iter().map(|(stack, &count)| (stack.frames.len(), count as u64)).collect()
    }
}

fn main() {
    subject::main::<Pprof>();
}
