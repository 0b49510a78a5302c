//! Many waits at once: mixes of short and long ones, and a crowd of idle tasks.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use pilotlight::labels::FutureExt;
use tokio::sync::{Semaphore, oneshot};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::awaits::{between_polls, millis, print_times, runtime};
use crate::work::{fact, start_and_wait};
use crate::{argument, scenarios};

scenarios![busy_service, crowd, mix];

const LENGTH: Duration = Duration::from_secs(10);

/// tokio's timers count whole milliseconds, so a thread answers after 100 µs.
async fn for_100_us(requests: &Sender<oneshot::Sender<()>>) {
    let (answer, answered) = oneshot::channel();
    requests.send(answer).unwrap();
    between_polls("for_100_us", answered).await.unwrap();
}

macro_rules! sleepers {
    ($($name:ident: $millis:expr),*) => {$(
        async fn $name() {
            between_polls(stringify!($name), sleep(millis($millis))).await;
        }
    )*};
}
sleepers!(for_1_ms: 1, for_10_ms: 10, for_100_ms: 100, for_1_s: 1000, for_10_s: 10_000);
sleepers!(short_call: 1, longer_call: 4, rare_call: 150);

/// The second argument says how many of the shortest waits come in a row.
fn mix() {
    let (agent, in_a_row) = (start_and_wait(), argument::<u32>(1));
    let (requests, received) = mpsc::channel();
    let answer = |answer: oneshot::Sender<()>| {
        std::thread::sleep(Duration::from_micros(100));
        answer.send(()).unwrap();
    };
    std::thread::spawn(move || received.into_iter().for_each(answer));
    let began = Instant::now();
    let short = async move {
        while began.elapsed() < LENGTH {
            for _ in 0..in_a_row {
                for_100_us(&requests).await;
            }
            for_1_ms().await;
            for_10_ms().await;
        }
    };
    let long = async move {
        while began.elapsed() < LENGTH {
            for_100_ms().await;
            for_1_s().await;
        }
    };
    runtime().block_on(async {
        let mut tasks = JoinSet::new();
        tasks.spawn(short.watched());
        tasks.spawn(long.watched());
        tasks.spawn(for_10_s().watched());
        tasks.join_all().await;
    });
    agent.stop().unwrap();
    print_times();
}

/// About 8,000 waits a second, in requests of which one in 60 has a long one.
fn busy_service() {
    async fn request(is_slow: bool) {
        short_call().await;
        longer_call().await;
        if is_slow {
            rare_call().await;
        }
    }
    let (agent, began) = (start_and_wait(), Instant::now());
    let client = |first: u32| async move {
        for number in (first..).take_while(|_| began.elapsed() < 2 * LENGTH) {
            request(number % 60 == 0).with_labels([("route", "/cart")]).await;
        }
    };
    runtime()
        .block_on(async { JoinSet::from_iter((0..40).map(|n| client(3 * n))).join_all().await });
    agent.stop().unwrap();
    print_times();
}

fn crowd() {
    static CLOSED: Semaphore = Semaphore::const_new(0);
    static MOST_POLLS: AtomicU32 = AtomicU32::new(0);
    async fn in_the_crowd() {
        let (mut wait, mut polls) = (pin!(CLOSED.acquire()), 0);
        let counted = poll_fn(|context| {
            polls += 1;
            MOST_POLLS.fetch_max(polls, Relaxed);
            wait.as_mut().poll(context)
        });
        drop(counted.await);
    }
    async fn latecomer() {
        drop(CLOSED.acquire().await);
    }
    let (agent, runtime) = (start_and_wait(), runtime());
    runtime.block_on(async {
        (0..100_000).for_each(|_| drop(tokio::spawn(in_the_crowd().watched())));
        // Tasks are first polled in their order.
        tokio::spawn(async {}).await.unwrap();
        sleep(millis(3000)).await;
        tokio::spawn(latecomer().watched());
        sleep(millis(2000)).await;
    });
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let resident = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    fact("resident MiB", resident.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0);
    fact("most polls", MOST_POLLS.load(Relaxed));
    agent.stop().unwrap();
}
