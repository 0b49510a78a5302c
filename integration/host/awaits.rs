//! Tasks that wait in known places, for known times.

use std::collections::BTreeMap;
use std::future::{pending, poll_fn};
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pilotlight::labels::FutureExt;
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::{argument, scenarios};

scenarios![
    behind_a_hog,
    deadlocked_and_blocked,
    leaf_that_wakes_the_waker_it_replaces,
    ways_to_wait
];

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// The scheduler that the scenario's first argument names.
pub fn runtime() -> Runtime {
    let mut builder = match &*argument::<String>(0) {
        "single" => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    builder.worker_threads(2).enable_all().build().unwrap()
}

static SPENT: Mutex<BTreeMap<&str, Duration>> = Mutex::new(BTreeMap::new());

/// Adds the time until it is dropped to what [`print_times`] says of the name.
pub struct Stopwatch(&'static str, Instant);

pub fn stopwatch(name: &'static str) -> Stopwatch {
    Stopwatch(name, Instant::now())
}

impl Drop for Stopwatch {
    fn drop(&mut self) {
        let spent = self.1.elapsed();
        *SPENT.lock().unwrap().entry(self.0).or_default() += spent;
    }
}

/// Adds the time between the polls of `future` to that of the name.
pub async fn between_polls<T>(name: &'static str, future: impl Future<Output = T>) -> T {
    let (mut future, mut running) = (pin!(future), None);
    poll_fn(|context| {
        drop(running.take());
        let polled = future.as_mut().poll(context);
        running = polled.is_pending().then(|| stopwatch(name));
        polled
    })
    .await
}

pub fn print_times() {
    SPENT
        .lock()
        .unwrap()
        .iter()
        .for_each(|(name, time)| println!("{name} = {}", time.as_secs_f64()));
}

struct Pool(Semaphore);

impl Pool {
    async fn get(&self) {
        let _stopwatch = stopwatch("get");
        drop(self.0.acquire().await); // The line of get.
    }
}

async fn load_cart(pool: &Pool) {
    pool.get().with_labels([("step", "load")]).await; // The line of load_cart.
}

async fn checkout(pool: Arc<Pool>) {
    load_cart(&pool).await; // The line of checkout.
}

async fn on_a_socket() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut stream = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    tokio::spawn(async move { (listener.accept().await, sleep(WAIT).await).1 });
    let _stopwatch = stopwatch("on_a_socket");
    let _ = stream.read_u8().await;
}

async fn on_a_channel() {
    let (sender, mut receiver) = mpsc::channel(1);
    tokio::spawn(async move {
        sleep(WAIT).await;
        sender.send(()).await
    });
    let _stopwatch = stopwatch("on_a_channel");
    receiver.recv().await;
}

async fn on_the_blocking_pool() {
    let _stopwatch = stopwatch("on_the_blocking_pool");
    tokio::task::spawn_blocking(|| std::thread::sleep(WAIT)).await.unwrap();
}

macro_rules! sleepers {
    ($($name:ident),*) => {$(
        async fn $name(time: Duration) {
            let _stopwatch = stopwatch(stringify!($name));
            sleep(time).await;
        }
    )*};
}
sleepers!(in_time, too_late, selected, outrun, joined_short, joined_long);

async fn for_shutdown(mut shutdown: watch::Receiver<()>) {
    let _ = shutdown.changed().await;
}

async fn never_answered() {
    let (_sender, answer) = oneshot::channel::<()>();
    let _stopwatch = stopwatch("never_answered");
    let _ = answer.await;
}

/// Longer than the time between two handovers, so that each is seen while it is open, too.
const WAIT: Duration = millis(1500);

/// Each task has its name as the label `task`, and prints its life under that name.
fn ways_to_wait() {
    let agent = pilotlight::agent::start();
    runtime().block_on(async {
        let (mut tasks, (_stop, shutdown)) = (JoinSet::new(), watch::channel(()));
        let pool = Arc::new(Pool(Semaphore::new(0)));
        let mut spawn = |name: &'static str, task: Pin<Box<dyn Future<Output = ()> + Send>>| {
            let task = task.with_labels([("task", name)]);
            tasks.spawn(async move { (stopwatch(name), task.await).1 });
        };
        spawn("pool", Box::pin(checkout(pool.clone())));
        spawn("socket", Box::pin(on_a_socket()));
        spawn("channel", Box::pin(on_a_channel()));
        spawn("blocking", Box::pin(on_the_blocking_pool()));
        spawn("timeout met", Box::pin(async { timeout(9 * WAIT, in_time(WAIT)).await.unwrap() }));
        spawn("timeout missed", Box::pin(async { _ = timeout(WAIT, too_late(9 * WAIT)).await }));
        spawn("timeout unanswered", Box::pin(async { _ = timeout(WAIT, never_answered()).await }));
        spawn(
            "select",
            Box::pin(async move {
                tokio::select! {
                    () = for_shutdown(shutdown) => {}
                    () = selected(WAIT) => {}
                }
            }),
        );
        spawn(
            "deadline",
            Box::pin(async {
                tokio::select! {
                    () = sleep(WAIT) => {}
                    () = outrun(9 * WAIT) => {}
                }
            }),
        );
        spawn(
            "join",
            Box::pin(async { _ = tokio::join!(joined_short(WAIT / 3), joined_long(WAIT)) }),
        );
        // Its deadline is outside what is watched.
        let no_leaf = pending::<()>().with_labels([("task", "no leaf")]);
        tasks.spawn(async { _ = (stopwatch("no leaf"), timeout(WAIT, no_leaf).await) });
        sleep(WAIT).await;
        pool.0.add_permits(1);
        tasks.join_all().await;
    });
    agent.stop().unwrap();
    print_times();
}

