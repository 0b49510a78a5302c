//! A labelled future that is polled in a loop, with no executor. Nearly none of its polls is a probe.

use std::future::poll_fn;
use std::hint::black_box;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use harness::process::thread_cpu;
use harness::statistics::Values;
use pilotlight::labels::{FutureExt, Labels};

use crate::agent;

const RUNS: usize = 21;
const STEPS: u32 = 3_000_000;

pub fn print() {
    let [off, on] = [false, true].map(|is_on| {
        let (agent, route) = (agent::start(is_on), Labels::new([("route", "/cart")]));
        let idle = || poll_fn(|_| black_box(Poll::<()>::Pending));
        let waking = poll_fn(|context| {
            context.waker().wake_by_ref();
            black_box(Poll::<()>::Pending)
        });
        let times = [
            polls(pin!(waking.with_labels(&route))),
            polls(pin!(idle().with_labels(&route))),
            polls(pin!(idle().with_labels(&route).with_labels([("tenant", "acme")]))),
            steps(|context| _ = black_box(pin!(async {}.with_labels(&route))).poll(context)),
        ];
        agent.stop().unwrap();
        times
    });
    println!("| A labelled future | Off | On |\n|---|---|---|");
    let rows = [
        "A wake and a poll",
        "A poll with no wake",
        "The same, in two nested sets",
        "Made, ready at once, and dropped",
    ];
    for ((row, off), on) in rows.iter().zip(off).zip(on) {
        println!("| {row} | {} | {} |", off.show(1, "ns"), on.show(1, "ns"));
    }
}

fn polls(mut future: Pin<&mut dyn Future<Output = ()>>) -> Values {
    steps(|context| _ = black_box(future.as_mut()).poll(context))
}

fn steps(mut step: impl FnMut(&mut Context<'_>)) -> Values {
    let mut context = Context::from_waker(Waker::noop());
    let mut run = || {
        let before = thread_cpu();
        (0..STEPS).for_each(|_| step(&mut context));
        (thread_cpu() - before).as_nanos() as f64 / f64::from(STEPS)
    };
    (0..RUNS).map(|_| run()).collect()
}
