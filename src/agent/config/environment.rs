//! Laying the environment over the settings from code, and filling in what neither gave.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::variables::{PREFIX, VARIABLES, Variable};
use super::{Config, DumpSignal, Problem, signal, values};
use crate::os::sort;
use crate::os::{signal_names, user};
use crate::profile::Pruner;

/// `PILOTLIGHT_DIR` as the agent reads it, but not yet made absolute.
#[cfg(feature = "cli")]
pub(crate) fn dir_variable() -> Option<std::path::PathBuf> {
    Environment::of_process().get(&format!("{PREFIX}DIR")).map(Into::into)
}

/// The variables that may concern us.
pub(super) struct Environment(Vec<(String, OsString)>);

impl Environment {
    /// Empty in a set-user-id program, whose caller must not choose where it writes or connects.
    pub(super) fn of_process() -> Self {
        Self::new((!user::is_privileged_program()).then(env::vars_os).into_iter().flatten())
    }

    pub(super) fn new(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let concerns_us = |name: &String| {
            let name = name.to_ascii_uppercase();
            name.starts_with(PREFIX) || name.starts_with("OTEL_") || name.ends_with("_PROXY")
        };
        let entry = |(name, value): (OsString, OsString)| {
            let name = Some(values::trim(name.to_str()?).to_owned()).filter(concerns_us)?;
            let value = match value.to_str().map(values::trim) {
                // A password may well begin and end with a quote.
                Some(text) if name.ends_with("PASSWORD") => text.into(),
                Some(text) => values::unquote(text).into(),
                None => value,
            };
            // Templates leave variables empty rather than unset.
            (!value.is_empty()).then_some((name, value))
        };
        let mut variables = Vec::from_iter(variables.into_iter().filter_map(entry));
        sort::by(&mut variables, |a, b| a.0.cmp(&b.0));
        Self(variables)
    }

    pub(super) fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.iter().rfind(|(own, _)| own == name).map(|(_, value)| &**value)
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.to_str()
    }

    pub(super) fn has(&self, setting: &str) -> bool {
        self.get(&format!("{PREFIX}{setting}")).is_some()
    }

    pub(super) fn apply(&self, config: &mut Config, problems: &mut Vec<Problem>) {
        let from_code = (config.sample_signal, config.dump_signal);
        for variable in VARIABLES {
            let name = format!("{PREFIX}{}", variable.name);
            let Some(value) = self.get(&name) else { continue };
            let Err(expected) = variable.apply(config, value) else { continue };
            let value = variable.show(value);
            let mut message = format!("{name}={value} is ignored: {expected}");
            if variable.name == "LISTEN_TOKEN" && config.listen.take().is_some() {
                message += "; nothing listens without it";
            }
            problems.push(Problem::Warning(message));
        }
        if let Some(signal) = shared_signal(config) {
            (config.sample_signal, config.dump_signal) = from_code;
            problems.push(Problem::Warning(format!(
                "{PREFIX}SAMPLE_SIGNAL and {PREFIX}DUMP_SIGNAL are ignored: {signal}"
            )));
        }
        problems.extend(self.0.iter().filter_map(|(name, _)| unknown(name)).map(Problem::Warning));
        problems.extend(self.rival_credentials().map(Problem::Warning));
    }

    fn rival_credentials(&self) -> Option<String> {
        let basic = ["USERNAME", "PASSWORD"].into_iter().find(|name| self.has(name));
        let tokens = ["TOKEN", "TOKEN_FILE"].into_iter().filter(|name| self.has(name));
        match basic.into_iter().chain(tokens).collect::<Vec<_>>()[..] {
            [first, .., last] => {
                Some(format!("{PREFIX}{first} is ignored: {PREFIX}{last} is set too"))
            }
            _ => None,
        }
    }

    /// Fills in the defaults that depend on the process.
    pub(super) fn complete(
        &self,
        config: &mut Config,
        program: Option<&Path>,
        problems: &mut Vec<Problem>,
    ) {
        if config.service.is_empty() {
            let standard = self.text("OTEL_SERVICE_NAME").map(str::to_owned);
            let mut resource = config.export.collector.resource.iter();
            let resource = resource.find(|(name, _)| name == "service.name");
            config.service = (standard.or(resource.map(|(_, value)| value.clone())))
                .or_else(|| executable_name(program))
                .and_then(|name| values::line(&name).ok())
                .unwrap_or_else(|| "unknown_service".into());
        }
        let host = user::host_name().unwrap_or_else(|| "unknown".into());
        let instance = format!("{host}:{}", std::process::id());
        config.labels.entry("host".into()).or_insert(host);
        config.labels.entry("instance".into()).or_insert(instance);
        config.labels.retain(|_, value| !value.is_empty());

        config.pruner = Pruner::new(&config.drop_frames, &config.keep_frames).unwrap_or_default();
        let collector = &config.export.collector;
        let mut idle = |given, needed| {
            let message = format!("{PREFIX}{given} does nothing without {PREFIX}{needed}");
            problems.push(Problem::Warning(message));
        };
        if config.pruner.is_empty() && !config.keep_frames.is_empty() {
            idle("KEEP_FRAMES", "DROP_FRAMES");
        }
        if collector.client_key_file.is_some() && collector.client_cert_file.is_none() {
            idle("CLIENT_KEY_FILE", "CLIENT_CERT_FILE");
        }
    }
}

