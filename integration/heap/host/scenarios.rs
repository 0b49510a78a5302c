use std::alloc::{Layout, alloc, dealloc};
use std::cell::Cell;
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::Duration;
use std::{mem, thread};

use pilotlight::agent::{self, Agent};
use pilotlight::labels;
use pilotlight::profile::Kind;

use crate::preloaded::Preloaded;
use crate::{on_call, variety};

/// So many intervals that such a block is always sampled, and stands for itself alone.
const LARGE: usize = 32 << 20;

pub fn run(scenario: &str) {
    println!("allocator {}", Preloaded::name());
    match scenario {
        "mixed_sizes" => mixed_sizes(),
        "odd_blocks" => odd_blocks(),
        "storm" => storm(),
        "fork" => fork(),
        "fork_before_start" => fork_before_start(),
        "overflow" => overflow(),
        "grow" => grow(),
        "spin" => spin(),
        "spike" => on_call::spike(),
        "foreign_leak" => on_call::foreign_leak(),
        "leak_and_return" => on_call::leak_and_return(),
        "requests" => variety::requests(false),
        "requests_with_ids" => variety::requests(true),
        "reloads" => variety::reloads(),
        "recordings" => variety::recordings(),
        _ => panic!("unknown scenario"),
    }
}

/// Defines functions that allocate under their own names.
macro_rules! sites {
    ($($name:ident),*) => {$(
        #[inline(never)]
        fn $name(size: usize) -> Vec<u8> {
            // Keeps the functions from being merged.
            black_box(stringify!($name));
            black_box(Vec::with_capacity(size))
        }
    )*};
}
sites!(tiny, small, medium, large, huge, before_main_starts_it, before_the_tables, labelled);
sites!(handed_over, in_teardown, refused_to_grow, churned, in_parent, in_child, kept, passing);

/// Returns once the agent has emptied the ring.
fn catch_up(agent: &Agent) {
    agent.profile(Kind::Heap, Duration::ZERO).unwrap();
}

/// Ends with a window that has what is in use now: the last one looks back to before the shutdown.
fn flush_and_stop(agent: &Agent) {
    agent.flush().unwrap();
    agent.stop().unwrap();
}

/// Keeps a quarter of each size for one window, and has freed it all by the next.
fn mixed_sizes() {
    type Site = fn(usize) -> Vec<u8>;
    const ROUNDS: usize = 16;
    let sites: [(&str, Site, usize, usize); 5] = [
        ("tiny", tiny, 16, 100_000),
        ("small", small, 1000, 2000),
        ("medium", medium, 32 << 10, 60),
        ("large", large, 1 << 20, 8),
        ("huge", huge, 100 << 20, 1),
    ];
    let (agent, mut kept) = (agent::start(), Vec::new());
    for round in 0..ROUNDS {
        for (_, site, size, count) in sites {
            kept.extend((0..count).map(|_| site(size)).filter(|_| round % 4 == 0));
            catch_up(&agent);
        }
    }
    for (name, _, size, count) in sites {
        println!("{name} size = {size}\n{name} count = {}", count * ROUNDS);
    }
    agent.flush().unwrap();
    agent.dump().unwrap();
    drop(kept);
    flush_and_stop(&agent);
}

fn odd_blocks() {
    struct AllocatesWhenDropped;
    impl Drop for AllocatesWhenDropped {
        fn drop(&mut self) {
            drop(in_teardown(LARGE));
            mem::forget(in_teardown(LARGE));
        }
    }
    thread_local!(static LAST_WORDS: Cell<Option<AllocatesWhenDropped>> = const { Cell::new(None) });

    let first = (before_main_starts_it(LARGE), before_main_starts_it(LARGE)).0;
    let agent = agent::start();
    let second = before_the_tables(LARGE);
    if agent.status().state != agent::State::Running {
        return;
    }
    catch_up(&agent);

    let mut resized = passing(LARGE);
    resized.extend(b"contents");
    grown(&mut resized);
    shrunk(&mut resized);
    assert_eq!(resized, b"contents");
    let mut unchanged = refused_to_grow(LARGE);
    assert!(unchanged.try_reserve_exact(1 << 60).is_err());
    let mut freed_later = refused_to_grow(LARGE);
    assert!(freed_later.try_reserve_exact(1 << 60).is_err());
    drop(freed_later);

    let zeros = zeroed();
    assert!(zeros.iter().step_by(1 << 16).all(|&byte| byte == 0));
    over_aligned();
    let block = handed_over(LARGE);
    thread::spawn(move || drop(block)).join().unwrap();
    thread::spawn(|| LAST_WORDS.set(Some(AllocatesWhenDropped))).join().unwrap();
    let with_labels = labels::scope([("route", "/cart")], || labelled(LARGE));
    let deep = recurse(40);

    flush_and_stop(&agent);
    black_box((first, second, resized, unchanged, zeros, with_labels, deep));
}

