//! Stands in for the agent where there is no sampler, so that a service builds and runs anywhere.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::config::Config;
use super::{Error, State, Status};
use crate::diagnostics::Notices;
use crate::export::Sinks;
use crate::profile::{Kind, Profile};

pub(super) fn prepare_process(_: &Config, _: &Notices) {}

pub(super) fn launch(
    _: Config,
    _: Sinks,
    notices: &Arc<Notices>,
    _: Option<&Running>,
) -> Result<Option<Running>, Error> {
    notices.warn("not profiling: sampling needs Linux on x86_64 or aarch64");
    Ok(None)
}

/// No agent ever runs here.
pub(super) enum Running {}

impl Running {
    pub(super) fn state(&self) -> State {
        match *self {}
    }

    pub(super) fn status(&self) -> Status {
        match *self {}
    }

    #[cfg(feature = "pull")]
    pub(super) fn config(&self) -> &Config {
        match *self {}
    }

    #[cfg(feature = "pull")]
    pub(super) fn serve(&self, _: impl FnOnce() -> crate::pull::Endpoint) {
        match *self {}
    }

    #[cfg(feature = "pull")]
    pub(super) fn expect_scrapers(&self) {
        match *self {}
    }

    #[cfg(feature = "pull")]
    pub(super) fn cumulative(&self, _: Kind) -> Result<Profile, Error> {
        match *self {}
    }

    pub(super) fn flush(&self) -> Result<(), Error> {
        match *self {}
    }

    pub(super) fn stop(&self) -> Result<(), Error> {
        match *self {}
    }

    pub(super) fn dump(&self) -> Result<Vec<PathBuf>, Error> {
        match *self {}
    }

    pub(super) fn history(&self, _: Kind) -> Result<Profile, Error> {
        match *self {}
    }

    pub(super) fn profile(
        &self,
        _: Kind,
        _: Duration,
        _: &dyn Fn() -> bool,
    ) -> Result<Profile, Error> {
        match *self {}
    }
}
