//! All the storms at once, under a flood of samples: `soak MINUTES PLUGIN PLUGIN`.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

use pilotlight::profile::{Kind, Label, Marker, Profile};

use crate::allocator::{ABORTS_ON_ALTERNATE_STACK, LIVE_BYTES};
use crate::awkward::{self, BAD_FRAME_POINTERS};
use crate::inject::Ticket;
use crate::survival::{allocate, capture_backtrace, catch_a_panic, contend, load_and_unload};
use crate::system::{in_a_fork, install, raise, status_field};
use crate::work::{burn, spin, start_and_wait};
use crate::{argument, stacks};

crate::scenarios![soak];

const FLOOD: Duration = Duration::from_micros(60);
/// The storms' threads, and whether all their code has good CFI and stays loaded.
const THREADS: [(&str, bool); 6] = [
    ("backtraces", true),
    ("allocator", true),
    ("libraries", false),
    ("bad assembly", false),
    ("short threads", true),
    ("forks", true),
];
const WARM_UP_MINUTES: usize = 3;
/// How far memory may stray above its earlier readings.
const SLACK: usize = 4 << 20;

extern "C" fn briefly() {
    spin(20_000);
}

fn soak() {
    ABORTS_ON_ALTERNATE_STACK.store(true, Relaxed);
    install(libc::SIGUSR1, stacks::slow_handler, libc::SA_RESTART);
    let (minutes, plugins): (u64, [String; 2]) = (argument(0), [argument(1), argument(2)]);
    let agent = start_and_wait();
    let storms: [&(dyn Fn() + Sync); 6] = [
        &|| (capture_backtrace(), catch_a_panic(), contend()).0,
        &|| (allocate(), catch_a_panic(), contend()).0,
        &|| plugins.iter().for_each(|plugin| load_and_unload(plugin)),
        &|| {
            for fp in BAD_FRAME_POINTERS {
                awkward::call_without_cfi(briefly, fp);
                awkward::call_with_wrong_cfi(briefly, fp);
            }
            awkward::on_own_stack(briefly);
            stacks::recurse::<512>(400, &|| awkward::realign(200));
        },
        &|| {
            (0..10).for_each(|_| thread::spawn(|| burn(0.001)).join().unwrap());
            raise(libc::SIGUSR1);
        },
        &|| {
            in_a_fork(allocate);
            agent.profile(Kind::Cpu, Duration::from_millis(300)).unwrap();
        },
    ];
    let (rounds, done) = (storms.map(|_| AtomicU64::new(0)), AtomicBool::new(false));
    let mut readings = Vec::new();
    thread::scope(|scope| {
        for (index, (storm, rounds)) in storms.iter().zip(&rounds).enumerate() {
            let done = &done;
            let thread = thread::Builder::new().name(THREADS[index].0.into());
            let started = thread.spawn_scoped(scope, move || {
                // The last two mostly wait, and would do nothing but take signals.
                let _flood = (index < 4).then(|| Ticket::of_this_thread().flood(FLOOD));
                while !done.load(Relaxed) {
                    storm();
                    rounds.fetch_add(1, Relaxed);
                }
            });
            started.unwrap();
        }
        for minute in 1..=minutes {
            let (samples_before, memory) = (agent.status().samples_taken, watch_for_a_minute());
            let status = agent.status();
            println!(
                "minute {minute}: {} samples, {} lost; KiB on the heap and resident, at the least: {:?}",
                status.samples_taken,
                status.samples_lost,
                memory.map(|bytes| bytes >> 10)
            );
            let fail = |what: &str| {
                println!("{what}\n{status}");
                std::process::abort();
            };
            if rounds.iter().any(|rounds| rounds.swap(0, Relaxed) == 0)
                || status.samples_taken == samples_before
            {
                fail("a storm, or the sampling, has hung");
            }
            readings.push(memory);
            raise(libc::SIGUSR2);
        }
        done.store(true, Relaxed);
    });
    let last_minute = agent.history(Kind::Cpu).unwrap();
    agent.stop().unwrap();
    println!("{}", agent.status());
    assert_failures_have_a_cause(&last_minute);
    assert_level(&readings);
}

/// Two storms are there to make unwinding fail. It must not in the others.
fn assert_failures_have_a_cause(profile: &Profile) {
    let shares = THREADS.map(|(name, is_unwindable)| {
        let (mut all, mut failed) = (0, 0);
        for sample in profile.samples() {
            let thread = profile.label(sample.labels, Label::THREAD_NAME);
            if thread.is_some_and(|thread| profile.label_text(thread) == name) {
                let root = sample.stack.last().and_then(|&root| profile.marker(root));
                all += sample.values[1];
                failed += if root == Some(Marker::UnwindFailed) { sample.values[1] } else { 0 };
            }
        }
        let share = failed as f64 / all as f64;
        println!("{name}: {:.2}% failed to unwind", 100.0 * share);
        (share, is_unwindable)
    });
    assert!(shares.iter().all(|&(share, is_unwindable)| !is_unwindable || share < 0.01));
}

/// Live bytes must be level once the agent's bounded buffers have filled. Resident memory rises and
/// falls by megabytes as the C library keeps and returns what was freed, so its last third is held
/// against the third before.
fn assert_level(readings: &[[usize; 2]]) {
    let most =
        |minutes: &[[usize; 2]], kind: usize| minutes.iter().map(|minute| minute[kind]).max();
    let third = readings.len() / 3;
    assert!(third >= WARM_UP_MINUTES, "too short to say whether memory grows");
    let (before, last) = readings[third..].split_at(third);
    assert!(
        most(readings, 0) <= most(&readings[..WARM_UP_MINUTES], 0).map(|warm| warm + SLACK),
        "the heap has grown"
    );
    assert!(
        most(last, 1) <= most(before, 1).map(|before| before + SLACK),
        "resident memory has grown"
    );
}

/// The least heap and resident memory in the next minute, which a leak raises and a window does not.
fn watch_for_a_minute() -> [usize; 2] {
    let (began, mut least) = (Instant::now(), [usize::MAX; 2]);
    while began.elapsed() < Duration::from_secs(60) {
        thread::sleep(Duration::from_millis(250));
        let resident: usize =
            status_field("/proc/self/status", "VmRSS:").trim_end_matches(" kB").parse().unwrap();
        least = [least[0].min(LIVE_BYTES.load(Relaxed)), least[1].min(resident << 10)];
    }
    least
}
