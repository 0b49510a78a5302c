//! smol's executor, timers, sockets, locks and channels.

use pilotlight::labels::FutureExt;
use smol::Timer;
use smol::future::FutureExt as _;
use smol::io::AsyncReadExt;
use smol::lock::Mutex;
use smol::net::{TcpListener, TcpStream};

use crate::support::{assert_waited, millis, record, stopwatch};

const WAIT: std::time::Duration = millis(500);

async fn on_a_timer() {
    let _stopwatch = stopwatch("on_a_timer");
    Timer::after(WAIT).await;
}

async fn on_a_lock(lock: &Mutex<()>) {
    let _stopwatch = stopwatch("on_a_lock");
    drop(lock.lock().await);
}

async fn on_a_channel(channel: smol::channel::Receiver<()>) {
    let _stopwatch = stopwatch("on_a_channel");
    let _ = channel.recv().await;
}

async fn on_a_socket(mut stream: TcpStream) {
    let _stopwatch = stopwatch("on_a_socket");
    let _ = stream.read(&mut [0]).await;
}

#[test]
fn each_wait_is_under_its_function() {
    static LOCK: Mutex<()> = Mutex::new(());
    let waits = record(|| {
        smol::block_on(async {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let stream = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
            let (sender, receiver) = smol::channel::bounded(1);
            let held = (LOCK.lock().await, sender, listener.accept().await);
            let deadline = async { _ = Timer::after(99 * WAIT).await };
            let tasks = [
                smol::spawn(on_a_timer().watched()),
                smol::spawn(on_a_lock(&LOCK).watched()),
                smol::spawn(on_a_channel(receiver).or(deadline).watched()),
                smol::spawn(on_a_socket(stream).watched()),
            ];
            Timer::after(WAIT).await;
            drop(held);
            for task in tasks {
                task.await;
            }
        });
    });
    for function in ["on_a_timer", "on_a_lock", "on_a_channel", "on_a_socket"] {
        assert_waited(&waits, function).assert_share("short", 1.0, |it| it.functions.len() == 2);
    }
}

#[test]
fn no_wake_is_lost_past_the_budget() {
    record(|| {
        let relay = |(from, to): (smol::channel::Receiver<u32>, smol::channel::Sender<u32>)| async move {
            while let Ok(count @ ..200_000) = from.recv().await {
                let _ = to.send(count + 1).await;
            }
        };
        let ((there, from_here), (back, from_there)) =
            (smol::channel::bounded(1), smol::channel::bounded(1));
        there.try_send(0).unwrap();
        let spawned = smol::spawn(relay((from_here, back)).watched());
        let both = async { (relay((from_there, there)).watched().await, spawned.await).0 };
        smol::block_on(
            both.or(async { panic!("hung at {:?}", Timer::after(millis(120_000)).await) }),
        );
    });
}
