//! pyroscope as a subject.

use harness::subject::{self, Profiler};
use harness::timer::FREQUENCY;
use pyroscope::backend::{
    BackendConfig, BackendImpl, BackendReady, BackendUninitialized, PprofConfig, ReportData,
    pprof_backend,
};
use pyroscope::pyroscope::PyroscopeAgentBuilder;

struct Pyroscope(BackendImpl<BackendReady>);

fn backend(sample_rate: u32) -> BackendImpl<BackendUninitialized> {
    pprof_backend(PprofConfig { sample_rate }, BackendConfig::default())
}

impl Profiler for Pyroscope {
    fn run_for_good() {
        #[allow(deprecated)]
        rustls::crypto::ring::default_provider().install_default().unwrap();
        let (url, backend) = (std::env::var("COLLECTOR").unwrap(), backend(FREQUENCY));
        let builder =
            PyroscopeAgentBuilder::new(url, "service", FREQUENCY, "pyroscope-rs", "2.1", backend);
        std::mem::forget(
            builder.upload_interval(subject::WINDOW).build().unwrap().start().unwrap(),
        );
    }

    fn start_idling() -> Self {
        Self(backend(1).initialize().unwrap())
    }

    fn stacks(&mut self) -> Vec<(usize, u64)> {
        let ReportData::Reports(reports) = self.0.report().unwrap().data else { return Vec::new() };
        let stacks = reports.iter().flat_map(|report| report.iter());
        stacks.map(|(stack, &count)| (stack.iter().count(), count as u64)).collect()
    }
}

fn main() {
    subject::main::<Pyroscope>();
}
