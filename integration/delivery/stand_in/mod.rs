//! A loopback server that speaks each collector's protocol and refuses what the real one refuses.
//!
//! Nothing here uses pilotlight's own types: pprof files and Pyroscope's messages are decoded with
//! those of the `pyroscope` crate, and OTLP with those of `opentelemetry-proto`.

mod alloy;
mod converted;
pub mod grafana;
mod http;
mod otlp;
mod parca;
pub mod pprof;
mod pyroscope;

use std::collections::BTreeMap;
use std::io::{self, BufReader};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

pub use self::alloy::Alloy;
pub use self::http::{Request, Response};
pub use self::pyroscope::RateLimit;

pub type Labels = BTreeMap<String, String>;

/// A profile that was accepted.
#[derive(Clone, Debug, Default)]
pub struct Window {
    /// What Pyroscope lists it under.
    pub name: String,
    /// As Pyroscope writes it: `process_cpu:cpu:nanoseconds:cpu:nanoseconds` without the name.
    pub profile_type: String,
    pub labels: Labels,
    pub start_nanos: i64,
    pub duration_nanos: i64,
    pub samples: Vec<Sample>,
    /// What it takes of the tenant's rate.
    pub charged_bytes: usize,
    /// By OTLP, the type of each function's frames, and the attributes of each image.
    pub frame_types: Labels,
    pub images: BTreeMap<String, Labels>,
}

impl Window {
    pub fn total(&self) -> i64 {
        self.samples.iter().map(|sample| sample.cpu_nanos).sum()
    }
}

#[derive(Clone, Debug)]
pub struct Sample {
    /// Leaf first.
    pub functions: Vec<String>,
    pub labels: Labels,
    /// The ids of the trace and of the span, in hexadecimal. They are not among the labels.
    pub link: Option<(String, String)>,
    pub cpu_nanos: i64,
}

/// The CPU time of each window, by its start. One that came twice counts twice.
pub fn cpu_by_window(windows: &[Window]) -> BTreeMap<i64, i64> {
    let mut totals = BTreeMap::new();
    for window in windows {
        for sample in window.samples.iter().filter(|sample| sample.cpu_nanos != 0) {
            *totals.entry(window.start_nanos).or_default() += sample.cpu_nanos;
        }
    }
    totals
}

/// What to do with a request.
#[derive(Clone)]
pub enum Answer {
    /// Decode it, check it, and store it or refuse it.
    AsTheRealOne,
    With(Response),
    /// Keep the connection open and say nothing.
    Hang,
    /// Close the connection.
    HangUp,
    /// Store it, then close the connection.
    LoseTheReply,
}

type Script = Box<dyn FnMut(usize, &Request) -> Answer + Send>;

pub struct State {
    script: Script,
    pub requests: Vec<Request>,
    pub windows: Vec<Window>,
    pub refusals: Vec<String>,
    pub rate_limit: RateLimit,
    has_ended: bool,
}

pub struct StandIn {
    listener: TcpListener,
    state: Arc<Mutex<State>>,
}

/// A listener whose port stays taken even while it does not listen, which needs an explicit bind.
pub fn reserve_port() -> TcpListener {
    loop {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        if let Ok(listener) = TcpListener::bind(address) {
            return listener;
        }
    }
}

pub fn set_listening(listener: &TcpListener, is_listening: bool) {
    let socket = listener.as_raw_fd();
    // SAFETY: the descriptor is open, and neither call takes a pointer.
    unsafe {
        if is_listening {
            libc::listen(socket, 128)
        } else {
            libc::shutdown(socket, libc::SHUT_RD)
        };
    }
}

impl StandIn {
    pub fn start() -> Self {
        Self::scripted(|_, _| Answer::AsTheRealOne)
    }

