//! The example service and its load, both on the calling thread.

#[path = "../../../examples/service/load.rs"]
mod load;
#[path = "../../../examples/service/shop.rs"]
mod shop;

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

pub struct Service {
    runtime: Runtime,
    address: SocketAddr,
}

impl Service {
    pub fn start() -> Self {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        runtime.spawn(axum::serve(listener, shop::router()).into_future());
        Self { runtime, address }
    }

    /// Keeps the thread busy for that long, and returns the latency of each request.
    pub fn run(&self, length: Duration) -> Vec<Duration> {
        self.runtime.block_on(load::run(self.address, length)).unwrap()
    }

    /// Sends `rate` requests a second, at random moments that `seed` decides, and sleeps in between.
    /// Returns the time from when each was due to its answer, so a stall counts for all who wait.
    pub fn offer(&self, rate: f64, length: Duration, mut seed: u64) -> Vec<Duration> {
        let mut client = self.runtime.block_on(load::Client::connect(self.address)).unwrap();
        let (began, mut due, mut latencies) = (Instant::now(), Duration::ZERO, Vec::new());
        while due < length {
            std::thread::sleep(due.saturating_sub(began.elapsed()));
            self.runtime.block_on(client.ask()).unwrap();
            latencies.push(began.elapsed() - due);
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let fraction = ((seed >> 11) + 1) as f64 / (1_u64 << 53) as f64;
            due += Duration::from_secs_f64(-fraction.ln() / rate);
        }
        latencies
    }
}
