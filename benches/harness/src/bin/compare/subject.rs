//! This side of the conversation with a profiler's program.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use tempfile::TempDir;

/// A name for the tables, and a program.
pub type Profiler = (&'static str, &'static str);

pub const OURS: Profiler = ("pilotlight", "with_pilotlight");
pub const PYROSCOPE: Profiler = ("pyroscope 2.1", "with_pyroscope");
pub const PEERS: [Profiler; 4] = [
    ("pprof 0.15, libgcc", "with_pprof_libgcc"),
    ("pprof 0.15, framehop", "with_pprof_framehop"),
    PYROSCOPE,
    ("gperftools, no symbols", "with_gperftools"),
];

const PATIENCE: Duration = Duration::from_secs(30);

pub struct Subject {
    pub name: &'static str,
    pub folder: TempDir,
    child: Child,
    answers: Receiver<String>,
    /// It has hung or crashed, as the peers are known to.
    pub has_failed: bool,
}

impl Subject {
    pub fn spawn<'a>(
        (name, program): Profiler,
        mode: &str,
        variables: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut child = Command::new(std::env::current_exe().unwrap().with_file_name(program))
            .arg(mode)
            .env("FOLDER", folder.path())
            .env("NO_PROXY", "127.0.0.1")
            .envs(variables)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("`benches/run` builds the programs");
        let (sender, answers) = mpsc::channel();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
        std::thread::spawn(move || lines.for_each(|line| _ = sender.send(line)));
        Self { name, folder, child, answers, has_failed: false }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn tell(&mut self, command: &str) {
        let _ = writeln!(self.child.stdin.as_ref().unwrap(), "{command}");
    }

    /// Empty once it has failed.
    pub fn answer(&mut self) -> Vec<f64> {
        let line = if self.has_failed { None } else { self.answers.recv_timeout(PATIENCE).ok() };
        self.has_failed = line.is_none();
        line.unwrap_or_default().split_whitespace().map(|number| number.parse().unwrap()).collect()
    }

    pub fn ask(&mut self, command: &str) -> Vec<f64> {
        self.tell(command);
        self.answer()
    }

    /// Its name, and whether its figures end early.
    pub fn title(&self) -> String {
        format!("{}{}", self.name, if self.has_failed { " (hung or crashed)" } else { "" })
    }
}

impl Drop for Subject {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

/// Gives two subjects one command at the same time.
pub fn ask_both(pair: &mut [Subject; 2], command: &str) -> [Vec<f64>; 2] {
    pair.iter_mut().for_each(|subject| subject.tell(command));
    pair.each_mut().map(Subject::answer)
}
