//! The example service behind the tower layer, with its load, on one thread.
//!
//! Two processes take turns on the same work, one with await profiles, and the measure is requests for each
//! CPU second of the whole process. Turns are short, so that both meet the same noise.

#[path = "../../../examples/service/load.rs"]
mod load;
#[path = "../../../examples/service/shop.rs"]
mod shop;

use std::io::{BufRead, BufReader, Write, stdin};
use std::process::{Command, Stdio};
use std::time::Duration;

use axum::extract::{MatchedPath, Request};
use axum::middleware::{self, Next};
use harness::statistics::{Values, percent_above};
use pilotlight::labels::tower::Layer;
use tokio::net::TcpListener;
use tokio::runtime::Builder;

use crate::agent;

/// Each pair has another layout in memory, which alone is worth a percent. So a pair gives one figure.
const PAIRS: usize = 16;
const TURN: Duration = Duration::from_millis(500);
/// Which process works, in an order that cancels a drift in the machine's speed.
const TURNS: [usize; 8] = [0, 1, 1, 0, 1, 0, 0, 1];

pub fn print() {
    let pairs = Vec::from_iter((0..PAIRS).map(|_| run_pair()));
    println!(
        "| The example service | Requests a CPU second, off | Change when on |\n|---|---|---|"
    );
    for (variant, name) in ["As it is", "With a wait in each request"].into_iter().enumerate() {
        let rates = || pairs.iter().map(|pair| pair[variant]);
        let off = Values::from_iter(rates().map(|[off, _]| off));
        let change = Values::from_iter(rates().map(|[off, on]| percent_above(on, off)));
        println!("| {name} | {:.0} | {} |", off.median(), change.show_change("%"));
    }
}

/// The rates of both processes, without a wait and with one.
fn run_pair() -> [[f64; 2]; 2] {
    let mut children = ["off", "on"].map(|state| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["serve", state]).stdin(Stdio::piped()).stdout(Stdio::piped());
        command.spawn().unwrap()
    });
    let mut answers =
        children.each_mut().map(|it| BufReader::new(it.stdout.take().unwrap()).lines());
    let mut turn = |child: usize, variant: usize| -> f64 {
        writeln!(children[child].stdin.as_mut().unwrap(), "{variant}").unwrap();
        answers[child].next().unwrap().unwrap().parse().unwrap()
    };
    // The first turn finds the names of the functions.
    let _ = (turn(0, 1), turn(1, 1));
    let rates = [0, 1].map(|variant| {
        let mut rates = [0.0; 2];
        for child in TURNS {
            rates[child] += turn(child, variant) / (TURNS.len() / 2) as f64;
        }
        rates
    });
    children.iter_mut().for_each(|child| _ = child.wait());
    rates
}

/// Takes a turn for each line of its input.
pub fn serve(with_awaits: bool) {
    let agent = agent::start(with_awaits);
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let waiting = shop::router().layer(middleware::from_fn(after_a_wait));
    let addresses = [shop::router(), waiting].map(|router| {
        let router = router.layer(Layer::new(|found| found.get().map(MatchedPath::as_str)));
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        runtime.spawn(axum::serve(listener, router).into_future());
        address
    });
    for (turn, line) in stdin().lines().enumerate() {
        let (address, before) =
            (addresses[line.unwrap().parse::<usize>().unwrap()], agent::process_cpu());
        let requests = runtime.block_on(load::run(address, TURN)).unwrap().len();
        let rate = requests as f64 / (agent::process_cpu() - before).as_secs_f64();
        if turn == 0 {
            agent.flush().unwrap();
        }
        println!("{rate}");
    }
}

/// The example's own handlers never wait, so none of their polls leaves a stack.
async fn after_a_wait(request: Request, next: Next) -> axum::response::Response {
    tokio::spawn(async {}).await.unwrap();
    next.run(request).await
}
