//! Accepts every push, on loopback.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::spawn;

pub struct Collector {
    url: String,
    pushes: Arc<AtomicUsize>,
}

impl Collector {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let pushes = Arc::<AtomicUsize>::default();
        let counter = pushes.clone();
        spawn(move || {
            for connection in listener.incoming().flatten() {
                let counter = counter.clone();
                spawn(move || answer(connection, &counter));
            }
        });
        Self { url, pushes }
    }

    /// What tells a subject to push here.
    pub fn variable(&self) -> (&str, &str) {
        ("COLLECTOR", &self.url)
    }

    pub fn pushes(&self) -> usize {
        self.pushes.load(Relaxed)
    }
}

fn answer(connection: TcpStream, pushes: &AtomicUsize) -> io::Result<()> {
    let (mut connection, mut line, mut body_bytes) = (BufReader::new(connection), String::new(), 0);
    while connection.read_line(&mut line)? > 0 {
        if let Some(length) = line.to_lowercase().strip_prefix("content-length:") {
            body_bytes = length.trim().parse().map_err(io::Error::other)?;
        } else if line == "\r\n" {
            connection.read_exact(&mut vec![0; body_bytes])?;
            pushes.fetch_add(1, Relaxed);
            connection.get_mut().write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")?;
        }
        line.clear();
    }
    Ok(())
}
