//! Names the two facts about a build that the source branches on.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=CARGO_CFG_PILOTLIGHT_UNSUPPORTED");
    println!("cargo::rustc-check-cfg=cfg(sampling, unoptimized, fuzzing, pilotlight_unsupported)");
    let is = |name: &str, value: &str| env::var(name).is_ok_and(|found| found == value);

    // `--cfg pilotlight_unsupported` builds on Linux what macOS and Windows get.
    let forced_off = env::var_os("CARGO_CFG_PILOTLIGHT_UNSUPPORTED").is_some();
    let known_cpu = is("CARGO_CFG_TARGET_ARCH", "x86_64") || is("CARGO_CFG_TARGET_ARCH", "aarch64");
    let known_layout =
        is("CARGO_CFG_TARGET_POINTER_WIDTH", "64") && is("CARGO_CFG_TARGET_ENDIAN", "little");
    if is("CARGO_CFG_TARGET_OS", "linux") && known_cpu && known_layout && !forced_off {
        println!("cargo::rustc-cfg=sampling");
    }
    // An unoptimized signal handler needs several times the stack.
    if is("OPT_LEVEL", "0") {
        println!("cargo::rustc-cfg=unoptimized");
    }
}
