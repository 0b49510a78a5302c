//! The program that the delivery tests run. Its first argument picks what it does.
//!
//! A sink of its own prints `window START CPU HEAP` for every window, which is what the tests hold
//! the collector's and the folder's contents against.

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::io::Read;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use pilotlight::agent::{self, Agent, Builder};
use pilotlight::export::{Protocol, Sink, SinkError, Snapshot};
use pilotlight::labels::FutureExt;
use rustls::crypto::{CryptoProvider, ring};

struct Counting;

static HEAP_BYTES: AtomicUsize = AtomicUsize::new(0);
/// The lowest since the last window. A reading of the moment would include another sink's work.
static LEAST_HEAP_BYTES: AtomicUsize = AtomicUsize::new(usize::MAX);

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP_BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promises are those that `System` asks for.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let before = HEAP_BYTES.fetch_sub(layout.size(), Relaxed);
        LEAST_HEAP_BYTES.fetch_min(before - layout.size(), Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Named(&'static str, fn(&Snapshot));

impl Sink for Named {
    fn deliver(&mut self, snapshot: &Snapshot) -> Result<(), SinkError> {
        self.1(snapshot);
        Ok(())
    }

    fn name(&self) -> String {
        self.0.into()
    }
}

fn builder() -> Builder {
    agent::builder().sink(Named("ledger", |snapshot| {
        let profile = snapshot.profile().unwrap();
        let (start, cpu) = (profile.header().time_nanos, profile.total(1));
        println!(
            "window {start} {cpu} {}",
            LEAST_HEAP_BYTES.swap(HEAP_BYTES.load(Relaxed), Relaxed)
        );
    }))
}

/// About a millisecond of work.
#[inline(never)]
fn crunch() {
    black_box((0..2_000_000_u64).fold(0_u64, |sum, n| black_box(sum ^ n)));
}

/// Works in short bursts, until standard input closes, and for at least 100 rounds.
fn work(agent: &Agent) {
    let input = thread::spawn(|| std::io::stdin().read(&mut [0]));
    if std::env::var_os("PILOTLIGHT_LISTEN").is_some() {
        let agent = agent.clone();
        thread::spawn(move || println!("listening {}", listening(&agent)));
    }
    println!("pid {}", std::process::id());
    (0..100).for_each(|_| crunch());
    while !input.is_finished() {
        crunch();
        thread::sleep(Duration::from_millis(8));
    }
}

fn listening(agent: &Agent) -> SocketAddr {
    loop {
        match agent.status().listening {
            Some(address) => return address,
            None => thread::sleep(Duration::from_millis(10)),
        }
    }
}

fn work_and_stop(agent: &Agent) {
    work(agent);
    let began = Instant::now();
    println!("stop: {:?}", agent.stop().map_err(|error| error.kind()));
    println!("seconds to stop = {}\n{}", began.elapsed().as_secs_f64(), agent.status());
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["plain"] => work(&agent::start()),
        ["exit"] => work(&builder().start().unwrap()),
        ["rest"] => {
            builder().start().unwrap();
            println!("pid {}", std::process::id());
            let _ = std::io::stdin().read(&mut [0]);
        }
        ["stop"] => work_and_stop(&builder().start().unwrap()),
        ["bad-code"] => println!("{}", builder().max_stack(0).start().unwrap_err()),
        ["bad-sinks", silent_collector] => {
            let second = agent::builder().environment([("PILOTLIGHT_URL", silent_collector)]);
            let builder = builder()
                .collector(second.protocol(Protocol::Post).into_collector().unwrap())
                .sink(Named("panics", |_| panic!("out of ink")))
                .sink(Named("stuck", |_| thread::sleep(Duration::MAX)));
            work_and_stop(&builder.start().unwrap());
        }
        ["tokio"] => runtime().block_on(in_tokio()),
        ["mounted"] => mounted(),
        ["tasks"] => with_waiting_tasks(),
        ["fork"] => fork_while_listening(),
        ["change", change] => work_around(change),
        ["fragile"] => fragile(),
        ["child"] => parent_and_child(),
        ["leftovers"] => leftovers(),
        ref other => panic!("unknown scenario {other:?}"),
    }
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

/// The host's provider can make no connection, so a push that used it would fail.
async fn in_tokio() {
    work_and_stop(&builder().start().unwrap());
    #[allow(deprecated, reason = "it is the provider that is built")]
    let provider = CryptoProvider { cipher_suites: Vec::new(), ..ring::default_provider() };
    provider.install_default().expect("the agent has installed no provider");
    work_and_stop(&builder().start().unwrap());
    let findings = agent::builder().check(None);
    assert!(findings.iter().all(|finding| finding.verdict == agent::Verdict::Ok), "{findings:?}");
}

fn mounted() {
    let agent = builder().start().unwrap();
    let app = axum::Router::new().nest_service("/admin/profiler", agent.endpoint());
    thread::spawn(|| {
        runtime().block_on(async {
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            println!("listening {}", listener.local_addr().unwrap());
            axum::serve(listener, app).await.unwrap();
        });
    });
    work(&agent);
}

async fn wait_long() {
    tokio::time::sleep(Duration::from_secs(3600)).await;
}

fn with_waiting_tasks() {
    let (agent, runtime) = (agent::start(), runtime());
    (0..50).for_each(|_| drop(runtime.spawn(wait_long().watched())));
    thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    work(&agent);
}

fn fork_while_listening() {
    let agent = builder().start().unwrap();
    let address = listening(&agent);
    let (mut until_parent_ends, parents_end) = std::io::pipe().unwrap();
    let (mut until_child_runs, childs_end) = std::io::pipe().unwrap();
    // SAFETY: the child only closes, reads and exits.
    if unsafe { libc::fork() } == 0 {
        drop((parents_end, childs_end));
        let _ = until_parent_ends.read(&mut [0]);
        // SAFETY: it ends the process.
        unsafe { libc::_exit(0) };
    }
    drop(childs_end);
    assert_eq!(until_child_runs.read(&mut [0]).unwrap(), 0);
    agent.stop().unwrap();
    TcpListener::bind(address).expect("the child does not hold the port");
}

#[inline(never)]
fn before() {
    (0..300).for_each(|_| crunch());
    black_box("before");
}

#[inline(never)]
fn after() {
    (0..300).for_each(|_| crunch());
    black_box("after");
}

fn become_nobody() {
    // SAFETY: no memory is involved.
    assert!(unsafe { libc::setgid(65534) == 0 && libc::setuid(65534) == 0 }, "this needs root");
}

fn work_around(change: &str) {
    if change == "chmod" {
        become_nobody();
    }
    let agent = agent::start();
    before();
    let _ = agent.flush();
    let (folder, temporary) = (agent.status().dir.unwrap(), std::env::temp_dir());
    match change {
        "setuid" => become_nobody(),
        "chroot" => std::os::unix::fs::chroot(temporary).unwrap(),
        "chdir" => std::env::set_current_dir(temporary).unwrap(),
        "chmod" => std::fs::set_permissions(folder, PermissionsExt::from_mode(0o500)).unwrap(),
        "remove" => std::fs::remove_dir_all(folder.parent().unwrap()).unwrap(),
        other => panic!("unknown change {other}"),
    }
    for _ in 0..2 {
        after();
        let _ = agent.flush();
    }
    agent.dump().unwrap();
    println!("dir {}", agent.status().dir.unwrap().display());
}

/// Any write by this thread, to a file or to standard error, ends the process.
fn fragile() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let no_bytes = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the descriptor is open, and the limit outlives the call.
    unsafe {
        libc::dup2(writer.as_raw_fd(), libc::STDERR_FILENO);
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        libc::setrlimit(libc::RLIMIT_FSIZE, &no_bytes);
    }
    let agent = agent::start();
    before();
    assert!(agent.flush().is_err() && agent.stop().is_err());
    assert!(agent.status().sinks.iter().all(|sink| sink.given_up > 0));
}

/// Each records a window, the parent both before and after the fork.
fn parent_and_child() {
    agent::start().flush().unwrap();
    // SAFETY: the agent supports a child that starts its own.
    let child = unsafe { libc::fork() };
    agent::start().stop().unwrap();
    // SAFETY: no status is asked for.
    assert!(child == 0 || unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) } == child);
}

fn leftovers() {
    let count = |folder| std::fs::read_dir(format!("/proc/self/{folder}")).unwrap().count();
    // Tokio opens a pair of sockets for the whole process when its first runtime starts.
    drop(runtime());
    let before = (count("task"), count("fd"));
    for _ in 0..5 {
        let agent = builder().start().unwrap();
        listening(&agent);
        let _ = agent.stop();
    }
    // A thread is still listed for a moment after its last instruction.
    while (count("task"), count("fd")) != before {
        thread::sleep(Duration::from_millis(10));
    }
}
