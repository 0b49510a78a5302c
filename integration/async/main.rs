//! Labels, await and wall-clock profiles, and finding who blocked a runtime.

#![cfg(target_os = "linux")]

mod awaits;
mod labels;
mod slow_requests;
mod wall;

use pilotlight_integration::Host;

fn host(scenario: &str) -> Host {
    Host::new(env!("CARGO_BIN_EXE_host")).arg(scenario)
}