/// Says so if sampling and dumps would use one signal.
pub(super) fn shared_signal(config: &Config) -> Option<String> {
    let dump = match config.dump_signal {
        DumpSignal::Default => signal::SIGUSR2,
        DumpSignal::Explicit(number) => number,
        DumpSignal::None => return None,
    };
    (config.sample_signal.unwrap_or(signal::SIGPROF) == dump).then(|| {
        format!("both would be {}; expected two different signals", signal_names::name(dump))
    })
}

fn executable_name(program: Option<&Path>) -> Option<String> {
    let own = || env::current_exe().ok().or_else(|| env::args_os().next().map(Into::into));
    let path = program.map(Path::to_owned).or_else(own)?;
    let name = path.file_name()?.to_string_lossy();
    // The kernel adds this once a deploy has replaced the file.
    Some(name.strip_suffix(" (deleted)").unwrap_or(&name).to_owned())
}

/// The warning for a name that looks like ours and is not. Its value may be a secret.
fn unknown(name: &str) -> Option<String> {
    let upper_case = name.to_ascii_uppercase();
    let setting = upper_case.strip_prefix(PREFIX)?;
    if name == upper_case && Variable::named(setting).is_some() {
        return None;
    }
    let setting = &setting.as_bytes()[..setting.len().min(64)];
    // A name that holds a known one, or is part of it, is nearer than its length makes it seem.
    let distance = |variable: &&Variable| {
        let known = variable.name.as_bytes();
        let holds = |whole: &[u8], part: &[u8]| whole.windows(part.len().max(1)).any(|w| w == part);
        let edits = edit_distance(setting, known);
        (if holds(setting, known) || holds(known, setting) { edits.min(2) } else { edits }, edits)
    };
    let nearest = VARIABLES.iter().min_by_key(distance)?.name;
    Some(format!("{name:.100} is not a setting; did you mean {PREFIX}{nearest}?"))
}

fn edit_distance(from: &[u8], to: &[u8]) -> usize {
    let mut row: Vec<usize> = (0..=to.len()).collect();
    for (done, &letter) in from.iter().enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], done + 1);
        for column in 0..to.len() {
            let replaced = diagonal + usize::from(letter != to[column]);
            diagonal = row[column + 1];
            row[column + 1] = replaced.min(diagonal + 1).min(row[column] + 1);
        }
    }
    row[to.len()]
}