#[inline(never)]
fn grown(block: &mut Vec<u8>) {
    block.reserve_exact(3 * LARGE - block.len());
    black_box(block);
}

#[inline(never)]
fn shrunk(block: &mut Vec<u8>) {
    block.shrink_to(2 * LARGE);
    black_box(block);
}

#[inline(never)]
fn zeroed() -> Vec<u8> {
    black_box(vec![0; LARGE])
}

/// Frees one block and keeps another.
#[inline(never)]
fn over_aligned() {
    let layout = Layout::from_size_align(LARGE, 1 << 16).unwrap();
    // SAFETY: the layout has a size, and the block is freed with it.
    let blocks = unsafe { black_box([alloc(layout), alloc(layout)]) };
    assert!(blocks.iter().all(|block| !block.is_null() && block.addr() % layout.align() == 0));
    // SAFETY: as above.
    unsafe { dealloc(blocks[0], layout) };
}

#[inline(never)]
fn recurse(depth: u32) -> Vec<u8> {
    black_box(if depth > 1 { recurse(depth - 1) } else { kept(LARGE) })
}

/// Threads free each other's blocks, far faster than the agent can count them, under CPU sampling.
fn storm() {
    const BATCHES: usize = 400;
    let agent = agent::start();
    catch_up(&agent);
    thread::scope(|scope| {
        for _ in 0..3 {
            let (send, receive) = mpsc::sync_channel::<[Vec<u8>; 250]>(4);
            let allocate = move || {
                (0..BATCHES).for_each(|_| send.send([1024; 250].map(churned)).unwrap());
            };
            scope.spawn(|| labels::scope([("job", "storm")], allocate));
            scope.spawn(|| receive.into_iter().for_each(drop));
        }
    });
    println!("bytes = {}", 3 * BATCHES * 250 * 1024);
    flush_and_stop(&agent);
    println!("{}", agent.status());
}

/// Forks while another thread is sampled all the time. The last child starts an agent of its own.
fn fork() {
    static DONE: AtomicBool = AtomicBool::new(false);
    const CHILDREN: usize = 20;
    let agent = agent::start();
    catch_up(&agent);
    let mut inherited = vec![in_parent(LARGE), in_parent(LARGE)];
    let busy = thread::spawn(|| {
        while !DONE.load(Relaxed) {
            drop(churned(64 << 10));
        }
    });
    for child in 1..=CHILDREN {
        // SAFETY: the child takes no lock that the other thread takes, but for the C library's.
        let pid = unsafe { libc::fork() };
        if pid == 0 {
            inherited.pop();
            drop(passing(LARGE));
            if child == CHILDREN {
                let agent = agent::builder().service("child").start().unwrap();
                catch_up(&agent);
                mem::forget(in_child(LARGE));
                flush_and_stop(&agent);
            }
            // SAFETY: it ends the process.
            unsafe { libc::_exit(0) };
        }
        let mut status = -1;
        // SAFETY: writes `status`.
        assert_eq!((unsafe { libc::waitpid(pid, &mut status, 0) }, status), (pid, 0));
    }
    DONE.store(true, Relaxed);
    busy.join().unwrap();
    flush_and_stop(&agent);
}

/// As a server does that forks its workers once it is set up.
fn fork_before_start() {
    let _inherited = in_parent(LARGE);
    // SAFETY: there is no other thread.
    if unsafe { libc::fork() } == 0 {
        let _own = in_child(LARGE);
        agent::start().stop().unwrap();
    } else {
        // SAFETY: the status is not wanted.
        unsafe { libc::wait(std::ptr::null_mut()) };
    }
}

/// At an interval of 1 KiB, holds more sampled blocks than the table does, and then frees them.
fn overflow() {
    let agent = agent::start();
    catch_up(&agent);
    let blocks = Vec::from_iter((0..110_000).map(|_| kept(1024)));
    agent.flush().unwrap();
    drop(blocks);
    flush_and_stop(&agent);
    println!("untracked = {}", agent.status().heap_samples_untracked);
}

/// For each line of input, allocates two blocks and fills the one that it keeps.
fn grow() {
    let agent = agent::start();
    catch_up(&agent);
    while std::env::var_os("PILOTLIGHT_LISTEN").is_some() && agent.status().listening.is_none() {
        thread::sleep(Duration::from_millis(5));
    }
    agent.status().listening.inspect(|address| println!("listening {address}"));
    for (step, _) in std::io::stdin().lines().enumerate() {
        drop(passing(LARGE));
        let mut block = kept(4 * LARGE);
        block.resize(4 * LARGE, 1);
        mem::forget(black_box(block));
        agent.flush().unwrap();
        println!("step {step}");
    }
}

fn spin() {
    #[inline(never)]
    fn spin_for_ever() {
        loop {
            black_box(());
        }
    }
    agent::start();
    thread::spawn(spin_for_ever);
    std::io::stdin().lines().for_each(drop);
}
