//! Settings given in code.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::Path;

use super::environment::{Environment, shared_signal};
use super::values::Parsed;
use super::variables::Variable;
use super::{Config, DumpSignal, Problem};
#[cfg(feature = "push")]
use crate::export::Collector;
use crate::export::{Sink, Sinks};

/// What [`Builder::resolve`] found.
pub(crate) struct Resolved {
    pub(crate) config: Config,
    pub(crate) sinks: Sinks,
    /// None has been told to the user yet. `config` is usable whatever they are.
    pub(crate) problems: Vec<Problem>,
}

/// Configures the agent in code.
///
/// Each setting has a variable of the same name, `PILOTLIGHT_WINDOW` for [`window`](Self::window),
/// and the variable wins, so that an operator can change a deployed program. A value that is out
/// of range is an error when the agent is started.
///
/// ```
/// use std::time::Duration;
///
/// let builder = pilotlight::agent::builder()
///     .service("checkout")
///     .labels([("version", env!("CARGO_PKG_VERSION"))])
///     .window(Duration::from_secs(15));
/// ```
#[derive(Default)]
#[must_use]
pub struct Builder {
    config: Config,
    sinks: Sinks,
    environment: Option<Environment>,
    problems: Vec<Problem>,
}

impl Builder {
    /// Adds a destination of your own, beside the folder or the collector.
    pub fn sink(mut self, sink: impl Sink) -> Self {
        self.sinks.own.push(Box::new(sink));
        self
    }

    /// Adds a collector beside the one at [`url`](Self::url), with a queue of its own.
    #[cfg(feature = "push")]
    pub fn collector(mut self, collector: Collector) -> Self {
        self.sinks.collectors.push(collector);
        self
    }

    /// The collector that these settings and the environment describe. No agent is started.
    ///
    /// # Errors
    ///
    /// If a method was given a bad value, or there is no URL.
    #[cfg(feature = "push")]
    pub fn into_collector(self) -> Result<Collector, crate::agent::Error> {
        use crate::agent::{Error, ErrorKind};
        let Resolved { config, problems, .. } = self.resolve();
        Problem::refuse_those_in_code(&problems)?;
        problems.iter().for_each(crate::diagnostics::warn);
        let none = "there is no collector: give its URL, or set PILOTLIGHT_URL";
        Collector::new(&config.export.collector).ok_or_else(|| Error::new(ErrorKind::Config, none))
    }

    /// Reads these variables in place of the process's environment.
    pub fn environment(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        self.environment = Some(Environment::new(variables));
        self
    }

    /// Lays the environment over the code. It touches neither the disk nor the network.
    pub(crate) fn resolve(self) -> Resolved {
        self.resolve_for(None)
    }

    /// The same for another `program` than this one, which names the service by default.
    pub(crate) fn resolve_for(self, program: Option<&Path>) -> Resolved {
        let Self { mut config, sinks, environment, mut problems } = self;
        if let Some(signal) = shared_signal(&config) {
            (config.sample_signal, config.dump_signal) = (None, DumpSignal::Default);
            problems.push(Problem::InCode(format!("sample_signal and dump_signal: {signal}")));
        }
        let environment = environment.unwrap_or_else(Environment::of_process);
        environment.apply(&mut config, &mut problems);
        #[cfg(feature = "push")]
        super::standard::apply(&environment, &mut config, &mut problems);
        environment.complete(&mut config, program, &mut problems);
        Resolved { config, sinks, problems }
    }

    /// Gives `value` to the variable that is named like `method`.
    pub(super) fn set(mut self, method: &str, value: impl AsRef<OsStr>) -> Self {
        let value = value.as_ref();
        if let Some(variable) = Variable::named(&method.to_ascii_uppercase())
            && let Err(expected) = variable.apply(&mut self.config, value)
        {
            let value = variable.show(value);
            self.problems.push(Problem::InCode(format!("{method}({value}): {expected}")));
        }
        self
    }

    /// Pairs do not go through text, so that in code a value may hold a comma.
    pub(super) fn add_pairs(
        mut self,
        method: &str,
        pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
        add: impl FnOnce(&mut Config, Vec<(&str, &str)>) -> Parsed<()>,
    ) -> Self {
        let pairs: Vec<_> = pairs.into_iter().collect();
        let pairs = pairs.iter().map(|(name, value)| (name.as_ref(), value.as_ref())).collect();
        if let Err(expected) = add(&mut self.config, pairs) {
            self.problems.push(Problem::InCode(format!("{method}(..): {expected}")));
        }
        self
    }
}

/// Credentials are hidden.
impl fmt::Debug for Builder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Builder").field(&self.config).finish()
    }
}
