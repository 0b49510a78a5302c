//! Work under labels.

use std::future::poll_fn;
use std::io::{Read, Write};
use std::pin::Pin;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Waker};
use std::thread;

use axum::body::{Body, Bytes};
use axum::extract::MatchedPath;
use http_body::Frame;
use pilotlight::labels::{self, FutureExt, Labels};
use tracing::info_span;
use tracing_subscriber::prelude::*;

use crate::work::{burn, burners, fact, profiled, thread_cpu};

crate::scenarios![
    tasks_take_turns,
    request_ids,
    short_labelled_threads,
    labels_across_forks,
    spans_change,
    streamed_body
];

burners!(heavy, light, between, for_a_request, beyond_the_cap, after_the_cap);
burners!(in_the_scope, after_the_scope, before_the_record, after_the_record, streams, cleans_up);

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
                    // Fewer than a label may have values.
                    if id % 200 == 0 {
                        for_a_request(0.002)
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

/// Forks while other threads make sets and change a span. The last child profiles itself, as a
/// daemon would.
fn labels_across_forks() {
    const CHILDREN: u32 = 40;
    trace_tenants();
    let (done, span) = (AtomicBool::new(false), info_span!("job", tenant = 0));
    let fork = |child: u32| {
        // SAFETY: the child uses only the allocator, the labels and the agent.
        if unsafe { libc::fork() } == 0 {
            (0..100).for_each(|id| drop(Labels::new([("child", id.to_string())])));
            labels::scope([("step", "last")], Labels::current);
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
        threads.spawn(|| {
            let ids = (0_u64..).take_while(|_| !done.load(Ordering::Relaxed));
            ids.for_each(|id| _ = span.record("tenant", id));
        });
        span.in_scope(|| (1..CHILDREN).for_each(fork));
        info_span!("daemon", tenant = "acme")
            .in_scope(|| labels::scope([("role", "daemon")], || fork(CHILDREN)));
        done.store(true, Ordering::Relaxed);
    });
}

fn trace_tenants() {
    tracing_subscriber::registry().with(labels::tracing::Layer::new().fields(["tenant"])).init();
}

/// A guard is dropped in a later scope. Then a span changes while its grandchild runs on another thread.
fn spans_change() {
    trace_tenants();
    profiled(|_| {
        let guard = info_span!("request", tenant = "gone").entered();
        labels::scope([("step", "late")], || (drop(guard), in_the_scope(0.2)));
        after_the_scope(0.2);

        let (parent, turn) = (info_span!("request", tenant = "first"), Barrier::new(2));
        let grandchild = parent.in_scope(|| info_span!("child").in_scope(|| info_span!("leaf")));
        thread::scope(|threads| {
            threads.spawn(|| (turn.wait(), parent.record("tenant", "second"), turn.wait()));
            let work = || (before_the_record(0.2), turn.wait(), turn.wait(), after_the_record(0.2));
            grandchild.in_scope(|| labels::scope([("step", "leaf")], work));
        });
    });
}

/// A body computes as it is sent, and as it is dropped.
fn streamed_body() {
    struct Feed(std::ops::Range<u32>);
    impl http_body::Body for Feed {
        type Data = Bytes;
        type Error = axum::Error;

        fn poll_frame(
            mut self: Pin<&mut Self>,
            _: &mut Context<'_>,
        ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
            streams(0.05);
            Poll::Ready(self.0.next().map(|_| Ok(Frame::data("item".into()))))
        }
    }
    impl Drop for Feed {
        fn drop(&mut self) {
            cleans_up(0.2);
        }
    }
    let app = axum::Router::new()
        .route("/feed/{id}", axum::routing::get(async || Body::new(Feed(0..4))))
        .layer(labels::tower::Layer::new(|found| found.get().map(MatchedPath::as_str)));
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let mut client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    runtime.spawn(axum::serve(listener, app).into_future());
    profiled(|_| {
        client.write_all(b"GET /feed/7 HTTP/1.1\r\nconnection: close\r\n\r\n").unwrap();
        client.read_to_end(&mut Vec::new()).unwrap();
    });
}
