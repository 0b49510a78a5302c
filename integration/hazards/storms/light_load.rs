//! Hosts that are far from saturation, or whose time is hard for a task clock to place.

use std::hint::black_box;
use std::io::Read;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{fs, mem, ptr, thread};

use crate::argument;
use crate::system::{allow_descriptors, map_with_guard};
use crate::work::{fact, profiled, repeat_for, spin, thread_cpu};

crate::scenarios![two_halves, bursty_threads, in_and_out_of_the_kernel, agent_bursts];

/// Defines functions that compute for a short time under their own names, with no system call.
macro_rules! spinners {
    ($($name:ident),*) => {$(
        #[inline(never)]
        fn $name(micros: u64) {
            let began = Instant::now();
            while began.elapsed() < Duration::from_micros(micros) {
                spin(1000);
            }
            black_box(stringify!($name));
        }
    )*};
}
spinners!(first_half, second_half, in_a_burst, in_user_mode);

/// Adds the CPU time of each part to its total.
fn measure<const N: usize>(totals: &mut [f64; N], parts: [&mut dyn FnMut(); N]) {
    let mut before = thread_cpu();
    for (total, part) in totals.iter_mut().zip(parts) {
        part();
        let now = thread_cpu();
        *total += now - mem::replace(&mut before, now);
    }
}

/// Sleeps until the monotonic clock is next at `phase` past a multiple of `period`, in microseconds.
/// The kernel's ticks are at multiples of their length too. Returns how late it woke, or `None` if a signal woke it.
fn sleep_to(period: i64, phase: i64) -> Option<Duration> {
    // SAFETY: zeros are a valid time, which the calls write and read.
    unsafe {
        let mut time = mem::zeroed();
        libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time);
        let now = time.tv_sec * 1_000_000 + time.tv_nsec / 1000;
        let at = now + period - (now - phase).rem_euclid(period);
        (time.tv_sec, time.tv_nsec) = (at / 1_000_000, at % 1_000_000 * 1000);
        let due = Instant::now() + Duration::from_micros((at - now) as u64);
        let (clock, flags) = (libc::CLOCK_MONOTONIC, libc::TIMER_ABSTIME);
        (libc::clock_nanosleep(clock, flags, &time, ptr::null_mut()) == 0).then(|| due.elapsed())
    }
}

/// `two_halves ROUNDS HALF LATEST PERIOD+PHASE...`: a thread for each timer, which starts work in two equal
/// halves. A round that the machine starts later than `LATEST` is put off. Times are in microseconds.
fn two_halves() {
    let (rounds, half, latest): (u32, u64, _) =
        (argument(0), argument(1), Duration::from_micros(argument(2)));
    let (totals, interruptions) = (Mutex::new([0.0; 2]), AtomicU32::new(0));
    let run = |timer: String| {
        let (period, phase) = timer.split_once('+').unwrap();
        let (period, phase, mut own) = (period.parse().unwrap(), phase.parse().unwrap(), [0.0; 2]);
        for _ in 0..rounds * 20_000 / period as u32 {
            loop {
                match sleep_to(period, phase) {
                    Some(late) if late <= latest => break,
                    late => interruptions.fetch_add(late.is_none().into(), Relaxed),
                };
            }
            measure(&mut own, [&mut || first_half(half), &mut || second_half(half)]);
        }
        totals.lock().unwrap().iter_mut().zip(own).for_each(|(total, own)| *total += own);
    };
    profiled(|agent| {
        thread::scope(|scope| {
            for timer in std::env::args().skip(5) {
                scope.spawn(|| (run(timer), agent.flush().unwrap()));
            }
        });
    });
    let [first, second] = totals.into_inner().unwrap();
    fact("first_half", first);
    fact("second_half", second);
    fact("interruptions", interruptions.into_inner());
}

/// `bursty_threads BURSTS LENGTH PAUSE`: 2,000 threads that work for a moment after each pause.
fn bursty_threads() {
    let (bursts, length, pause): (u64, u64, u64) = (argument(0), argument(1), argument(2));
    allow_descriptors(u64::MAX);
    let total = Mutex::new(0.0);
    let run = |index: u64| {
        let mut own = [0.0];
        for burst in 1..=bursts {
            let scattered =
                (index * bursts + burst).pow(2).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
            thread::sleep(Duration::from_micros(scattered % (2 * pause)));
            measure(&mut own, [&mut || in_a_burst(length)]);
        }
        *total.lock().unwrap() += own[0];
    };
    profiled(|_| {
        thread::scope(|scope| {
            for index in 0..2000 {
                let builder = thread::Builder::new().stack_size(128 << 10);
                builder.spawn_scoped(scope, move || run(index)).unwrap();
            }
        });
    });
    fact("in_a_burst", total.into_inner().unwrap());
}

/// Goes round three parts, each far shorter than a tick, for the argument's seconds.
fn in_and_out_of_the_kernel() {
    const BYTES: usize = 512 << 10;
    #[inline(never)]
    fn in_system_calls(random: &mut fs::File) {
        (0..16).for_each(|_| _ = black_box(random.read(&mut [0; 4096]).unwrap()));
    }
    #[inline(never)]
    fn in_page_faults(pages: *mut u8) {
        // SAFETY: the pages are this scenario's own.
        unsafe {
            (0..BYTES).step_by(4096).for_each(|at| pages.add(at).write_volatile(1));
            black_box(libc::madvise(pages.cast(), BYTES, libc::MADV_DONTNEED));
        }
    }
    let (mut random, pages) = (fs::File::open("/dev/urandom").unwrap(), map_with_guard(BYTES));
    let mut totals = [0.0; 3];
    profiled(|_| {
        repeat_for(argument(0), || {
            let mut calls = || in_system_calls(&mut random);
            measure(
                &mut totals,
                [&mut || in_user_mode(300), &mut calls, &mut || in_page_faults(pages)],
            );
        });
    });
    let names = ["in_user_mode", "in_system_calls", "in_page_faults"];
    names.into_iter().zip(totals).for_each(|(name, total)| fact(name, total));
}

/// Prints the largest share of a core that the agent's threads take in any 100 ms: as they start, and
/// later, when a thousand threads appear at once.
fn agent_bursts() {
    allow_descriptors(u64::MAX);
    let agent = pilotlight::agent::start();
    let worst_over = |seconds| {
        let (began, mut readings) = (Instant::now(), Vec::new());
        while began.elapsed() < Duration::from_secs(seconds) {
            readings.push((Instant::now(), agent.status().agent_cpu, Instant::now()));
            thread::sleep(Duration::from_millis(10));
        }
        let share = |(index, &(from, before, _)): (usize, &(Instant, Duration, Instant))| {
            let later =
                readings[index..].iter().find(|it| it.0 >= from + Duration::from_millis(100));
            later.map(|&(_, after, to)| (after - before).div_duration_f64(to - from))
        };
        readings.iter().enumerate().filter_map(share).fold(0.0, f64::max)
    };
    fact("starting", worst_over(5));
    thread::sleep(Duration::from_millis(200));
    let before = agent.status().agent_cpu;
    let park = || {
        (0..1000).for_each(|_| {
            drop(thread::Builder::new().stack_size(64 << 10).spawn(|| thread::sleep(Duration::MAX)))
        })
    };
    thread::spawn(park);
    fact("later", worst_over(2));
    fact("work", (agent.status().agent_cpu - before).as_secs_f64());
}
