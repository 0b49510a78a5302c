//! A shared library with the agent in it.

/// Starts this copy's agent, and says whether it runs.
#[unsafe(no_mangle)]
pub extern "C" fn start_agent() -> bool {
    pilotlight::agent::start()
        .profile(pilotlight::profile::Kind::Cpu, std::time::Duration::ZERO)
        .is_ok()
}

/// Starts a thread of this library's own, which runs `work`, and waits for it.
#[unsafe(no_mangle)]
pub extern "C" fn on_a_rust_thread(work: extern "C" fn()) {
    std::thread::spawn(move || work()).join().unwrap();
}