    /// `script` gets each request with its number, from 0.
    pub fn scripted(script: impl FnMut(usize, &Request) -> Answer + Send + 'static) -> Self {
        let (script, requests, windows, refusals) = (Box::new(script), vec![], vec![], vec![]);
        let rate_limit = RateLimit::new(pyroscope::BURST_BYTES, 4 << 20);
        let state = State { script, requests, windows, refusals, rate_limit, has_ended: false };
        let stand_in = Self { listener: reserve_port(), state: Arc::new(Mutex::new(state)) };
        let (listener, state) = (stand_in.listener.try_clone().unwrap(), stand_in.state.clone());
        thread::spawn(move || {
            while !state.lock().unwrap().has_ended {
                let Ok((stream, _)) = listener.accept() else {
                    thread::sleep(Duration::from_millis(5));
                    continue;
                };
                let state = state.clone();
                thread::spawn(move || serve(stream, &state));
            }
        });
        stand_in
    }

    pub fn port(&self) -> u16 {
        self.listener.local_addr().unwrap().port()
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port())
    }

    /// The URL to give an agent that speaks `protocol`.
    pub fn url_for(&self, protocol: &str) -> String {
        self.url() + if protocol == "post" { "/upload" } else { "" }
    }

    pub fn answer(&self, answer: Answer) {
        self.state().script = Box::new(move |_, _| answer.clone());
    }

    pub fn refuse_connections(&self, refuses: bool) {
        if refuses {
            self.answer(Answer::HangUp);
        }
        set_listening(&self.listener, !refuses);
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// What was stored. Fails if anything was refused.
    pub fn windows(&self) -> Vec<Window> {
        let state = self.state();
        assert_eq!(state.refusals, [""; 0]);
        state.windows.clone()
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        if let Ok(mut state) = self.state.lock() {
            state.has_ended = true;
        }
        set_listening(&self.listener, false);
    }
}

fn serve(stream: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let mut reader = BufReader::new(&stream);
    loop {
        let request = Request::read(&mut reader)?;
        let mut state = state.lock().unwrap();
        let number = state.requests.len();
        state.requests.push(request.clone());
        let response = match (state.script)(number, &request) {
            Answer::AsTheRealOne => state.receive(&request),
            Answer::With(response) => response,
            Answer::Hang => continue,
            Answer::HangUp => return Ok(()),
            Answer::LoseTheReply => {
                state.receive(&request);
                return Ok(());
            }
        };
        drop(state);
        response.write(&stream)?;
    }
}

impl State {
    fn receive(&mut self, request: &Request) -> Response {
        type Receive = fn(&Request) -> Result<Vec<Window>, String>;
        type Reply = fn(Option<&str>) -> Response;
        let (receive, reply): (Receive, Reply) = match request.path() {
            _ if request.method != "POST" => return Response::new(405),
            "/push.v1.PusherService/Push" => (pyroscope::receive, pyroscope::reply),
            "/parca.profilestore.v1alpha1.ProfileStoreService/WriteRaw" => {
                (parca::receive, parca::reply)
            }
            "/v1development/profiles" => (otlp::receive, otlp::reply),
            "/upload" => (|request| Ok(vec![pprof::read(&request.body)?]), pyroscope::reply),
            // As Parca does.
            _ => return Response::new(200).body("text/html", "<title>A web UI</title>"),
        };
        match receive(request) {
            Ok(windows) => {
                // What came before the profile that passes the limit stays stored.
                for window in windows {
                    if !self.rate_limit.allows(window.charged_bytes) {
                        return Response::new(429).body("text/plain", "over the rate or the burst");
                    }
                    self.windows.push(window);
                }
                reply(None)
            }
            Err(reason) => {
                let response = reply(Some(&reason));
                self.refusals.push(reason);
                response
            }
        }
    }
}

fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

/// Labels with Prometheus' names, none of them twice.
fn valid_labels(pairs: impl IntoIterator<Item = (String, String)>) -> Result<Labels, String> {
    let mut labels = Labels::new();
    for (name, value) in pairs {
        let is_valid = name.starts_with(|first: char| !first.is_ascii_digit())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        require(is_valid && name.len() <= 1024, &format!("invalid label name {name:?}"))?;
        require(value.len() <= 2048, "a label's value is too long")?;
        require(labels.insert(name, value).is_none(), "duplicate label name")?;
    }
    Ok(labels)
}
