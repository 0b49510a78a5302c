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

fn this_program(scenario: &str) -> Command {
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
    let step = |code: u32, k: u32, jt: u8| libc::sock_filter { code: code as u16, k, jt, jf: 0 };
    let deny = |call: libc::c_long, skip| {
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, call as u32, skip)
    };
    let mut filter = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        deny(libc::SYS_perf_event_open, 3),
        deny(libc::SYS_process_vm_readv, 2),
        deny(libc::SYS_ptrace, 1),
        step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
        step(libc::BPF_RET, libc::SECCOMP_RET_KILL_PROCESS, 0),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the kernel copies the program.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program), 0);
    }
    profiled(|_| in_parent(0.4));
}
