//! Threads that wait in many ways, for wall-clock profiles.

use std::fs::File;
use std::hint::black_box;
use std::io::{ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Barrier, Mutex, mpsc};
use std::thread::{self, Builder};
use std::time::{Duration, Instant};

use pilotlight::labels;
use pilotlight::profile::Kind;
use pilotlight_integration::{Recorded, Stack};

use crate::work::{burn, burners, callers, fact, profiled, report_share, timed};

crate::scenarios![
    sleepers_beside_hogs,
    renamed_sleepers,
    short_sleeps,
    sleeper_with_no_descriptors,
    timeouts,
    idle_threads,
    sleepers_that_end,
    sleeper_that_is_not_dumpable,
    ways_to_block,
];

burners!(hog);

const MS: Duration = Duration::from_millis(1);

callers!(first_half, second_half, on_a_lock, on_a_channel, on_a_pipe, napping);
callers!(in_a_task, in_the_pool, in_place, with_timeouts);

/// Has a frame of several pages.
#[inline(never)]
fn roomy(work: impl FnOnce()) {
    black_box(&mut [0_u8; 10_000]);
    work();
    black_box(());
}

/// Each thread lives for 2 s, under its own name, and prints how long that really was.
fn sleepers_beside_hogs() {
    const LIFE: Duration = Duration::from_secs(2);
    let repeat = |step: &dyn Fn()| {
        let began = Instant::now();
        while began.elapsed() < LIFE {
            step();
        }
    };
    let (lock, (reader, writer)) = (Mutex::new(()), std::io::pipe().unwrap());
    let lives: [(&str, &(dyn Fn() + Sync)); 9] = [
        ("halves", &|| {
            // The same depth and the same call, so that only the stack's contents differ.
            let sleep = |name| timed(name, &|| thread::sleep(LIFE / 2));
            labels::scope([("half", "1")], || first_half(|| sleep("first_half")));
            labels::scope([("half", "2")], || second_half(|| sleep("second_half")));
        }),
        ("lock", &|| on_a_lock(|| drop(lock.lock()))),
        ("channel", &|| {
            let (_sender, receiver) = mpsc::channel::<()>();
            roomy(|| on_a_channel(|| _ = receiver.recv_timeout(LIFE)));
        }),
        ("pipe", &|| on_a_pipe(|| _ = (&reader).read(&mut [0]))),
        // Shorter than the time between looks, and long enough that few end during one.
        ("naps", &|| repeat(&|| napping(|| thread::sleep(8 * MS)))),
        ("hog 1", &|| repeat(&|| hog(0.001))),
        ("hog 2", &|| repeat(&|| hog(0.001))),
        ("hog 3", &|| repeat(&|| hog(0.001))),
        ("hog 4", &|| repeat(&|| hog(0.001))),
    ];
    profiled(|_| {
        thread::scope(|threads| {
            let held = lock.lock();
            for (name, life) in lives {
                let timed = move || timed(name, life);
                Builder::new().name(name.into()).spawn_scoped(threads, timed).unwrap();
            }
            thread::sleep(LIFE);
            drop((held, writer));
        });
    });
}

/// Each takes its name only after some work, as a new thread seems to when it must wait for a CPU.
fn renamed_sleepers() {
    profiled(|_| {
        thread::scope(|threads| {
            for seconds in [0.06, 0.09, 0.12] {
                threads.spawn(move || {
                    burn(seconds);
                    // SAFETY: reads the name.
                    unsafe { libc::prctl(libc::PR_SET_NAME, c"late".as_ptr()) };
                    napping(|| thread::sleep(1000 * MS));
                });
            }
        });
    });
}

/// Each sleep takes about as long as a look at the thread.
fn short_sleeps() {
    let awake_nanos = || {
        let times = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap();
        times.split(' ').take(2).map(|nanos| nanos.parse::<f64>().unwrap()).sum::<f64>()
    };
    profiled(|_| {
        let (began, before) = (Instant::now(), awake_nanos());
        while began.elapsed() < 1500 * MS {
            thread::sleep(Duration::from_micros(10));
        }
        fact("share asleep", 1.0 - (awake_nanos() - before) / began.elapsed().as_nanos() as f64);
    });
}

fn sleeper_with_no_descriptors() {
    profiled(|_| {
        timed("life", &|| {
            thread::sleep(200 * MS);
            let few = libc::rlimit { rlim_cur: 64, rlim_max: 64 };
            // SAFETY: reads the limit.
            unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &few) };
            let mut files = Vec::new();
            // The agent may be holding one at first.
            for _ in 0..100 {
                files.extend(std::iter::from_fn(|| File::open("/dev/null").ok()));
                thread::sleep(10 * MS);
            }
        });
    });
}

