//! Heap profiles and triggers, from end to end.

#![cfg(target_os = "linux")]

mod allocators;
mod on_call;
mod scraping;
mod support;
mod surroundings;
mod triggers;
mod variety;
