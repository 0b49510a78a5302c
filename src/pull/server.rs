//! A port of the endpoint's own, served by one thread.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use http_body::Body;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time;

use super::endpoint::Endpoint;
use crate::diagnostics;
use crate::os::monitor::Monitor;
use crate::os::{self, inherit::ClosedInChildren};

/// Further callers wait in the kernel's queue, where they cost the host no descriptor.
const MAX_CONNECTIONS: usize = 64;
const MAX_HEAD_BYTES: usize = 16 << 10;
const TIME_TO_ASK: Duration = Duration::from_secs(5);
const TIME_TO_READ: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Dropping it closes the port without waiting.
pub(crate) struct Server(Arc<Control>);

#[derive(Default)]
struct Control {
    state: Monitor<PortState>,
    stop: Notify,
}

#[derive(Default)]
struct PortState {
    listening: Option<io::Result<SocketAddr>>,
    has_ended: bool,
}

impl Control {
    fn fail(&self, address: SocketAddr, error: io::Error, outlook: &str) {
        let error = io::Error::other(format!("cannot listen on {address}: {error}"));
        let message = format!("{error}{outlook}");
        if !matches!(self.state.lock().listening.replace(Err(error)), Some(Err(_))) {
            diagnostics::warn(message);
        }
    }
}

impl Server {
    /// Returns at once. A port that is taken is tried again, since whoever has it is often the
    /// process that this one replaces.
    pub(crate) fn start(address: SocketAddr, endpoint: Endpoint) -> Self {
        let control = Arc::new(Control::default());
        let threads_end = Arc::clone(&control);
        let started = os::thread::spawn(c"pilotlight-pull", move || {
            if let Err(error) = run(address, endpoint, &threads_end) {
                threads_end.fail(address, error, "");
            }
            threads_end.state.update(|state| state.has_ended = true);
        });
        if let Err(error) = started {
            control.fail(address, error, "");
            control.state.lock().has_ended = true;
        }
        Self(control)
    }

    /// Where it listens, or why it does not. `None` before its first try and once it is stopped.
    pub(crate) fn listening(&self) -> Option<Result<SocketAddr, String>> {
        let state = self.0.state.lock();
        state.listening.as_ref().map(|found| found.as_ref().copied().map_err(ToString::to_string))
    }

    /// Closes the port and every connection, and waits for that until `deadline`.
    pub(crate) fn stop(&self, deadline: Instant) {
        self.0.stop.notify_one();
        drop(self.0.state.wait(Some(deadline), |state| state.has_ended));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.stop.notify_one();
    }
}

fn run(address: SocketAddr, endpoint: Endpoint, control: &Control) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let serve = async { accept(listen(address, control).await, endpoint).await };
    runtime.block_on(race(control.stop.notified(), serve));
    control.state.lock().listening = None;
    Ok(())
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

async fn listen(address: SocketAddr, control: &Control) -> ClosedInChildren<TcpListener> {
    let mut pause = Duration::from_millis(100);
    loop {
        match ClosedInChildren::open(|| bind(address)) {
            Ok(listener) => {
                control.state.lock().listening = Some(listener.local_addr());
                return listener;
            }
            Err(error) => control.fail(address, error, "; will keep trying"),
        }
        time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

async fn accept(listener: ClosedInChildren<TcpListener>, endpoint: Endpoint) {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(permit) = Arc::clone(&room).acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely, which trying again at once would not cure.
            time::sleep(Duration::from_millis(250)).await;
            continue;
        };
        let connection = serve(stream, endpoint.clone());
        tokio::spawn(async move {
            connection.await;
            drop(permit);
        });
    }
}

/// Answers one request, and hangs up on a client that is slow to ask or to read.
async fn serve(stream: TcpStream, endpoint: Endpoint) {
    #[derive(Clone, Copy, PartialEq, PartialOrd)]
    enum Stage {
        Asking,
        Working,
        Reading,
    }
    let (stage, mut seen) = watch::channel(Stage::Asking);
    let service = service_fn(|request: http::Request<Incoming>| async {
        let (head, mut body) = request.into_parts();
        // Closing with a body unread would reset the connection under the response.
        while let Some(Ok(_)) = poll_fn(|context| Pin::new(&mut body).poll_frame(context)).await {}
        stage.send_replace(Stage::Working);
        let response = endpoint.clone().answer(head).await;
        stage.send_replace(Stage::Reading);
        Ok::<_, Infallible>(response)
    });
    let connection = http1::Builder::new()
        .keep_alive(false)
        .max_buf_size(MAX_HEAD_BYTES)
        .header_read_timeout(None)
        .serve_connection(TokioIo::new(stream), service);
    let patience = async {
        if time::timeout(TIME_TO_ASK, seen.wait_for(|&at| at > Stage::Asking)).await.is_ok() {
            drop(seen.wait_for(|&at| at > Stage::Working).await);
            time::sleep(TIME_TO_READ).await;
        }
    };
    race(connection, patience).await;
}

/// Ends when either does.
async fn race(first: impl Future, second: impl Future) {
    let (mut first, mut second) = (pin!(first), pin!(second));
    poll_fn(|context| {
        let has_ended =
            first.as_mut().poll(context).is_ready() || second.as_mut().poll(context).is_ready();
        if has_ended { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}
