//! Ordinary uses of the agent.

use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use pilotlight::agent::{self, ErrorKind, State};
use pilotlight::profile::Kind;
use pilotlight_integration::Recorded;

use crate::argument;
use crate::work::{
    burn, burners, callers, fact, profiled, start_and_wait, thread_cpu, wait_for_the_test,
};

crate::scenarios![
    chain,
    chain_after_an_idle_window,
    busy,
    exit_without_stopping,
    recursion,
    work_around_a_signal,
    lifecycle,
    on_demand,
    bad_value_in_code,
    start_and_work_at_once,
    wait_for_signals,
    work_until_told,
];

burners!(early, late, on_a_thread);
callers!(until_they_are_done);

fn chain() {
    profiled(|_| outer());
}

fn chain_after_an_idle_window() {
    profiled(|agent| {
        agent.flush().unwrap();
        outer();
    });
}

#[inline(never)]
fn outer() {
    middle();
    black_box(());
}

#[inline(never)]
fn middle() {
    inlined();
    black_box(());
}

#[inline(always)]
fn inlined() {
    fact("line", line!() + 1);
    burn(black_box(0.5));
}

/// Uses the argument's seconds of CPU time on each of two threads.
fn busy() {
    profiled(|_| {
        let other = thread::Builder::new().name("other".into()).spawn(|| on_a_thread(argument(0)));
        early(argument(0));
        other.unwrap().join().unwrap();
    });
}

fn exit_without_stopping() {
    drop(start_and_wait());
    late(0.3);
    if argument::<bool>(0) {
        std::process::exit(0);
    }
}

fn recursion() {
    profiled(|_| recurse(argument(0)));
}

#[inline(never)]
fn recurse(depth: u32) {
    if depth > 1 {
        recurse(depth - 1)
    } else {
        burn(0.3)
    }
    black_box(());
}

fn work_around_a_signal() {
    profiled(|agent| {
        early(0.4);
        agent.flush().unwrap();
        late(0.3);
        println!("ready");
        wait_for_the_test();
        on_a_thread(0.2);
    });
}

fn wait_for_signals() {
    let agent = agent::start();
    if argument::<bool>(0) {
        agent.stop().unwrap();
    }
    println!("{}\nready", agent.status());
    wait_for_the_test();
}

fn work_until_told() {
    agent::start();
    let waiting = thread::spawn(wait_for_the_test);
    while !waiting.is_finished() {
        late(0.01);
    }
}

fn lifecycle() {
    let first = start_and_wait();
    early(0.2);
    agent::start().flush().unwrap();
    let status = first.status();
    assert_eq!((status.state, status.windows, status.sinks[0].deliveries), (State::Running, 1, 1));
    assert!(status.samples_taken >= 10 && status.samples_lost == 0, "{status}");
    assert!(status.cpu_accounted > Duration::from_millis(190), "{status}");
    assert!(status.agent_cpu > Duration::ZERO, "{status}");

    assert_eq!(first.history(Kind::Heap).unwrap_err().kind(), ErrorKind::NotRecorded);

    first.stop().unwrap();
    assert_eq!((first.stop(), first.flush()), (Ok(()), Ok(())));
    assert_eq!(first.dump().unwrap_err().kind(), ErrorKind::NotRunning);
    on_a_thread(0.2);

    let second = start_and_wait();
    assert_eq!((first.status().state, second.status().state), (State::Stopped, State::Running));
    late(0.2);
    assert!(second.dump().unwrap()[0].is_file());
}

fn on_demand() {
    profiled(|agent| {
        early(0.2);
        let length = Duration::from_millis(600);
        thread::scope(|scope| {
            let callers =
                [(); 2].map(|()| scope.spawn(|| agent.profile(Kind::Cpu, length).unwrap()));
            let before = thread_cpu();
            until_they_are_done(|| {
                // On a crowded machine they can be done before there is enough to judge.
                while thread_cpu() < before + 0.2 || !callers.iter().all(|it| it.is_finished()) {
                    late(0.05);
                }
            });
            fact("beside them", thread_cpu() - before);
            for profile in callers.map(|caller| caller.join().unwrap()) {
                let recorded = Recorded::of([&profile]);
                assert!(profile.header().duration_nanos as u128 >= length.as_nanos());
                assert!(
                    recorded.under("late") > 0.0 && recorded.under("early") == 0.0,
                    "{recorded}"
                );
            }
        });
    });
}

fn bad_value_in_code() {
    let error = agent::builder().max_stack(0).start().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    println!("{error}\nready");
    wait_for_the_test();
}

fn start_and_work_at_once() {
    let (began, cpu_before) = (Instant::now(), thread_cpu());
    let agent = agent::start();
    fact("start cpu", thread_cpu() - cpu_before);
    fact("start elapsed", began.elapsed().as_secs_f64());
    burn(0.3);
    agent.stop().unwrap();
}
