//! The agent where there is a sampler: it wires the parts together, and passes the host's calls on.

mod kinds;
mod launch;
mod running;

pub(super) use launch::{launch, prepare_process};
pub(super) use running::Running;
