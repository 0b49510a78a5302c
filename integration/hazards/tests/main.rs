//! Whole processes that do what has hurt other profilers. Each test also checks that sampling went on.
//!
//! `STORMS` names another build of the program to run, with an emulator before it if it needs one,
//! and `CC` the C compiler that goes with it. With `STORMS_CLOCK=timer` the program samples by timers alone.

#![cfg(target_os = "linux")]

mod accuracy;
mod builds;
mod coverage;
mod generated;
mod harm;
mod kinds;
mod light_load;
mod memory;
mod processes;
mod signals;
mod stacks;
mod survival;
mod task_clocks;

use std::path::{Path, PathBuf};
use std::process::Command;

use pilotlight_integration::{Ended, Host};

fn storm(scenario: &str) -> Host {
    let command = std::env::var("STORMS").unwrap_or_default();
    let mut words = command.split_whitespace();
    let host = Host::new(words.next().unwrap_or(env!("CARGO_BIN_EXE_storms")));
    let clock = std::env::var("STORMS_CLOCK").into_iter();
    let host = clock.fold(host, |host, clock| host.set("CPU_CLOCK", clock));
    words.chain([scenario]).fold(host, Host::arg)
}

fn is_musl() -> bool {
    std::env::var("STORMS").is_ok_and(|command| command.contains("-musl"))
}

/// Whether the agent must be using task clocks, found without its help. Where it cannot, their tests
/// hold it to what timers must do instead.
fn has_task_clocks() -> bool {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let opens = || {
        // A software event of 64 bytes: the task clock, in user mode.
        let attributes: [u64; 8] = [1 | 64 << 32, 1, 0, 0, 0, 3 << 5, 0, 0];
        // SAFETY: the kernel reads the attributes, and the descriptor is ours.
        unsafe {
            let clock = libc::syscall(libc::SYS_perf_event_open, &attributes, 0, -1, -1, 8_u64);
            clock >= 0 && libc::close(clock as i32) == 0
        }
    };
    let has = std::env::var("STORMS_CLOCK").as_deref() != Ok("timer")
        && read("/proc/thread-self/status").contains("Seccomp:\t0")
        && opens();
    println!("the clock under test: {}", if has { "task" } else { "timer" });
    has
}

/// Compiles a file of `c/` into the host's scratch folder.
fn compile(scratch: &Path, source: &str, output: &str, flags: &[&str]) -> PathBuf {
    let (source, output) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("c").join(source), scratch.join(output));
    let mut compiler = Command::new(std::env::var("CC").unwrap_or("cc".into()));
    assert!(
        compiler
            .arg("-O2")
            .arg(source)
            .arg("-o")
            .arg(&output)
            .args(flags)
            .status()
            .unwrap()
            .success()
    );
    output
}

/// Adds two libraries as arguments, whose work is in `first_work` and `second_work`.
fn with_plugins(host: Host) -> Host {
    let plugins = [("first", "-DPAD=256"), ("second", "-DPAD=1024")].map(|(name, pad)| {
        let flags = ["-shared", "-fPIC", &format!("-DNAME={name}_work"), pad];
        compile(host.scratch(), "plugin.c", &format!("lib{name}.so"), &flags)
    });
    plugins.into_iter().fold(host, Host::arg)
}

#[track_caller]
fn assert_sampled(ended: &Ended, functions: &[&str]) {
    let recorded = ended.recorded();
    for function in functions {
        assert!(recorded.under(function) > 0.0, "no samples in {function}\n{recorded}");
    }
}