/// A task waits, is woken while another holds the only thread, computes, and gives way to the other.
fn behind_a_hog() {
    async fn woken_early(signal: oneshot::Receiver<()>) {
        let _ = signal.await;
    }
    async fn giving_way() {
        tokio::spawn(async { hold("yielded") });
        tokio::task::yield_now().await;
    }
    fn hold(name: &'static str) {
        let _stopwatch = stopwatch(name);
        std::thread::sleep(WAIT / 3);
    }
    let agent = pilotlight::agent::start();
    runtime().block_on(async {
        let (wake, signal) = oneshot::channel();
        let task = async {
            let _life = stopwatch("life");
            woken_early(signal).await;
            hold("polled");
            giving_way().await;
        };
        let (task, waiting) = (tokio::spawn(task.watched()), stopwatch("waiting"));
        sleep(WAIT / 3).await;
        drop((waiting, wake));
        hold("ready");
        task.await.unwrap();
    });
    agent.stop().unwrap();
    print_times();
}

/// Two tasks deadlock, and then every worker is blocked, with one more task that is ready. It dumps.
fn deadlocked_and_blocked() {
    static LOCKS: [tokio::sync::Mutex<()>; 2] = [const { tokio::sync::Mutex::const_new(()) }; 2];
    static BOTH_HOLD_ONE: Semaphore = Semaphore::const_new(0);
    async fn one_way() {
        let _held = (LOCKS[0].lock().await, BOTH_HOLD_ONE.acquire().await);
        drop(LOCKS[1].lock().await);
    }
    async fn other_way() {
        let _held = (LOCKS[1].lock().await, BOTH_HOLD_ONE.acquire().await);
        drop(LOCKS[0].lock().await);
    }
    async fn starved(signal: oneshot::Receiver<()>) {
        let _ = signal.await;
    }
    let (agent, runtime, (wake, signal)) =
        (pilotlight::agent::start(), runtime(), oneshot::channel());
    runtime.spawn(one_way().watched());
    runtime.spawn(other_way().watched());
    runtime.spawn(starved(signal).watched());
    while LOCKS.iter().any(|lock| lock.try_lock().is_ok()) {
        std::thread::sleep(millis(50));
    }
    BOTH_HOLD_ONE.add_permits(2);
    std::thread::sleep(WAIT);
    let blocked = Arc::new(std::sync::Barrier::new(3));
    for blocked in [blocked.clone(), blocked.clone()] {
        runtime.spawn(async move { (blocked.wait(), std::thread::sleep(99 * WAIT)) });
    }
    blocked.wait();
    drop(wake);
    std::thread::sleep(WAIT);
    agent.dump().unwrap();
    std::process::exit(0);
}

/// As the sockets of `async-io` do. It is woken once for nothing, and then left idle for two seconds.
fn leaf_that_wakes_the_waker_it_replaces() {
    pilotlight::agent::start().flush().unwrap();
    let (mut polls, mut kept) = (0, None::<std::task::Waker>);
    let socket = poll_fn(|context| {
        polls += 1;
        if polls == 1 {
            context.waker().wake_by_ref();
        }
        if kept.as_ref().is_none_or(|kept| !kept.will_wake(context.waker())) {
            kept.replace(context.waker().clone()).into_iter().for_each(std::task::Waker::wake);
        }
        std::task::Poll::<()>::Pending
    });
    let _ = runtime().block_on(async { timeout(millis(2000), socket.watched()).await });
    println!("polls = {polls}");
}
