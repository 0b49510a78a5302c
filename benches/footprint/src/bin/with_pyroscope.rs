//! The example service under pyroscope, which pushes a profile every 10 seconds.

use pyroscope::backend::{BackendConfig, PprofConfig, pprof_backend};
use pyroscope::pyroscope::PyroscopeAgentBuilder;

fn main() {
    footprint::serve(|| {
        #[allow(deprecated)]
        rustls::crypto::ring::default_provider().install_default().unwrap();
        let url = std::env::var("COLLECTOR").unwrap();
        let backend = pprof_backend(PprofConfig { sample_rate: 99 }, BackendConfig::default());
        let builder =
            PyroscopeAgentBuilder::new(url, "service", 99, "pyroscope-rs", "2.1", backend);
        builder.build().unwrap().start().unwrap()
    });
}
