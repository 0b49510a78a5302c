//! What the agent's threads spend on ten times the threads, distinct stacks or images.
//!
//! Each figure is the CPU time from the start to the end of one window, in a process of its own.

use std::hint::black_box;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use harness::process::millis;
use harness::statistics::Values;
use ours::library::Library;

const LENGTH: Duration = Duration::from_secs(4);
const ROUNDS: usize = 3;
const CASES: [(&str, usize); 3] = [("threads", 200), ("stacks", 100), ("images", 30)];

fn main() {
    if let [_, what, count, folder] = &Vec::from_iter(env::args())[..] {
        return println!("{}", millis(measure(what, count.parse().unwrap(), Path::new(folder))));
    }
    let folder = tempfile::tempdir().unwrap();
    build_images(folder.path(), CASES[2].1 * 10);
    println!("| Ten times the | Few | CPU | Many | CPU | Ratio |\n|---|---|---|---|---|---|");
    for (what, few) in CASES {
        let run = |count: usize| {
            let mut child = Command::new(env::current_exe().unwrap());
            let output =
                child.arg(what).arg(count.to_string()).arg(folder.path()).output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            String::from_utf8_lossy(&output.stdout).trim().parse::<f64>().unwrap()
        };
        let rounds = [(); ROUNDS].map(|()| [few, few * 10].map(run));
        let [low, high] = [0, 1].map(|side| Values::from_iter(rounds.map(|it| it[side])).median());
        let (many, ratio) = (few * 10, high / low);
        println!("| {what} | {few} | {low:.1} ms | {many} | {high:.1} ms | {ratio:.1} |");
    }
}

fn build_images(folder: &Path, count: usize) {
    let source = "void work(unsigned long seed) { for (volatile int n = 0; n < 20000; n++); }";
    fs::write(folder.join("image.c"), source).unwrap();
    let mut compiler = Command::new("cc");
    compiler.args(["-g", "-O", "-shared", "-fPIC", "image.c", "-o", "image.so"]);
    assert!(compiler.current_dir(folder).status().unwrap().success());
    for n in 0..count {
        fs::copy(folder.join("image.so"), folder.join(format!("{n}.so"))).unwrap();
    }
}

/// Leaves out what the program's own tables and symbols cost, which would hide the rest.
fn measure(what: &str, count: usize, folder: &Path) -> Duration {
    let builder = pilotlight::agent::builder().dir(folder.join("profiles")).cpu_frequency(999);
    let agent = builder.window(Duration::from_secs(600)).start().unwrap();
    let window = |step: &dyn Fn(usize), length| {
        let began = Instant::now();
        (0..).take_while(|_| began.elapsed() < length).for_each(step);
        agent.flush().unwrap();
        agent.status().agent_cpu
    };
    let before = window(&|n| descend(n, 12), LENGTH / 4);
    let after = match what {
        "threads" => {
            let dozing = || loop {
                thread::sleep(Duration::from_secs(1))
            };
            (0..count).for_each(|_| drop(thread::spawn(dozing)));
            window(&|_| descend(0, 12), LENGTH)
        }
        "stacks" => window(&|n| descend(n % count, 12), LENGTH),
        _ => {
            let open = |n| Library::open(&folder.join(format!("{n}.so"))).work("work");
            let images = Vec::from_iter((0..count).map(open));
            window(&|n| images[n % count](0), LENGTH)
        }
    };
    after - before
}

/// Each bit of `path` picks one of two calls.
#[inline(never)]
fn descend(path: usize, levels: u32) {
    match (levels, path % 2) {
        (0, _) => (0..20_000).for_each(|n| _ = black_box(n)),
        (_, 0) => _ = black_box((descend(path / 2, levels - 1), 0_u8)),
        _ => _ = black_box((descend(path / 2, levels - 1), 1_u64)),
    }
}
