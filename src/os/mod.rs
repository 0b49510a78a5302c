//! Safe wrappers over what the operating system offers and the standard library does not.

#[cfg_attr(not(sampling), allow(dead_code, reason = "most of it is for the agent"))]
pub(crate) mod channel;
pub(crate) mod job_thread;
pub(crate) mod lock;
pub(crate) mod monitor;
pub(crate) mod pace;
pub(crate) mod per_process;
pub(crate) mod random;
pub(crate) mod signal_names;
pub(crate) mod sort;
pub(crate) mod thread;
pub(crate) mod user;

#[cfg(sampling)]
pub(crate) mod activity;
#[cfg(sampling)]
pub(crate) mod cgroup;
#[cfg(sampling)]
pub(crate) mod clock;
#[cfg(sampling)]
pub(crate) mod fork;
#[cfg(sampling)]
pub(crate) mod inherit;
#[cfg(sampling)]
pub(crate) mod interpose;
#[cfg(sampling)]
mod malloc;
#[cfg(sampling)]
pub(crate) mod prefetch;
#[cfg(sampling)]
pub(crate) mod probe;
#[cfg(sampling)]
pub(crate) mod process;
#[cfg(sampling)]
pub(crate) mod signal;
#[cfg(sampling)]
pub(crate) mod signal_stack;
#[cfg(sampling)]
pub(crate) mod syscall;
#[cfg(sampling)]
pub(crate) mod task;
#[cfg(sampling)]
pub(crate) mod task_clock;
#[cfg(sampling)]
pub(crate) mod thread_key;
#[cfg(sampling)]
pub(crate) mod wakeup;
