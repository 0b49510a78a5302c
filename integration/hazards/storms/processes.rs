//! Hosts that fork, execute other programs, or lock themselves down.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use pilotlight::agent::{self, State};
use pilotlight::profile::Kind;

use crate::argument;
use crate::inject::Ticket;
use crate::system::{self, Library, beside, in_a_fork};
use crate::work::{burn, burners, fact, profiled, start_and_wait};

crate::scenarios![
    exec_under_fire,
    without_agent,
    spawn_programs,
    fork_repeatedly,
    become_a_daemon,
    locked_down
];

burners!(in_parent, in_child);

pub fn this_program(scenario: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg(scenario);
    command
}

fn without_agent() {
    burn(0.02);
    println!("blocked {}", system::status_field("/proc/thread-self/status", "SigBlk:"));
}

/// Executes itself the argument's number of times, with signals arriving up to the last moment.
fn exec_under_fire() {
    let agent = start_and_wait();
    let _flood = Ticket::of_this_thread().flood(Duration::from_micros(200));
    in_parent(0.02);
    agent.flush().unwrap();
    let error = match argument::<u32>(0) {
        0 => this_program("without_agent").exec(),
        more => this_program("exec_under_fire").arg((more - 1).to_string()).exec(),
    };
    panic!("{error}");
}

fn spawn_programs() {
    profiled(|_| {
        for forks in [false, true].repeat(5) {
            in_parent(0.02);
            let mut command = this_program("without_agent");
            if forks {
                // SAFETY: the hook does nothing, but makes the standard library use `fork`.
                unsafe { command.pre_exec(|| Ok(())) };
            }
            assert!(command.status().unwrap().success());
        }
    });
}

/// Forks while another thread keeps the agent in the loader and in its locks.
fn fork_repeatedly() {
    let plugin: String = argument(0);
    profiled(|agent| {
        in_parent(0.2);
        beside(&[&|| drop(agent.profile(Kind::Cpu, Duration::ZERO))], || {
            for round in 0..300 {
                in_a_fork(|| {
                    assert_eq!((agent.status().state, agent.flush()), (State::Stopped, Ok(())));
                    drop(Library::open(&plugin));
                    if round % 100 == 0 {
                        start_and_wait();
                        in_child(0.2);
                    }
                    std::process::exit(0);
                });
            }
        });
    });
    fact("pid", std::process::id());
}

/// Forks at the very moment at which the agent's threads are starting.
fn become_a_daemon() {
    for _ in 0..10 {
        let parents = agent::start();
        in_a_fork(|| {
            start_and_wait();
            std::thread::spawn(|| ()).join().unwrap();
            in_child(0.05);
            std::process::exit(0);
        });
        parents.stop().unwrap();
    }
}

/// Not root, and killed for `perf_event_open`, `process_vm_readv` or `ptrace`.
fn locked_down() {
    system::become_nobody();
    let calls = [libc::SYS_perf_event_open, libc::SYS_process_vm_readv, libc::SYS_ptrace];
    system::filter_calls(&calls, libc::SECCOMP_RET_KILL_PROCESS);
    profiled(|_| in_parent(0.4));
}
