//! Ordinary programs in which a sampler can go blind, or put time in the wrong place.

use std::ffi::{CString, c_int, c_void};
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, thread};

use pilotlight::agent;
use pilotlight::profile::Kind;

use crate::argument;
use crate::system::{Library, beside, in_a_fork, install};
use crate::work::{burners, fact, profiled, repeat_for};

crate::scenarios![
    compute_at_once,
    with_a_crash_reporter,
    rename_for_each_job,
    hot_library_beside_reloads,
    in_another_pid_namespace,
    reuse_a_thread_id,
];

burners!(from_the_start, briefly, in_job_a, in_job_b, in_older_thread, in_newer_thread);

extern "C" fn ignore(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {}

/// A newcomer's first program.
fn compute_at_once() {
    agent::start();
    from_the_start(argument(0));
}

fn with_a_crash_reporter() {
    install(libc::SIGABRT, ignore, libc::SA_ONSTACK);
    profiled(|_| (0..1000).for_each(|_| thread::spawn(|| briefly(0.002)).join().unwrap()));
}

fn rename_for_each_job() {
    let rename = |name: &str| {
        // SAFETY: the kernel copies the C string.
        unsafe { libc::prctl(libc::PR_SET_NAME, CString::new(name).unwrap().as_ptr()) };
    };
    profiled(|_| {
        let jobs = || (rename("job-a"), in_job_a(0.1), rename("job-b"), in_job_b(0.5));
        thread::scope(|scope| _ = scope.spawn(jobs));
    });
}

/// The hot library is loaded last, where the loader's list cannot tell it from one that came back.
fn hot_library_beside_reloads() {
    #[inline(never)]
    fn run_hot(library: &Library) {
        repeat_for(1.0, || library.run());
    }
    let (hot, other): (_, String) = (Library::open(&argument::<String>(0)), argument(1));
    let reload = || (drop(Library::open(&other)), thread::sleep(Duration::from_millis(5))).0;
    profiled(|_| beside(&[&reload], || run_hot(&hot)));
}

/// Runs `work` as process 1 of a new pid namespace, which sees the `/proc` of the old one.
fn as_process_one(work: fn()) {
    // SAFETY: no memory is involved. There is no other thread yet, as a user namespace requires.
    unsafe {
        let user = if libc::geteuid() == 0 { 0 } else { libc::CLONE_NEWUSER };
        assert_eq!(libc::unshare(user | libc::CLONE_NEWPID), 0, "no pid namespace");
    }
    in_a_fork(work);
}

fn in_another_pid_namespace() {
    as_process_one(|| {
        let (go, may_go) = mpsc::channel();
        let older = thread::spawn(move || (may_go.recv().unwrap(), in_older_thread(0.4)).0);
        profiled(|_| {
            go.send(()).unwrap();
            from_the_start(0.4);
            older.join().unwrap();
            thread::spawn(|| in_newer_thread(0.4)).join().unwrap();
        });
    });
}

/// A thread that was there before the agent ends, and a new one gets its id. Then the host takes
/// SIGPROF, so that every timer is made anew.
fn reuse_a_thread_id() {
    fn own_id() -> i64 {
        // SAFETY: no memory is involved.
        unsafe { libc::syscall(libc::SYS_gettid) }
    }
    as_process_one(|| {
        let (go, may_go) = mpsc::channel();
        let older = move || (may_go.recv().unwrap(), in_older_thread(0.1), own_id()).2;
        // The C library gives its stack to no smaller thread, so the newer one's is elsewhere.
        let older = thread::Builder::new().stack_size(60 << 20).spawn(older).unwrap();
        profiled(|agent| {
            go.send(()).unwrap();
            let id = older.join().unwrap();
            let newer = || {
                (own_id() == id).then(|| {
                    install(libc::SIGPROF, ignore, 0);
                    agent.profile(Kind::Cpu, Duration::ZERO).unwrap();
                    in_newer_thread(0.5);
                })
            };
            // The id is free only a moment after the join.
            let tries = (1..1000).find(|_| {
                fs::write("/proc/sys/kernel/ns_last_pid", (id - 1).to_string()).unwrap();
                thread::scope(|scope| scope.spawn(newer).join().unwrap()).is_some()
            });
            fact("tries", tries.unwrap());
        });
    });
}
