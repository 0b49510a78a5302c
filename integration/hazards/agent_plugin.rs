//! A shared library with the agent in it.

/// Starts this copy's agent, and says whether it runs.
#[unsafe(no_mangle)]
pub extern "C" fn start_agent() -> bool {
    pilotlight::agent::start()
        .profile(pilotlight::profile::Kind::Cpu, std::time::Duration::ZERO)
        .is_ok()
}
