//! A global that starts afresh in a forked child, for code that is built on every platform.

#[cfg(sampling)]
pub(crate) use super::fork::PerProcess;

/// Where no agent runs, forks are not watched.
#[cfg(not(sampling))]
pub(crate) struct PerProcess<T>(std::sync::OnceLock<T>);

#[cfg(not(sampling))]
impl<T: Default> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(std::sync::OnceLock::new())
    }

    pub(crate) fn get(&self) -> &T {
        self.0.get_or_init(T::default)
    }
}
