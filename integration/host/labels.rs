//! Work under labels.

use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Waker};
use std::thread;

use pilotlight::labels::{self, FutureExt, Labels};

use crate::work::{burn, burners, fact, profiled, thread_cpu};

crate::scenarios![tasks_take_turns, request_ids, short_labelled_threads, labels_across_forks];

burners!(heavy, light, between, for_a_request, beyond_the_cap, after_the_cap);

/// Two tasks on one thread, in turns much shorter than the time between samples.
fn tasks_take_turns() {
    async fn task(name: &str, work: fn(f64), turn: f64) {
        let mut used = 0.0;
        for round in 0..1000 {
            let before = thread_cpu();
            // Uneven, so that the turns do not fall in step with the timer.
            work(turn * f64::from(round * 7 % 11) / 5.0);
            used += thread_cpu() - before;
            let mut has_yielded = false;
            let step = |_: &mut Context<'_>| match std::mem::replace(&mut has_yielded, true) {
                true => Poll::Ready(()),
                false => Poll::Pending,
            };
            poll_fn(step).await;
        }
        fact(name, used);
    }
    profiled(|_| {
        let mut tasks = [("heavy", heavy as fn(f64), 0.0012), ("light", light, 0.0004)].map(
            |(name, work, turn)| Box::pin(task(name, work, turn).with_labels([("task", name)])),
        );
        let mut context = Context::from_waker(Waker::noop());
        while tasks.each_mut().map(|task| task.as_mut().poll(&mut context))[0].is_pending() {
            between(0.0001);
        }
    });
}

fn request_ids() {
    let request = |id: u64| Labels::new([("request", id.to_string())]);
    let route = Labels::new([("route", "/cart"), ("state", "Ohio")]);
    profiled(|_| {
        labels::scope(&route, || {
            for id in 1..=30_000 {
                let labels = request(id).with(Labels::span(u128::from(id) << 64, id));
                labels::scope(labels, || {
                    if id % 100 == 0 {
                        for_a_request(0.001)
                    }
                });
            }
            let held: Vec<_> = (100_000..130_000).map(request).collect();
            fact(
                "sets",
                held.iter().filter(|set| set.get("request") != Some("[overflow]")).count(),
            );
            labels::scope(request(1 << 40), || beyond_the_cap(0.1));
            drop(held);
            (200_000..205_000).for_each(|id| drop(request(id)));
            labels::scope(request(1 << 41), || after_the_cap(0.1));
        });
    });
}

/// Most end before they can be given a timer.
fn short_labelled_threads() {
    profiled(|_| {
        for _ in 0..400 {
            thread::spawn(|| labels::scope([("task", "light")], || light(0.002))).join().unwrap();
        }
    });
}

/// Forks while another thread makes sets. The last child profiles itself, as a daemon would.
fn labels_across_forks() {
    const CHILDREN: u32 = 40;
    let done = AtomicBool::new(false);
    let fork = |child: u32| {
        // SAFETY: the child uses only the allocator, the labels and the agent.
        if unsafe { libc::fork() } == 0 {
            (0..100).for_each(|id| drop(Labels::new([("child", id.to_string())])));
            if child == CHILDREN {
                profiled(|_| burn(0.2));
            }
            // SAFETY: ends the child.
            unsafe { libc::_exit(0) };
        }
        let mut status = -1;
        // SAFETY: writes `status`.
        unsafe { libc::wait(&mut status) };
        assert_eq!(status, 0);
    };
    thread::scope(|threads| {
        threads.spawn(|| {
            let ids = (0_u64..).take_while(|_| !done.load(Ordering::Relaxed));
            ids.for_each(|id| drop(Labels::new([("parent", id.to_string())])));
        });
        labels::scope([("role", "daemon")], || (1..=CHILDREN).for_each(fork));
        done.store(true, Ordering::Relaxed);
    });
}
