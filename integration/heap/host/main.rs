//! The program whose heap the tests profile: `heap-host SCENARIO`.
//!
//! Each allocation of interest is made in a function of its own, by whose name the tests find it.

#[cfg(target_os = "linux")]
mod on_call;
mod preloaded;
#[cfg(target_os = "linux")]
mod scenarios;
#[cfg(target_os = "linux")]
mod variety;

#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: pilotlight::heap::Allocator<preloaded::Preloaded> =
    pilotlight::heap::Allocator::new(preloaded::Preloaded);

fn main() {
    #[cfg(target_os = "linux")]
    scenarios::run(&std::env::args().nth(1).expect("a scenario"));
}
