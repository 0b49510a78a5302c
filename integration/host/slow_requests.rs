//! Requests of known lengths, and polls of known lengths.

use std::future::pending;
use std::time::Duration;

use pilotlight::labels::{self, FutureExt};
use pilotlight::profile::{Kind, Profile};
use tokio::runtime::{Builder, Runtime};
use tokio::task::{spawn_blocking, yield_now};
use tokio::time::{sleep, timeout};

use crate::scenarios;
use crate::work::{burn, fact, start_and_wait};

scenarios![slow_and_normal, undecided, too_many_requests, quick_then_slow, long_and_short_polls];

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

fn request<F: Future>(route: &str, work: F) -> impl Future<Output = F::Output> + use<F> {
    work.with_labels([("route", route)])
}

/// Each step of the slow request that comes before the last ends long before it is known to be slow.
fn slow_and_normal() {
    let (_agent, runtime) = (start_and_wait(), runtime());
    runtime.spawn(request("/never", pending::<()>()));
    let steps = |last_wait| async move {
        labels::scope([("step", "compute")], || burn(0.1));
        labels::scope([("step", "block")], || std::thread::sleep(Duration::from_millis(300)));
        sleep(Duration::from_millis(300)).with_labels([("step", "wait")]).await;
        let handed_on = || labels::scope([("step", "thread")], || burn(0.1));
        spawn_blocking(labels::inherit(handed_on)).await.unwrap();
        // Neither is a request of its own.
        let task = async { burn(0.1) }.with_labels([("step", "task")]);
        tokio::spawn(task.with_current_labels()).await.unwrap();
        request("/a", async {}).await;
        sleep(last_wait).await;
    };
    let case = |name, last_wait| steps(last_wait).with_labels([("route", "/a"), ("case", name)]);
    runtime.block_on(async {
        let threshold: u64 = crate::argument(0);
        sleep(Duration::from_millis(10)).await;
        let slow = tokio::spawn(case("slow", Duration::from_secs(threshold)));
        sleep(Duration::from_secs(threshold / 2)).await;
        let began = std::time::Instant::now();
        case("normal", Duration::ZERO).await;
        fact("normal", began.elapsed().as_secs_f64());
        slow.await.unwrap();
    });
    // It never ends, not even as the runtime does.
    std::mem::forget(runtime);
}

/// One request, which is under way at a look at the history, a recording, a flush and the exit.
fn undecided() {
    let agent = start_and_wait();
    let of_request = |profile: Profile| {
        let own = profile.samples().filter(|it| profile.label(it.labels, "route").is_some());
        own.map(|sample| sample.values[1]).sum::<i64>() as f64 / 1e9
    };
    runtime().block_on(request("/a", async {
        burn(0.2);
        fact("history", of_request(agent.history(Kind::Cpu).unwrap()));
        fact("recording", of_request(agent.profile(Kind::Cpu, Duration::ZERO).unwrap()));
        agent.flush().unwrap();
        burn(0.2);
        if crate::argument::<String>(0) == "exit" {
            std::process::exit(0);
        }
        fact("computed", true);
        crate::work::wait_for_the_test();
    }));
}

fn too_many_requests() {
    let agent = start_and_wait();
    let open = Vec::from_iter((0..70_000).map(|_| request("/many", async {})));
    std::thread::sleep(Duration::from_millis(5));
    agent.flush().unwrap();
    drop(open);
    // The first frees none of the entries, since samples may yet ask about them.
    (0..2).for_each(|_| agent.flush().unwrap());
    let later = request("/later", async {});
    std::thread::sleep(Duration::from_millis(5));
    drop(later);
}

fn quick_then_slow() {
    let (agent, runtime) = (start_and_wait(), runtime());
    (0..50).for_each(|_| runtime.block_on(request("/a", async {})));
    agent.flush().unwrap();
    let wait = async { timeout(Duration::from_millis(100), pending::<()>()).await };
    runtime.block_on(request("/a", wait)).unwrap_err();
}

fn long_and_short_polls() {
    let (_agent, runtime) = (start_and_wait(), runtime());
    for (name, count, seconds) in [("short", 300, 0.001), ("long", 5, 0.06), ("lasting", 1, 1.0)] {
        let polls = async {
            for _ in 0..count {
                // The polls of inner futures do not end the task's.
                for _ in 0..2 {
                    async { burn(seconds / 2.0) }.watched().await;
                }
                yield_now().await;
            }
        };
        runtime.block_on(polls.with_labels([("task", name)]));
    }
    labels::scope([("task", "no future")], || burn(0.1));
}
