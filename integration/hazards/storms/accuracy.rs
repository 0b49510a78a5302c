//! Hosts that know, by the kernel's clocks, how much CPU time each part of them used.

use std::hint::black_box;
use std::io::Read;
use std::sync::{Arc, Barrier, Mutex};
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::argument;
use crate::inject::count_timers;
use crate::system::{beside, status_field};
use crate::work::{burners, fact, profiled, repeat_for, report_share, start_and_wait, thread_cpu};

crate::scenarios![
    equal_work,
    unequal_threads,
    short_lived_threads,
    in_the_c_library,
    many_idle_threads,
    idle
];

burners!(work, long_lived, short_one, short_other);

/// The second argument's seconds of work, shared among the first argument's threads.
fn equal_work() {
    let (threads, seconds): (u32, f64) = (argument(0), argument(1));
    let start = Barrier::new(threads as usize + 1);
    thread::scope(|scope| {
        let share = || (start.wait(), work(seconds / f64::from(threads)));
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(share)).collect();
        profiled(|_| {
            start.wait();
            workers.into_iter().for_each(|worker| _ = worker.join().unwrap());
        });
    });
}

/// Four threads are there before the agent, and four start once it has long settled down.
fn unequal_threads() {
    let start = Arc::new(Barrier::new(5));
    let spawn = |index: u32| {
        let start = start.clone();
        let body = move || {
            index.is_multiple_of(2).then(|| start.wait());
            work(0.8 + 0.06 * f64::from(index));
            fact(&format!("thread {index}"), thread_cpu());
        };
        thread::Builder::new().name(format!("thread {index}")).spawn(body).unwrap()
    };
    let early = [0, 2, 4, 6].map(spawn);
    profiled(|_| {
        start.wait();
        thread::sleep(Duration::from_millis(600));
        [1, 3, 5, 7].map(spawn).into_iter().chain(early).for_each(|thread| thread.join().unwrap());
    });
}

/// Threads of 2 ms, two kinds in the ratio 2:1, beside one that lasts.
fn short_lived_threads() {
    let lasting = Mutex::new(0.0);
    let stay_busy = || {
        long_lived(0.01);
        *lasting.lock().unwrap() = thread_cpu();
    };
    profiled(|_| {
        beside(&[&stay_busy], || {
            for kind in [short_one, short_one, short_other].repeat(argument::<usize>(0) / 3) {
                thread::spawn(move || kind(0.002)).join().unwrap();
            }
            fact("process timers", count_timers("pid."));
        });
    });
    fact("long", lasting.into_inner().unwrap());
}

fn in_the_c_library() {
    /// Time in the kernel is sampled by the ticks. With 400 of them, a part's deviation is about 1%.
    const EACH: f64 = 1.6;
    #[inline(never)]
    fn copy_and_allocate() {
        let block = vec![1_u8; 100_000];
        repeat_for(EACH, || {
            (0..50).for_each(|size| drop(black_box(black_box(&block[..size * size * 40]).to_vec())))
        });
    }
    #[inline(never)]
    fn read_the_clock() {
        repeat_for(EACH, || (0..1000).for_each(|_| _ = black_box(Instant::now())));
    }
    /// Each call lasts many periods.
    #[inline(never)]
    fn call_the_kernel() {
        let (mut random, mut block) = (fs::File::open("/dev/urandom").unwrap(), vec![0; 16 << 20]);
        repeat_for(EACH, || _ = black_box(random.read(&mut block).unwrap()));
    }
    profiled(|_| {
        let parts: [(_, fn()); 3] = [
            ("copy_and_allocate", copy_and_allocate),
            ("read_the_clock", read_the_clock),
            ("call_the_kernel", call_the_kernel),
        ];
        for (name, part) in parts {
            let before = thread_cpu();
            part();
            fact(name, thread_cpu() - before);
        }
    });
}

/// Prints the share of a core that the agent's threads use over one window of a long run.
fn many_idle_threads() {
    for index in 0..2000 {
        let nap = move || loop {
            thread::sleep(Duration::from_millis(4000 + index));
        };
        thread::Builder::new().stack_size(64 << 10).spawn(nap).unwrap();
    }
    let agent = start_and_wait();
    // Its start is not what is measured, and giving so many threads their clocks outlasts the tables.
    thread::sleep(Duration::from_secs(3));
    agent.flush().unwrap();
    let (before, began) = (agent.status(), Instant::now());
    thread::sleep(Duration::from_secs(15));
    while agent.status().windows == before.windows {
        thread::sleep(Duration::from_millis(200));
    }
    let after = agent.status();
    assert!(after.threads > 2000, "{after}");
    report_share((after.agent_cpu - before.agent_cpu).div_duration_f64(began.elapsed()));
}

/// Prints how often the agent's threads wake in a second.
fn idle() {
    let wakes = || -> u64 {
        let tasks = fs::read_dir("/proc/self/task")
            .unwrap()
            .map(|task| task.unwrap().path().join("status"));
        let statuses = tasks.map(|path| path.to_str().unwrap().to_owned());
        let agents =
            statuses.filter(|status| status_field(status, "Name:").starts_with("pilotlight"));
        agents
            .map(|status| status_field(&status, "voluntary_ctxt_switches:").parse::<u64>().unwrap())
            .sum()
    };
    start_and_wait();
    thread::sleep(Duration::from_millis(600));
    let (before, began) = (wakes(), Instant::now());
    thread::sleep(Duration::from_secs(2));
    fact("wakes", (wakes() - before) as f64 / began.elapsed().as_secs_f64());
}
