//! What a waker of ours could break, and what could break it.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;

use futures_channel::oneshot;
use pilotlight::labels::FutureExt;
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::awaits::{between_polls, millis, print_times, runtime, stopwatch};
use crate::work::start_and_wait;
use crate::{argument, scenarios};

scenarios![lost_wakes, nothing_watched, relays, upheavals];

/// Now and then it holds the message for long enough that the other side's wait is probed by its age.
async fn relay(mut from: Receiver<u32>, to: Sender<u32>) {
    while let Some(count @ ..40_000) = from.recv().await {
        if count % 4001 == 0 {
            thread::sleep(millis(30));
        }
        to.send(count + 1).await.unwrap();
    }
}

async fn slow_reply() {
    let (reply, replied) = oneshot::channel();
    thread::spawn(|| {
        thread::sleep(millis(1000));
        reply.send(())
    });
    between_polls("slow_reply", replied).await.unwrap();
}

/// Pairs of tasks pass messages, far beyond the budget. An async function panics if it is polled when done.
fn relays() {
    let agent = start_and_wait();
    let mut tasks: Vec<Pin<Box<dyn Future<Output = ()> + Send>>> = vec![Box::pin(slow_reply())];
    for _ in 0..2 {
        let ((there, from_here), (back, from_there)) = (channel(1), channel(1));
        there.try_send(0).unwrap();
        tasks.push(Box::pin(relay(from_here, back)));
        tasks.push(Box::pin(relay(from_there, there)));
    }
    let tasks = tasks.into_iter().map(FutureExt::watched);
    match &*argument::<String>(0) {
        "futures" => thread::scope(|threads| {
            tasks.for_each(|task| _ = threads.spawn(|| futures_executor::block_on(task)));
        }),
        _ => _ = runtime().block_on(async { JoinSet::from_iter(tasks).join_all().await }),
    }
    agent.stop().unwrap();
    print_times();
}

/// So many tasks forget to keep their waker that most are not probed at their start.
fn lost_wakes() {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    let agent = start_and_wait();
    runtime().block_on(async {
        let forgetful =
            || poll_fn(|_| if IS_DONE.load(Relaxed) { Poll::Ready(()) } else { Poll::Pending });
        let mut tasks =
            JoinSet::from_iter((0..5000).map(|_| forgetful().with_labels([("job", "forgotten")])));
        tokio::spawn(async { IS_DONE.store(true, Relaxed) });
        tasks.join_next().await;
        while !agent.status().to_string().contains("a wake is being lost") {
            sleep(millis(50)).await;
        }
    });
    agent.stop().unwrap();
}

fn nothing_watched() {
    let agent = pilotlight::agent::start();
    runtime().block_on(async { sleep(millis(10)).await });
    agent.stop().unwrap();
}

#[derive(Default)]
struct Wakes(AtomicU32);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Relaxed);
    }
}

fn upheavals() {
    async fn survivor(signal: oneshot::Receiver<()>) {
        signal.await.unwrap();
    }
    fn poll(future: Pin<&mut impl Future>, wakes: &Arc<Wakes>) -> bool {
        future.poll(&mut Context::from_waker(&Waker::from(wakes.clone()))).is_ready()
    }
    let ((send, signal), [first, second]) = (oneshot::channel(), <[Arc<Wakes>; 2]>::default());
    let mut task = pin!(survivor(signal).watched());
    let agent = start_and_wait();
    assert!(!poll(task.as_mut(), &first));
    agent.stop().unwrap();

    let agent = start_and_wait();
    assert!(!poll(task.as_mut(), &first));
    let watched = stopwatch("watched");
    let panicking = poll_fn(|context| -> Poll<()> {
        std::panic::resume_unwind(Box::new(context.waker().clone()))
    });
    let kept = catch_unwind(AssertUnwindSafe(|| poll(pin!(panicking.watched()), &first)));
    kept.unwrap_err().downcast::<Waker>().unwrap().wake();
    thread::sleep(millis(1500));
    assert!(!poll(task.as_mut(), &second));
    thread::sleep(millis(1500));

    // SAFETY: the child only polls, and ends without running the parent's hooks.
    let child = unsafe { libc::fork() };
    send.send(()).unwrap();
    assert_eq!([&first, &second].map(|wakes| wakes.0.load(Relaxed)), [1, 1]);
    assert!(poll(task.as_mut(), &second));
    drop(watched);
    let mut status = 0;
    // SAFETY: `waitpid` writes `status`.
    unsafe {
        if child == 0 {
            libc::_exit(0);
        }
        libc::waitpid(child, &mut status, 0);
    }
    assert_eq!(status, 0);
    agent.stop().unwrap();
    print_times();
}
