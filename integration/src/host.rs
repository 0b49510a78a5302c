//! Runs a program that has the agent in it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use pilotlight::profile::Profile;
use tempfile::TempDir;

use crate::Recorded;

/// Only a hang takes this long, even on a crowded machine.
const WATCHDOG: Duration = Duration::from_secs(180);

/// A command whose agent has default settings, except for a folder of its own.
pub struct Host {
    pub command: Command,
    scratch: TempDir,
}

impl Host {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy().to_ascii_uppercase();
            if text.starts_with("PILOTLIGHT_")
                || text.starts_with("OTEL_")
                || text.ends_with("_PROXY")
            {
                command.env_remove(name);
            }
        }
        command.env("PILOTLIGHT_DIR", scratch.path().join("profiles"));
        Self { command, scratch }
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    /// Sets `PILOTLIGHT_` + `name`.
    pub fn set(mut self, name: &str, value: impl ToString) -> Self {
        self.command.env(format!("PILOTLIGHT_{name}"), value.to_string());
        self
    }

    /// A folder that lasts as long as the results do.
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// Starts it, with a pipe as its standard input.
    pub fn spawn(mut self) -> Process {
        let file = |name| File::create(self.scratch.path().join(name)).unwrap();
        self.command.stdin(Stdio::piped()).stdout(file("stdout")).stderr(file("stderr"));
        let child = self.command.spawn().unwrap_or_else(|e| panic!("{:?}: {e}", self.command));
        Process { child: Killed(child), scratch: self.scratch }
    }

    /// Runs it to its end, which must be a success.
    #[track_caller]
    pub fn run(self) -> Ended {
        self.spawn().finish()
    }
}

/// A failed test leaves no process behind.
struct Killed(Child);

impl Drop for Killed {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Process {
    child: Killed,
    scratch: TempDir,
}

impl Process {
    pub fn signal(&self, signal: libc::c_int) {
        // SAFETY: the child has not been waited for, so the id is still its own.
        assert_eq!(unsafe { libc::kill(self.child.0.id() as libc::pid_t, signal) }, 0);
    }

    /// The `.pb.gz` files so far whose names begin with `prefix`, oldest first.
    pub fn files(&self, prefix: &str) -> Vec<PathBuf> {
        files(self.scratch.path(), prefix)
    }

    /// Writes a line to its standard input.
    pub fn tell(&mut self, line: &str) {
        writeln!(self.child.0.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    /// Waits until it has printed `text`.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        self.wait_until(text, |process| process.output("stdout").contains(text));
    }

    /// Waits, under the watchdog, for something that the running process is to bring about.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut happened: impl FnMut(&Self) -> bool) {
        self.watch(what, |process| {
            let status = process.child.0.try_wait().unwrap();
            let happened = happened(process);
            assert!(
                happened || status.is_none(),
                "{status:?} before {what}\n{}",
                process.transcript()
            );
            happened.then_some(())
        });
    }

    /// Closes its standard input and waits for its end, which must be a success.
    #[track_caller]
    pub fn finish(self) -> Ended {
        let ended = self.finish_anyhow();
        assert!(ended.status.success(), "{}\n{}{}", ended.status, ended.stdout, ended.stderr);
        ended
    }

    /// The same, however it ends.
    #[track_caller]
    pub fn finish_anyhow(mut self) -> Ended {
        drop(self.child.0.stdin.take());
        let status = self.watch("its end", |process| process.child.0.try_wait().unwrap());
        // The test runner shows this if the test fails.
        println!("{}", self.transcript());
        let (stdout, stderr) = (self.output("stdout"), self.output("stderr"));
        Ended { status, stdout, stderr, scratch: self.scratch }
    }

    #[track_caller]
    fn watch<T>(&mut self, what: &str, mut poll: impl FnMut(&mut Self) -> Option<T>) -> T {
        let began = Instant::now();
        loop {
            if let Some(result) = poll(self) {
                return result;
            }
            assert!(began.elapsed() < WATCHDOG, "hung before {what}\n{}", self.transcript());
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// What it has written so far to `stdout` or `stderr`.
    pub fn output(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.scratch.path().join(name)).unwrap()).into_owned()
    }

    fn transcript(&self) -> String {
        self.output("stdout") + &self.output("stderr")
    }
}

pub struct Ended {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    scratch: TempDir,
}

impl Ended {
    /// The number that it printed as `name = number`.
    #[track_caller]
    pub fn fact(&self, name: &str) -> f64 {
        let value =
            self.stdout.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(" = "));
        value
            .and_then(|value| value.parse().ok())
            .unwrap_or_else(|| panic!("no {name} was printed"))
    }

    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// The `.pb.gz` files whose names begin with `prefix`, oldest first.
    pub fn files(&self, prefix: &str) -> Vec<PathBuf> {
        files(self.scratch(), prefix)
    }

    /// The profiles in those files.
    pub fn profiles(&self, prefix: &str) -> Vec<Profile> {
        self.files(prefix)
            .iter()
            .map(|file| Profile::decode(&fs::read(file).unwrap()).unwrap())
            .collect()
    }

    /// All the CPU snapshots together.
    pub fn recorded(&self) -> Recorded {
        Recorded::of(&self.profiles("cpu-"))
    }
}

fn files(scratch: &Path, prefix: &str) -> Vec<PathBuf> {
    let list = |folder: PathBuf| {
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
    };
    let is_wanted = |name: &str| name.starts_with(prefix) && name.ends_with(".pb.gz");
    let mut files: Vec<_> = list(scratch.join("profiles")).flat_map(list).collect();
    files.retain(|file| file.file_name().and_then(OsStr::to_str).is_some_and(is_wanted));
    let number = |file: &PathBuf| {
        file.to_str()?.strip_suffix(".pb.gz")?.rsplit('-').next()?.parse::<u64>().ok()
    };
    files.sort_by_key(number);
    files
}
