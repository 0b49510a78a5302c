//! Keeps the service busy, over a few HTTP connections.

use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

const CONNECTIONS: usize = 8;

/// Returns how long each request took.
pub async fn run(address: SocketAddr, length: Duration) -> io::Result<Vec<Duration>> {
    let began = Instant::now();
    let clients: JoinSet<_> = (0..CONNECTIONS).map(|_| client(address, began, length)).collect();
    let latencies: io::Result<Vec<_>> = clients.join_all().await.into_iter().collect();
    Ok(latencies?.concat())
}

async fn client(
    address: SocketAddr,
    began: Instant,
    length: Duration,
) -> io::Result<Vec<Duration>> {
    let (mut client, mut latencies) = (Client::connect(address).await?, Vec::new());
    while began.elapsed() < length {
        let sent = Instant::now();
        client.ask().await?;
        latencies.push(sent.elapsed());
    }
    Ok(latencies)
}

/// A connection that asks for each route in turn.
pub struct Client {
    connection: BufReader<TcpStream>,
    requests: [String; 3],
}

impl Client {
    pub async fn connect(address: SocketAddr) -> io::Result<Self> {
        let item = |n: usize| json!({ "name": format!("red kettle model {}", n * 35), "count": n });
        let order = json!({ "items": (0..40).map(item).collect::<Vec<_>>() }).to_string();
        let request = |line: &str, body: &str| {
            let headers = format!(
                "host: shop\r\ncontent-type: application/json\r\ncontent-length: {}",
                body.len()
            );
            format!("{line} HTTP/1.1\r\n{headers}\r\n\r\n{body}")
        };
        let requests = [
            request("GET /search/lamp", ""),
            request("POST /orders", &order),
            request("GET /bestsellers", ""),
        ];
        Ok(Self { connection: BufReader::new(TcpStream::connect(address).await?), requests })
    }

    pub async fn ask(&mut self) -> io::Result<()> {
        self.connection.write_all(self.requests[0].as_bytes()).await?;
        self.requests.rotate_left(1);
        skip_response(&mut self.connection).await
    }
}

async fn skip_response(connection: &mut BufReader<TcpStream>) -> io::Result<()> {
    let (mut line, mut body_bytes) = (String::new(), 0);
    while line != "\r\n" {
        line.clear();
        if connection.read_line(&mut line).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if let Some(length) = line.strip_prefix("content-length:") {
            body_bytes = length.trim().parse().map_err(io::Error::other)?;
        }
    }
    connection.read_exact(&mut vec![0; body_bytes]).await.map(drop)
}
