//! A profiler's program. It reads commands a line at a time, and answers each with a line of numbers.
//!
//! | Run as | Command | Answer |
//! |---|---|---|
//! | `service` | `start` | none: the profiler starts |
//! | | `serve MILLIS` | requests a second |
//! | | `offer RATE` | the median, p99 and p99.9 of a window's latencies at that rate, in milliseconds: elapsed, then own |
//! | | `spin MILLIS` | the percentage of the time that interrupts and signals took |
//! | | `switch MILLIS` | the microseconds of a sleep and a wake |
//! | `handler` | `depth FRAMES` | the handler's time for a batch of signals at that depth |
//! | | `serve MILLIS` | the handler's time for each sample of the service |
//! | | `check` | how many signals were sent at the greatest depth, and how many stacks it has |

use std::ffi::c_void;
use std::hint::black_box;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, io, mem, ptr, thread};

use crate::process::millis;
use crate::service::{Latency, Service};
use crate::statistics::Values;
use crate::{interposer, kernel, timer};

/// pilotlight's default.
pub const WINDOW: Duration = Duration::from_secs(15);
/// The peers keep 128 frames at most, some of them their own.
const DEEP: usize = 110;
/// Under half of pilotlight's smallest ring, so that none is lost before its worker comes.
const BATCH: usize = 50;

pub trait Profiler: Sized {
    /// Samples at [`timer::FREQUENCY`], and delivers a profile of each [`WINDOW`] to the
    /// [`folder`] or to the collector in `COLLECTOR`, for as long as the process lives.
    fn run_for_good();

    /// Installs the handler on SIGPROF, with a timer that fires once a second.
    fn start_idling() -> Self;

    /// The details of a signal that the handler answers on the calling thread.
    fn signal_info(&self) -> libc::siginfo_t {
        // SAFETY: zeros are valid.
        unsafe { mem::zeroed() }
    }

    /// Runs `work` with a label in force.
    fn labelled(work: impl FnOnce()) {
        work();
    }

    /// The depth and the count of each stack that was recorded.
    fn stacks(&mut self) -> Vec<(usize, u64)>;
}

pub fn folder() -> PathBuf {
    env::var_os("FOLDER").expect("`compare` sets FOLDER").into()
}

pub fn main<P: Profiler>() {
    extern "C" fn on_thread<P: Profiler>(_: *mut c_void) -> *mut c_void {
        P::labelled(time_handler::<P>);
        black_box(ptr::null_mut())
    }
    match env::args().nth(1).as_deref() {
        Some("service") => serve::<P>(),
        // A bare thread, whose stack starts shallow.
        // SAFETY: the thread takes no argument.
        Some("handler") => unsafe {
            let mut thread = mem::zeroed();
            libc::pthread_create(&mut thread, ptr::null(), on_thread::<P>, ptr::null_mut());
            libc::pthread_join(thread, ptr::null_mut());
        },
        _ => panic!("this program is for `compare` to run"),
    }
}

/// Calls `cut` at the end of each window, on a thread of its own.
pub fn each_window<T: 'static>(start: fn() -> T, cut: fn(T)) {
    thread::spawn(move || {
        let began = Instant::now();
        for window in 1.. {
            let recording = start();
            thread::sleep((WINDOW * window).saturating_sub(began.elapsed()));
            cut(recording);
        }
    });
}

fn commands() -> impl Iterator<Item = (String, u64)> {
    io::stdin().lines().map_while(Result::ok).map(|line| match line.split_once(' ') {
        Some((word, number)) => (word.into(), number.parse().unwrap()),
        None => (line, 0),
    })
}

fn answer(numbers: &[f64]) {
    println!("{}", Vec::from_iter(numbers.iter().map(f64::to_string)).join(" "));
}

fn serve<P: Profiler>() {
    let service = Service::start();
    let mut seed = 0;
    for (command, number) in commands() {
        let length = Duration::from_millis(number);
        match command.as_str() {
            "start" => {
                P::run_for_good();
                answer(&[]);
            }
            "spin" => answer(&[kernel::interrupted_share(length)]),
            "switch" => answer(&[kernel::switch_micros(length)]),
            "offer" => {
                seed += 1;
                let latencies = service.offer(number as f64, WINDOW, seed);
                let quantiles = |time: fn(&Latency) -> Duration| {
                    let times = Values::from_iter(latencies.iter().map(time).map(millis));
                    [0.5, 0.99, 0.999].map(|share| times.quantile(share))
                };
                answer(&[quantiles(|it| it.elapsed), quantiles(|it| it.own)].concat());
            }
            _ => {
                // A second at a time, so that the latencies take the same memory however long it lasts.
                let (began, seconds) = (Instant::now(), number.div_ceil(1000) as u32);
                let requests: usize =
                    (0..seconds).map(|_| service.run(length / seconds).len()).sum();
                answer(&[requests as f64 / began.elapsed().as_secs_f64()]);
            }
        }
    }
}

fn time_handler<P: Profiler>() {
    let (mut profiler, service) = (P::start_idling(), Service::start());
    interposer::install(profiler.signal_info());
    let mut sent_deep = 0;
    for (command, number) in commands() {
        match command.as_str() {
            "depth" => {
                let depth = number as usize;
                let beneath = recurse(0, 0);
                assert_eq!(recurse(depth - beneath, BATCH), depth);
                sent_deep += if depth >= DEEP { BATCH } else { 0 };
                answer(&interposer::take_times());
            }
            "serve" => {
                timer::during(|| service.run(Duration::from_millis(number)));
                answer(&interposer::take_times());
            }
            _ => {
                let deep = profiler.stacks().into_iter().filter(|&(depth, _)| depth >= DEEP);
                answer(&[sent_deep as f64, deep.map(|(_, count)| count as f64).sum()]);
            }
        }
    }
}

/// Goes down by `frames`, and sends the signals. Returns the depth at which they arrive.
#[inline(never)]
fn recurse(frames: usize, signals: usize) -> usize {
    if black_box(frames) > 0 {
        return black_box(recurse(frames - 1, signals));
    }
    let mut stack = [ptr::null_mut(); 256];
    // SAFETY: the signal has a handler, and `backtrace` writes within the array.
    unsafe {
        for _ in 0..black_box(signals) {
            libc::syscall(libc::SYS_tgkill, libc::getpid(), libc::gettid(), timer::signal());
        }
        // The leaf of a sample is `syscall`.
        libc::backtrace(stack.as_mut_ptr(), 256) as usize + 1
    }
}
