//! A host that loses sight of its own files, as daemons do: `after_steps "STEP STEP ..."`.
//!
//! It runs as `./host`, in a folder that also holds `plugin.so` and `jail/`. After the steps it works
//! in the program and in the library, and checks the names in its profile.

use std::ffi::c_void;
use std::fs::{self, File, Permissions};
use std::io::Seek;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;
use std::{env, mem, thread};

use pilotlight::agent;
use pilotlight::profile::Kind;
use pilotlight_integration::Recorded;

use crate::argument;
use crate::work::{burn, burners, repeat_for, start_and_wait};

crate::scenarios![after_steps];

burners!(in_the_program);

fn after_steps() {
    let steps: String = argument(0);
    // SAFETY: no memory is involved. There is no other thread yet, as a user namespace requires.
    let is_root = unsafe { libc::geteuid() == 0 };
    if !is_root && steps.contains("chroot") {
        // SAFETY: as above.
        assert_eq!(unsafe { libc::unshare(libc::CLONE_NEWUSER) }, 0, "no user namespace");
    }
    let (mut run, mut own_files) = (None, Vec::new());
    for step in steps.split(' ') {
        match step {
            "start" => drop(agent::start()),
            "wait" => (start_and_wait(), thread::sleep(Duration::from_millis(500))).1,
            "load" => run = Some(load_plugin()),
            "chdir" => env::set_current_dir("jail").unwrap(),
            "chroot" => std::os::unix::fs::chroot("jail").unwrap(),
            "delete" => {
                ["host", "plugin.so"].map(fs::remove_file).into_iter().for_each(Result::unwrap)
            }
            "replace" => fs::rename("other.so", "plugin.so").unwrap(),
            "drop_rights" => drop_rights(),
            "close_all" => own_files = close_all_and_reuse(),
            "load_and_call" => {
                wait_for_the_table_thread();
                check_calls(load_plugin());
                return;
            }
            "main_exits" => {
                thread::spawn(move || {
                    // The main thread's links in `/proc` are dead by the time that this is loaded.
                    burn(0.05);
                    work_and_check(run.unwrap_or_else(load_plugin));
                    std::process::exit(0);
                });
                // SAFETY: it ends this thread, from which the other borrows nothing.
                unsafe { libc::syscall(libc::SYS_exit, 0) };
            }
            _ => panic!("unknown step"),
        }
    }
    work_and_check(run.unwrap());
    for mut file in own_files {
        assert_eq!(file.stream_position().unwrap(), 0, "the agent read or closed the host's file");
    }
}

fn work_and_check(run: extern "C" fn()) {
    // A new thread or library may run unseen for this long.
    repeat_for(0.25, || run());
    in_the_program(0.3);
    check_calls(run).assert_ran("in_the_program", 0.3, 1, 99);
}

fn check_calls(run: extern "C" fn()) -> Recorded {
    let agent = agent::start();
    #[inline(never)]
    fn call_the_library(run: extern "C" fn()) {
        repeat_for(0.3, || run());
    }
    call_the_library(run);
    let recorded = Recorded::of([&agent.history(Kind::Cpu).unwrap()]);
    let calling = recorded.only(|stack| stack.has("call_the_library"));
    calling.assert_ran("call_the_library", 0.3, 1, 99);
    calling.assert_share("in the library", 0.8, |stack| stack.has("in_the_library"));
    // Whether the last window can still be written is not the question here.
    let _ = agent.stop();
    println!("checked");
    recorded
}

fn wait_for_the_table_thread() {
    let is_it = |task: fs::DirEntry| {
        fs::read(task.path().join("comm")).is_ok_and(|name| name == b"pilotlight-cfi\n")
    };
    while !fs::read_dir("/proc/self/task").unwrap().flatten().any(is_it) {
        thread::sleep(Duration::from_millis(1));
    }
    // By then it has taken its first job.
    thread::sleep(Duration::from_millis(50));
}

/// By a relative path, which the loader keeps as it is.
fn load_plugin() -> extern "C" fn() {
    // SAFETY: the library has no initializers, and that is the signature of `run`.
    unsafe {
        let library = libc::dlopen(c"./plugin.so".as_ptr(), libc::RTLD_NOW);
        assert!(!library.is_null());
        mem::transmute::<*mut c_void, extern "C" fn()>(libc::dlsym(library, c"run".as_ptr()))
    }
}

/// Leaves the process unable to open its own files, whether or not it was root.
fn drop_rights() {
    const NOBODY: libc::uid_t = 65_534;
    for file in ["host", "plugin.so"] {
        fs::set_permissions(file, Permissions::from_mode(0o000)).unwrap();
    }
    // SAFETY: both change only the process's credentials. The first fails unless it is root's.
    unsafe {
        libc::setuid(NOBODY);
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
    }
    assert!(File::open("plugin.so").is_err());
}

/// The new descriptors are of the very files that the agent had open.
fn close_all_and_reuse() -> Vec<File> {
    // SAFETY: this program owns none of them.
    (3..1024).for_each(|descriptor| _ = unsafe { libc::close(descriptor) });
    ["host", "plugin.so"].repeat(32).into_iter().map(|name| File::open(name).unwrap()).collect()
}
