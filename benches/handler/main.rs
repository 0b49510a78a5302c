//! What a sample costs above an empty signal handler, beside pprof in the same process.
//!
//! ```sh
//! cargo run --release --manifest-path benches/handler/Cargo.toml
//! ```
//!
//! A thread at a known depth sends itself signals in short batches: one for an empty handler, one for
//! pilotlight's and one for pprof's, over and over. Each figure is the median, over the rounds, of a
//! batch's time less that of the empty handler's batch in the same round.

use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::time::{Duration, Instant};
use std::{mem, ptr};

use pilotlight::agent::{self, Agent, Symbols};
use pilotlight::profile::Kind;

const ROUNDS: usize = 400;
/// Under half of the ring, so that the worker is not woken in the middle.
const BATCH: usize = 50;
/// Signals that warm the caches before each batch, for all three alike.
const WARM_UP: usize = 5;

const EMPTY: c_int = libc::SIGUSR2;
const OURS: c_int = libc::SIGUSR1;
const PPROF: c_int = libc::SIGPROF;

/// The frames that are not recursion: two of the C library's, the thread's function, the
/// measurement, and `syscall`.
const OTHER_FRAMES: usize = 5;

struct Run {
    agent: Agent,
    depth: usize,
    /// Nanoseconds a signal, by round: the empty handler, ours and pprof's.
    times: Vec<[f64; 3]>,
}

fn main() {
    extern "C" fn empty(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {}
    // SAFETY: the handler does nothing. Like both profilers', it asks for the signal's details.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (empty as *const () as usize, libc::SA_SIGINFO);
        libc::sigaction(EMPTY, &action, ptr::null_mut());
    }
    let folder = std::env::temp_dir().join(format!("pilotlight-bench-{}", std::process::id()));

    println!(
        "| depth | empty handler | pilotlight above it | pprof above it | ratio |\n|---|---|---|---|---|"
    );
    let mut starts = Vec::new();
    for depth in [8, 32, 128] {
        let settings = [("SAMPLE_SIGNAL", "SIGUSR1"), ("DUMP_SIGNAL", "none"), ("WINDOW", "1h")];
        let builder = agent::builder()
            .environment(settings.map(|(name, value)| (format!("PILOTLIGHT_{name}"), value)));
        let began = Instant::now();
        let agent = builder.dir(&folder).symbols(Symbols::Names).start().expect("the agent starts");
        starts.push(began.elapsed());
        let peer = pprof::ProfilerGuard::new(1).expect("pprof starts");

        let mut run = Run { agent, depth, times: Vec::new() };
        // A bare thread, so that the depth is known.
        // SAFETY: `run` outlives the thread.
        unsafe {
            let mut thread = mem::zeroed();
            assert_eq!(
                libc::pthread_create(&mut thread, ptr::null(), on_thread, (&raw mut run).cast()),
                0
            );
            libc::pthread_join(thread, ptr::null_mut());
        }
        check_stacks(&run, &peer);
        run.agent.stop().expect("the agent stops");

        let column = |value: fn(&[f64; 3]) -> f64| quartiles(run.times.iter().map(value).collect());
        let (floor, ours, theirs) =
            (column(|t| t[0]), column(|t| t[1] - t[0]), column(|t| t[2] - t[0]));
        let show =
            |[low, median, high]: [f64; 3]| format!("{median:.0} ns ({low:.0} to {high:.0})");
        println!(
            "| {depth} | {} | {} | {} | {:.0} |",
            show(floor),
            show(ours),
            show(theirs),
            theirs[1] / ours[1]
        );
    }
    println!(
        "\nMedians of {ROUNDS} rounds, with the quartiles. The first start() took {:.0?}.",
        starts[0]
    );
    let _ = std::fs::remove_dir_all(folder);
}

extern "C" fn on_thread(run: *mut c_void) -> *mut c_void {
    // SAFETY: `main` has lent us its `Run`.
    let run = unsafe { &mut *run.cast::<Run>() };
    recurse(run.depth - OTHER_FRAMES, run);
    black_box(ptr::null_mut())
}

#[inline(never)]
fn recurse(frames: usize, run: &mut Run) {
    if frames > 1 {
        recurse(frames - 1, run)
    } else {
        measure(run)
    }
    black_box(());
}

#[inline(never)]
fn measure(run: &mut Run) {
    // SAFETY: the calls take no arguments.
    let (process, thread) = unsafe { (libc::getpid(), libc::gettid()) };
    let info = overhear_timer();
    for _ in 0..ROUNDS {
        run.agent.profile(Kind::Cpu, Duration::ZERO).expect("the tables are ready, the ring empty");
        let mut times = [0.0; 3];
        for (time, signal) in times.iter_mut().zip([EMPTY, OURS, PPROF]) {
            let mut began = Instant::now();
            for sent in 0..WARM_UP + BATCH {
                if sent == WARM_UP {
                    began = Instant::now();
                }
                // SAFETY: the kernel reads `info`.
                unsafe {
                    libc::syscall(libc::SYS_rt_tgsigqueueinfo, process, thread, signal, &info)
                };
            }
            *time = began.elapsed().as_nanos() as f64 / BATCH as f64;
        }
        run.times.push(times);
    }
}

/// The agent answers only its own timers, so every signal is a copy of one of theirs.
fn overhear_timer() -> libc::siginfo_t {
    // SAFETY: zeros are valid for all three structures, which outlive the calls.
    unsafe {
        let (mut set, mut info, at_once) = mem::zeroed();
        libc::sigaddset(&mut set, OURS);
        libc::pthread_sigmask(libc::SIG_BLOCK, &set, ptr::null_mut());
        while libc::sigtimedwait(&set, &mut info, &at_once) != OURS {}
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, ptr::null_mut());
        // No overruns, so that a signal counts once.
        (&raw mut info).cast::<c_int>().add(5).write(0);
        info
    }
}

/// Both profilers must have recorded every signal, with its stack.
fn check_stacks(run: &Run, peer: &pprof::ProfilerGuard<'_>) {
    let (sent, recursions) = (ROUNDS * (WARM_UP + BATCH), run.depth - OTHER_FRAMES);
    let profile = run.agent.history(Kind::Cpu).expect("a profile");
    let is_recursion = |&&frame: &&_| {
        profile
            .location(frame)
            .lines
            .iter()
            .any(|line| profile.function_name(line.function).ends_with("::recurse"))
    };
    let right = profile.samples().filter(|sample| {
        sample.stack.len() == run.depth
            && sample.stack.iter().filter(is_recursion).count() == recursions
    });
    let ours: i64 = right.map(|sample| sample.values[0]).sum();
    assert!(ours >= sent as i64, "pilotlight recorded {ours} of {sent} stacks");

    // pprof keeps 128 frames, a few of them its own.
    let report = peer.report().build().expect("a report");
    let is_right = |stack: &pprof::Frames| {
        stack.frames.iter().flatten().filter(|symbol| symbol.name().contains("::recurse")).count()
            >= recursions.min(118)
    };
    let theirs: isize =
        report.data.iter().filter(|(stack, _)| is_right(stack)).map(|(_, count)| count).sum();
    assert!(theirs >= sent as isize, "pprof recorded {theirs} of {sent} stacks");
}

fn quartiles(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values[values.len() * quarter / 4])
}
