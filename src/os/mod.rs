//! Safe wrappers over what the operating system offers and the standard library does not.

pub(crate) mod lock;
pub(crate) mod thread;
pub(crate) mod user;