fn timeouts() {
    let read_in_vain = || {
        let (mut socket, _peer) = UnixStream::pair().unwrap();
        socket.set_read_timeout(Some(100 * MS)).unwrap();
        for _ in 0..3 {
            assert_eq!(socket.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
            assert_eq!(socket.read_exact(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
            // SAFETY: there are no descriptors to read or write.
            assert_eq!(unsafe { libc::poll(std::ptr::null_mut(), 0, 50) }, 0);
        }
    };
    profiled(|_| with_timeouts(read_in_vain));
}

fn idle_threads() {
    const THREADS: usize = 1000;
    let end = Barrier::new(THREADS + 1);
    thread::scope(|threads| {
        for _ in 0..THREADS {
            let idle = Builder::new().name("idle".into()).stack_size(64 << 10);
            idle.spawn_scoped(threads, || end.wait()).unwrap();
        }
        profiled(|agent| {
            // Until the threads have been still for long enough to count as idle.
            agent.profile(Kind::Wall, 1000 * MS).unwrap();
            let (began, before) = (Instant::now(), agent.status().agent_cpu);
            let profile = agent.profile(Kind::Wall, 2000 * MS).unwrap();
            let used = agent.status().agent_cpu - before;
            report_share(used.div_duration_f64(began.elapsed()));
            let is_waiting = |stack: &Stack| stack.thread == "idle" && stack.has("wait");
            let idle = Recorded::of([&profile]).only(is_waiting);
            fact("idle threads", idle.total() * 1e9 / profile.header().duration_nanos as f64);
        });
        end.wait();
    });
}

/// Stacks this large are unmapped as soon as their threads have been joined.
fn sleepers_that_end() {
    profiled(|_| {
        let began = Instant::now();
        while began.elapsed() < 1000 * MS {
            let spawn =
                |_| Builder::new().stack_size(64 << 20).spawn(|| napping(|| thread::sleep(MS)));
            let threads: Vec<_> = (0..8).map(spawn).collect();
            threads.into_iter().for_each(|thread| thread.unwrap().join().unwrap());
        }
    });
}

/// As after a change of user. Profiles stay in memory, since that user may not write the folder.
fn sleeper_that_is_not_dumpable() {
    const NOBODY: libc::uid_t = 65_534;
    // SAFETY: both change only the process's credentials. The first fails unless it is root's.
    unsafe {
        libc::setuid(NOBODY);
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
    }
    let profile = pilotlight::agent::start().profile(Kind::Wall, 500 * MS).unwrap();
    let main = Recorded::of([&profile]).only(|stack| stack.thread == "host");
    main.assert_share("asleep, with no stack", 0.8, |stack| {
        stack.label("state") == "sleeping" && stack.functions.is_empty()
    });
    // SAFETY: ends the process, without delivering.
    unsafe { libc::_exit(0) };
}

/// Sleeps in tasks of both kinds of runtime, and in the places that are meant for it.
fn ways_to_block() {
    let nap = || thread::sleep(300 * MS);
    let (lock, done) = (&*Box::leak(Box::new(Mutex::new(()))), AtomicBool::new(false));
    profiled(|_| {
        thread::scope(|threads| {
            threads.spawn(|| {
                let mut single = tokio::runtime::Builder::new_current_thread();
                single.enable_time().build().unwrap().block_on(async {
                    tokio::spawn(async move { napping(nap) }).await.unwrap();
                    while !done.load(Ordering::Relaxed) {
                        tokio::time::sleep(20 * MS).await;
                    }
                });
            });
            let mut multi = tokio::runtime::Builder::new_multi_thread();
            let runtime = multi.worker_threads(5).enable_time().build().unwrap();
            let held = lock.lock();
            // A file whose data is slow to come.
            let (reader, writer) = std::io::pipe().unwrap();
            let mut file = File::from(OwnedFd::from(reader));
            let tasks = [
                runtime.spawn(async move { on_a_pipe(|| _ = file.read(&mut [0])) }),
                runtime.spawn(async move { in_a_task(nap) }),
                runtime.spawn(async { on_a_lock(|| drop(lock.lock())) }),
                runtime.spawn(async move { tokio::task::block_in_place(|| in_place(nap)) }),
                runtime.spawn(async { burn(0.05) }),
                runtime.spawn_blocking(move || in_the_pool(nap)),
            ];
            nap();
            drop((held, writer));
            tasks.into_iter().for_each(|task| runtime.block_on(task).unwrap());
            done.store(true, Ordering::Relaxed);
        });
    });
}
