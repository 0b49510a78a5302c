//! Trying the settings without starting the agent, for `Builder::check` and `pilotlight doctor`.

mod finding;
mod program;

use std::path::Path;

pub use finding::{Finding, Verdict};

use super::Builder;
use super::config::{Config, Problem, Resolved};
use crate::export::Folder;

impl Builder {
    /// Finds out whether the settings parse, which clock may be used, the folder is writable, the collector takes a profile,
    /// and `program` has unwind tables and symbols. This is `pilotlight doctor`.
    ///
    /// The collector is sent a profile without samples, so this blocks for up to the push timeout.
    pub fn check(self, program: Option<&Path>) -> Vec<Finding> {
        let Resolved { config, problems, .. } = self.resolve_for(program);
        let mut findings = settings(&config, &problems);
        #[cfg(sampling)]
        findings.push(clock(&config));
        findings.push(folder(&config));
        #[cfg(feature = "push")]
        findings.extend(collector(&config));
        findings.extend(program.into_iter().flat_map(|path| program::check(path, &config)));
        findings
    }
}

fn settings(config: &Config, problems: &[Problem]) -> Vec<Finding> {
    const TOPIC: &str = "settings";
    let mut findings: Vec<_> = problems.iter().map(|it| Verdict::Fail.on(TOPIC, it)).collect();
    if findings.is_empty() {
        let Config { service, cpu_frequency, window, .. } = config;
        let window = humantime::format_duration(*window);
        let summary = format!("service \"{service}\", {cpu_frequency} Hz, windows of {window}");
        findings.push(Verdict::Ok.on(TOPIC, summary));
    }
    if !config.enabled {
        findings.push(Verdict::Warn.on(TOPIC, "the agent is turned off, and records nothing"));
    }
    if let (Some(address), None) = (config.listen, &config.listen_token)
        && !address.ip().is_loopback()
    {
        let message =
            format!("anyone who reaches {address} gets profiles: set PILOTLIGHT_LISTEN_TOKEN");
        findings.push(Verdict::Warn.on(TOPIC, message));
    }
    findings
}

#[cfg(sampling)]
fn clock(config: &Config) -> Finding {
    const TOPIC: &str = "clock";
    const TIMERS: &str =
        "timer, which shows work that is in step with the kernel's tick as [unsampled]";
    match config.task_clock_use().try_out() {
        Ok(()) => Verdict::Ok.on(TOPIC, "task, which is right at any load"),
        Err(why) => {
            let verdict = if config.cpu_clock == super::config::CpuClock::Timer {
                Verdict::Ok
            } else {
                Verdict::Warn
            };
            verdict.on(TOPIC, format!("{TIMERS}. Task clocks would not, but {why}"))
        }
    }
}

fn folder(config: &Config) -> Finding {
    const TOPIC: &str = "folder";
    let folder = Folder::new(&config.export, &config.service);
    let keeps_snapshots = config.export.keeps_snapshots();
    let files = if keeps_snapshots { "snapshots and dumps" } else { "dumps and unsent windows" };
    match folder.probe() {
        Ok(()) => {
            Verdict::Ok.on(TOPIC, format!("{} can take the {files}", folder.path().display()))
        }
        Err(error) => {
            let verdict = if keeps_snapshots { Verdict::Fail } else { Verdict::Warn };
            verdict.on(TOPIC, format!("{error}; set PILOTLIGHT_DIR to a place for the {files}"))
        }
    }
}

#[cfg(feature = "push")]
fn collector(config: &Config) -> Option<Finding> {
    use std::time::{SystemTime, UNIX_EPOCH};

    use crate::export::{Collector, Snapshot};
    use crate::profile::{self, Kind, Origin};

    let mut collector = Collector::new(&config.export.collector)?;
    let cpu = Kind::Cpu.period_type();
    let mut empty = profile::Builder::new([cpu.clone()]).finish();
    let header = empty.header_mut();
    (header.period_type, header.period) = (cpu, 1_000_000_000 / i64::from(config.cpu_frequency));
    header.time_nanos =
        SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as i64;
    let (service, labels) = (Some(config.service.clone()), config.labels.clone());
    empty.set_origin(&Origin { service, labels, kind: Some(Kind::Cpu), ..Origin::default() });
    Some(match collector.push(&Snapshot::new(&empty)) {
        Ok(()) => Verdict::Ok.on("collector", format!("{collector} accepted an empty profile")),
        Err(error) => Verdict::Fail.on("collector", format!("{collector}: {error}")),
    })
}
