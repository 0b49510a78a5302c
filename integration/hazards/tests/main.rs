//! Whole processes that do what has hurt other profilers. Each test also checks that sampling went on.
//!
//! `STORMS` names another build of the program to run, with an emulator before it if it needs one,
//! and `CC` the C compiler that goes with it.

#![cfg(target_os = "linux")]

mod accuracy;
mod builds;
mod coverage;
mod harm;
mod kinds;
mod memory;
mod processes;
mod signals;
mod stacks;
mod survival;

use std::path::{Path, PathBuf};
use std::process::Command;

use pilotlight_integration::{Ended, Host};

fn storm(scenario: &str) -> Host {
    let command = std::env::var("STORMS").unwrap_or_default();
    let mut words = command.split_whitespace();
    let host = Host::new(words.next().unwrap_or(env!("CARGO_BIN_EXE_storms")));
    words.chain([scenario]).fold(host, Host::arg)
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
