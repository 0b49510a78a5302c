//! Settings, the folder, collectors and the pull endpoint, in whole processes.

#![cfg(target_os = "linux")]

mod awaits;
mod command_line;
mod container;
mod credentials;
mod folder;
mod gateways;
mod graphs;
mod hangs;
mod heap;
mod kills;
mod limits;
mod memory;
mod outages;
mod privileges;
mod protocols;
mod pull;
mod retention;
mod scrapers;
mod settings;
mod sinks;
mod spans;
mod stand_in;
mod stored;
mod support;
