//! The example service and its load, both on the calling thread.

#[path = "../../../examples/service/load.rs"]
mod load;
#[path = "../../../examples/service/shop.rs"]
mod shop;

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

use crate::process::{process_cpu, thread_cpu};

pub struct Latency {
    pub elapsed: Duration,
    /// What it would be on a core that nothing else interrupts: only the time of the process's own
    /// threads counts, for the request and for those that it waited behind.
    pub own: Duration,
}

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
    /// Returns their latencies, each from when it was due, so a stall counts for all who wait.
    pub fn offer(&self, rate: f64, length: Duration, mut seed: u64) -> Vec<Latency> {
        let mut client = self.runtime.block_on(load::Client::connect(self.address)).unwrap();
        let (began, mut due, mut latencies) = (Instant::now(), Duration::ZERO, Vec::new());
        let mut free_at = Duration::ZERO;
        while due < length {
            let (process, thread) = (process_cpu(), thread_cpu());
            std::thread::sleep(due.saturating_sub(began.elapsed()));
            let (late, woken) = (began.elapsed().saturating_sub(due), process_cpu());
            let others = (woken - process).saturating_sub(thread_cpu() - thread);
            self.runtime.block_on(client.ask()).unwrap();
            free_at = free_at.max(due) + late.min(others) + (process_cpu() - woken);
            latencies.push(Latency { elapsed: began.elapsed() - due, own: free_at - due });
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let fraction = ((seed >> 11) + 1) as f64 / (1_u64 << 53) as f64;
            due += Duration::from_secs_f64(-fraction.ln() / rate);
        }
        latencies
    }
}
