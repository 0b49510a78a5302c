//! The example service and its load, both on the calling thread.

#[path = "../../../examples/service/load.rs"]
mod load;
#[path = "../../../examples/service/shop.rs"]
mod shop;

use std::net::SocketAddr;
use std::time::Duration;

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
}
