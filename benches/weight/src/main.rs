//! Each feature links one profiler, with all that it takes to get a profile out.

fn main() {
    #[cfg(feature = "pilotlight-lean")]
    pilotlight::agent::start();

    #[cfg(feature = "pprof")]
    {
        use pprof::protos::Message;
        let report = pprof::ProfilerGuard::new(99).unwrap().report().build().unwrap();
        std::hint::black_box(report.pprof().unwrap().encode_to_vec());
    }

    #[cfg(feature = "pyroscope-lean")]
    {
        use pyroscope::{backend::pprof_backend, pyroscope::PyroscopeAgentBuilder as Builder};
        let backend = pprof_backend(Default::default(), Default::default());
        let builder = Builder::new("http://127.0.0.1:4040", "weight", 99, "rust", "2.1", backend);
        builder.build().unwrap().start().unwrap();
    }
}
