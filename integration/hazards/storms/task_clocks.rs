//! Hosts that the descriptors, the signal or the system call of task clocks could hurt.

use std::ffi::{c_int, c_void};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::sync::Barrier;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use pilotlight::agent::Agent;
use pilotlight::profile::Kind;

use crate::argument;
use crate::processes::this_program;
use crate::system::{self, allow_descriptors, in_a_fork};
use crate::work::{burn, burners, fact, profiled};

crate::scenarios![
    few_descriptors,
    reuse_descriptors,
    exec_with_signals_blocked,
    unblock_everything,
    filter_system_calls,
    own_sigurg,
    block_sigurg,
    sleep_all_the_time,
];

burners!(afterwards);

/// The numbers of this process's task clocks.
fn task_clocks() -> Vec<c_int> {
    let entries = fs::read_dir("/proc/self/fd").unwrap().flatten();
    let clocks = entries.filter(|it| {
        fs::read_link(it.path()).is_ok_and(|to| to.ends_with("anon_inode:[perf_event]"))
    });
    clocks.map(|it| it.file_name().to_str().unwrap().parse().unwrap()).collect()
}

/// Returns once the agent has chosen its clock.
fn wait_for_the_clock(agent: &Agent) {
    while agent.status().cpu_clock.is_none() {
        thread::sleep(Duration::from_millis(5));
    }
}

/// By its end the agent has looked at its signals and descriptors again.
fn wait_for_a_look(agent: &Agent) {
    agent.profile(Kind::Cpu, Duration::from_millis(1)).unwrap();
}

/// 200 threads under a limit of 256 descriptors.
fn few_descriptors() {
    allow_descriptors(256);
    let barrier = Barrier::new(201);
    profiled(|agent| {
        thread::scope(|scope| {
            (0..200).for_each(|_| _ = scope.spawn(|| barrier.wait()));
            wait_for_the_clock(agent);
            scope.spawn(|| afterwards(0.5)).join().unwrap();
            fact("task clocks", task_clocks().len());
            let files: Vec<_> = (0..180).map(|_| File::open("/dev/null").unwrap()).collect();
            drop(files);
            in_a_fork(|| assert_eq!(task_clocks(), [0; 0]));
            barrier.wait();
        });
    });
    assert_eq!(task_clocks(), [0; 0]);
}

/// Puts files of its own at the numbers of the task clocks, which must survive a fork and the stop.
fn reuse_descriptors() {
    let (own, mut taken) = (File::open("/dev/null").unwrap(), Vec::new());
    let check = |taken: &[c_int]| {
        let file = |number| fs::read_link(format!("/proc/self/fd/{number}")).unwrap();
        assert!(taken.iter().all(|&number| file(number).ends_with("null")));
    };
    profiled(|agent| {
        wait_for_the_clock(agent);
        taken = task_clocks();
        // SAFETY: that a host may do this is what is being tested.
        taken.iter().for_each(|&number| _ = unsafe { libc::dup2(own.as_raw_fd(), number) });
        in_a_fork(|| check(&taken));
        wait_for_a_look(agent);
        afterwards(0.5);
    });
    check(&taken);
    fact("taken", taken.len());
}

/// Signals of both clocks are pending as it executes a program that unblocks them.
fn exec_with_signals_blocked() {
    let agent = crate::work::start_and_wait();
    wait_for_the_clock(&agent);
    afterwards(0.1);
    agent.flush().unwrap();
    system::block(1..=64);
    burn(0.06);
    println!("{}", agent.status());
    // Unlike `Command`, this leaves the mask as it is.
    let program =
        std::ffi::CString::new(std::env::current_exe().unwrap().to_str().unwrap()).unwrap();
    let arguments = [program.as_ptr(), c"unblock_everything".as_ptr(), std::ptr::null()];
    // SAFETY: the list is one of C strings, and ends in null.
    unsafe { libc::execv(program.as_ptr(), arguments.as_ptr()) };
    panic!("{}", std::io::Error::last_os_error());
}

fn unblock_everything() {
    println!("pending {}", system::status_field("/proc/thread-self/status", "SigPnd:"));
    (1..=64).for_each(system::unblock);
    panic!("{}", this_program("without_agent").exec());
}

/// Installs a filter that `kills` for `perf_event_open`, `refuses` it or `allows` it, `before` or
/// `after` the agent starts. Then it starts a thread.
fn filter_system_calls() {
    let filter = || match &*argument::<String>(0) {
        "kills" => {
            system::filter_calls(&[libc::SYS_perf_event_open], libc::SECCOMP_RET_KILL_PROCESS)
        }
        "refuses" => system::filter_calls(
            &[libc::SYS_perf_event_open],
            libc::SECCOMP_RET_ERRNO | libc::EPERM as u32,
        ),
        _ => system::filter_calls(&[], libc::SECCOMP_RET_ALLOW),
    };
    let is_before = argument::<String>(1) == "before";
    is_before.then(filter);
    profiled(|agent| {
        wait_for_the_clock(agent);
        if !is_before {
            // The agent looks for a filter just before each call, and cannot see one come between.
            thread::sleep(Duration::from_millis(300));
            wait_for_a_look(agent);
            filter();
        }
        thread::spawn(|| afterwards(0.3)).join().unwrap();
    });
    pilotlight::agent::builder()
        .check(None)
        .iter()
        .for_each(|it| println!("{}: {}", it.topic, it.message));
}

/// Installs a handler `before` or `after` the agent starts, as a Go library would.
fn own_sigurg() {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    extern "C" fn count_calls(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
        CALLS.fetch_add(1, Relaxed);
    }
    let install = || system::install(libc::SIGURG, count_calls, 0);
    let is_before = argument::<String>(0) == "before";
    is_before.then(install);
    profiled(|agent| {
        wait_for_the_clock(agent);
        (!is_before).then(install);
        wait_for_a_look(agent);
        CALLS.store(0, Relaxed);
        afterwards(0.3);
        system::raise(libc::SIGURG);
        assert_eq!(
            CALLS.load(Relaxed),
            1,
            "the host's handler gets its own signals, and none of ours"
        );
    });
}

fn block_sigurg() {
    system::block([libc::SIGURG]);
    profiled(|agent| {
        wait_for_the_clock(agent);
        for seconds in [0.2, 0.05] {
            burn(seconds);
            wait_for_a_look(agent);
        }
        afterwards(0.3);
    });
}

/// Sleeps for moments until a task clock has gone. Then it computes, and waits until that is back.
fn sleep_all_the_time() {
    profiled(|agent| {
        wait_for_the_clock(agent);
        agent.flush().unwrap();
        thread::sleep(Duration::from_secs(1));
        let before = task_clocks().len();
        // SAFETY: no memory is involved. With no slack, a sleep is as short as it was asked to be.
        unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1) };
        while before > 0 && task_clocks().len() >= before {
            (0..2000).for_each(|_| thread::sleep(Duration::from_micros(10)));
        }
        fact("lost", before - task_clocks().len());
        afterwards(0.5);
        while task_clocks().len() < before {
            thread::sleep(Duration::from_millis(100));
        }
    });
}
