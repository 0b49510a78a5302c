//! The agent from end to end, in ordinary use.

#![cfg(target_os = "linux")]

mod dumps;
mod lifecycle;
mod outside;
mod profiles;
mod surroundings;

use pilotlight_integration::Host;

fn host(scenario: &str) -> Host {
    Host::new(env!("CARGO_BIN_EXE_host")).arg(scenario)
}
