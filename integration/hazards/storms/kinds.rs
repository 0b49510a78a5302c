//! Hosts for each kind of profile and for labels, lean enough to build for any platform.

use std::future::{pending, poll_fn};
use std::hint::black_box;
use std::io::Read;
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Builder};
use std::time::{Duration, Instant};

use pilotlight::labels::{self, FutureExt, Labels};
use pilotlight::profile::Kind;

use crate::allocator::{ALLOCATIONS, IS_SAMPLED};
use crate::argument;
use crate::work::{burners, callers, fact, profiled, start_and_wait, timed};

crate::scenarios![
    held_then_freed,
    future_on_two_threads,
    prepared_labels,
    sleepers_and_a_hog,
    two_waits,
    killed
];

burners!(before_the_await, after_the_await, between_polls, hog);
callers!(small_blocks, large_block, before_the_start, napping, on_a_lock, on_a_channel, on_a_pipe);
burners!(before_the_kill);

/// Holds a quarter of the small blocks and the large ones for one window, and none in the next.
fn held_then_freed() {
    const LARGE: usize = 32 << 20;
    const ROUNDS: usize = 40;
    const COUNT: usize = 1000;
    const SIZE: usize = 1000;
    IS_SAMPLED.store(true, Relaxed);
    let (mut held, block) = (Vec::with_capacity(ROUNDS * COUNT), Vec::<u8>::with_capacity);
    before_the_start(|| held.push(block(LARGE)));
    let agent = start_and_wait();
    labels::scope([("route", "/cart")], || large_block(|| held.push(block(LARGE))));
    for round in 0..ROUNDS {
        let blocks = (0..COUNT).map(|_| black_box(block(SIZE)));
        small_blocks(|| held.extend(blocks.filter(|_| round % 4 == 0)));
        // Lets the agent empty the ring.
        agent.profile(Kind::Heap, Duration::ZERO).unwrap();
    }
    fact("large", LARGE);
    fact("small", ROUNDS * COUNT * SIZE);
    agent.flush().unwrap();
    drop(held);
    agent.flush().unwrap();
    agent.stop().unwrap();
}

/// Polls a future once on the main thread, and once on another.
fn future_on_two_threads() {
    let mut has_waited = false;
    let wait_once = poll_fn(move |_| match std::mem::replace(&mut has_waited, true) {
        true => Poll::Ready(()),
        false => Poll::Pending,
    });
    let request = async {
        before_the_await(0.2);
        wait_once.await;
        async { after_the_await(0.4) }.with_labels([("step", "pay")]).await;
    };
    let labels = Labels::span(1 << 64 | 2, 3).with([("route", "/cart"), ("step", "price")]);
    let mut request = Box::pin(request.with_labels(labels));
    let mut poll = || {
        let _ = request.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        between_polls(0.1);
    };
    profiled(|_| {
        poll();
        thread::scope(|threads| _ = threads.spawn(poll));
    });
}

/// A task that waits twice, on an executor that parks the thread.
fn two_waits() {
    struct Unpark(thread::Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    /// Is woken by a thread of its own.
    async fn wait(name: &str, millis: u64) {
        let (shared, began) = (Arc::new(Mutex::new((false, None::<Waker>))), Instant::now());
        let timer = shared.clone();
        thread::spawn(move || {
            thread::sleep(Duration::from_millis(millis));
            let (_, waker) = std::mem::replace(&mut *timer.lock().unwrap(), (true, None));
            waker.into_iter().for_each(Waker::wake);
        });
        poll_fn(|context| match &mut *shared.lock().unwrap() {
            (true, _) => Poll::Ready(()),
            (_, waker) => {
                *waker = Some(context.waker().clone());
                Poll::Pending
            }
        })
        .await;
        fact(name, began.elapsed().as_secs_f64());
    }
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    profiled(|_| {
        for (name, millis) in [("short", 1000), ("long", 2000)] {
            let mut task = pin!(wait(name, millis).with_labels([("task", name)]));
            let mut poll = || task.as_mut().poll(&mut Context::from_waker(&waker));
            while black_box(&mut poll as &mut dyn FnMut() -> Poll<()>)().is_pending() {
                thread::park();
            }
        }
    });
}

/// Dies in its first window, once that has been written to.
fn killed() {
    let _agent = start_and_wait();
    before_the_kill(0.5);
    thread::sleep(Duration::from_secs(argument(0)));
    crate::system::raise(libc::SIGKILL);
}

/// There is no agent, so all allocations are this thread's.
fn prepared_labels() {
    let [route, step] = [("route", "/cart"), ("step", "pay")].map(|pair| Labels::new([pair]));
    let mut request = pin!(pending::<()>().with_labels(&step).with_labels(&route));
    for (name, rounds) in [("at first", 1), ("afterwards", 1000)] {
        let before = ALLOCATIONS.load(Relaxed);
        for span in 1..=rounds {
            let poll = || request.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            assert!(labels::scope(Labels::span(1, span), poll).is_pending());
            labels::scope(&route, || labels::scope(&step, || black_box(())));
        }
        fact(name, ALLOCATIONS.load(Relaxed) - before);
    }
}

/// Each thread has the name of its function and that as a label, and prints how long it lived.
fn sleepers_and_a_hog() {
    let length = Duration::from_secs(argument(0));
    let (lock, (reader, writer)) = (Mutex::new(()), std::io::pipe().unwrap());
    let lives: [(&str, &(dyn Fn() + Sync)); 5] = [
        ("napping", &|| napping(|| thread::sleep(length))),
        ("on_a_lock", &|| on_a_lock(|| drop(lock.lock()))),
        ("on_a_channel", &|| {
            let (_sender, receiver) = mpsc::channel::<()>();
            on_a_channel(|| _ = receiver.recv_timeout(length));
        }),
        ("on_a_pipe", &|| on_a_pipe(|| assert_eq!((&reader).read(&mut [0]).unwrap(), 0))),
        ("hog", &|| {
            let began = Instant::now();
            while began.elapsed() < length {
                hog(0.01);
            }
        }),
    ];
    profiled(|_| {
        thread::scope(|threads| {
            let held = lock.lock();
            for (name, life) in lives {
                let live = move || labels::scope([("life", name)], || timed(name, life));
                Builder::new().name(name.into()).spawn_scoped(threads, live).unwrap();
            }
            thread::sleep(length);
            drop((held, writer));
        });
    });
}
