//! Two tasks on tokio that pass a message back and forth, under each tool. The time is the whole
//! process's, with probes and the tool's threads.

use std::pin::Pin;

use await_tree::{InstrumentAwait, Registry};
use dial9::{Dial9HandleTokioExt, MemoryBuffer, TaskDumpConfig, TokioAttachOptions};
use harness::statistics::Values;
use pilotlight::labels::FutureExt;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::task::JoinHandle;

use crate::agent;

const RUNS: usize = 11;

type Task = Pin<Box<dyn Future<Output = ()> + Send>>;

pub fn print() {
    println!("| One wait on a tokio channel | CPU time, median (quartiles) |\n|---|---|");
    let plain = Builder::new_current_thread().build().unwrap();
    measure("No tool", &plain, 500_000, false, tokio::spawn);
    for (name, is_on) in [("Labelled, await profiles off", false), ("Await profiles on", true)] {
        let agent = agent::start(is_on);
        measure(name, &plain, 500_000, false, |task| tokio::spawn(task.watched()));
        agent.stop().unwrap();
    }
    let registry = Registry::new(Default::default());
    measure("await-tree 0.3, one mark", &plain, 500_000, true, |task| {
        tokio::spawn(registry.register_anonymous("task").instrument(task))
    });
    for (name, has_dumps) in [("dial9 0.5", false), ("dial9 0.5, with task dumps", true)] {
        let recorder = dial9::recorder(MemoryBuffer::new(64 << 20).unwrap()).build();
        let options = TokioAttachOptions::builder().task_tracking_enabled(true);
        let options =
            options.maybe_task_dump_config(has_dumps.then(|| TaskDumpConfig::builder().build()));
        let runtime =
            recorder.handle().attach_tokio_runtime(Builder::new_current_thread(), options.build());
        measure(name, &runtime.unwrap(), 50_000, false, dial9::spawn);
    }
}

fn measure(
    name: &str,
    runtime: &Runtime,
    rounds: u32,
    is_marked: bool,
    spawn: impl Fn(Task) -> JoinHandle<()>,
) {
    let run = || {
        let ((there, from_here), (back, from_there)) = (channel(1), channel(1));
        there.try_send(()).unwrap();
        let before = agent::process_cpu();
        runtime.block_on(async {
            let ends = [(from_here, back), (from_there, there)];
            for task in ends.map(|(from, to)| spawn(Box::pin(relay(from, to, rounds, is_marked)))) {
                task.await.unwrap();
            }
        });
        (agent::process_cpu() - before).as_nanos() as f64 / f64::from(2 * rounds)
    };
    println!("| {name} | {} |", Values::from_iter((0..RUNS).map(|_| run())).show(0, "ns"));
}

async fn relay(mut from: Receiver<()>, to: Sender<()>, rounds: u32, is_marked: bool) {
    for _ in 0..rounds {
        match is_marked {
            true => from.recv().instrument_await("receive").await,
            false => from.recv().await,
        };
        let _ = to.try_send(());
    }
}
