//! A scratch folder with profiles in it, and the command to run there.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use pilotlight::profile::{Builder, Function, Kind, Line, Mapping, Origin, Profile, ValueType};
use serde_json::Value;
use tempfile::TempDir;

pub const SECOND: i64 = 1_000_000_000;
/// 2025-03-01T14:00:00Z.
pub const TWO_PM: i64 = 1_740_837_600;

/// A file as the agent writes it.
#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    pub service: &'a str,
    pub kind: Kind,
    pub pid: u32,
    pub host: &'a str,
    /// In seconds after [`TWO_PM`].
    pub start: i64,
    pub seconds: i64,
    pub period: i64,
    pub is_dump: bool,
}

pub const SHOP: Snapshot<'_> = Snapshot {
    service: "shop",
    kind: Kind::Cpu,
    pid: 7,
    host: "web",
    start: 0,
    seconds: 10,
    period: SECOND,
    is_dump: false,
};

impl Snapshot<'_> {
    pub fn at(self, start: i64) -> Self {
        Self { start, ..self }
    }

    /// Each sample is its functions from the root, then any `key=value` labels, then its count.
    /// A function whose name starts with `__` is in libc, and one with `[` is a marker.
    pub fn profile(self, samples: &[&str]) -> Profile {
        let time = ValueType::new(self.kind.name(), "nanoseconds");
        let mut builder = Builder::new([ValueType::new("samples", "count"), time.clone()]);
        let header = builder.header_mut();
        (header.period_type, header.period) = (time, self.period);
        header.time_nanos = (TWO_PM + self.start) * SECOND;
        header.duration_nanos = self.seconds * SECOND;
        let images = [self.service, "libc.so"].map(|name| {
            let mut mapping = Mapping::default();
            mapping.filename = builder.string(&format!("/opt/{name}"));
            mapping.build_id = builder
                .string(&format!("{:04x}", name.len() * 1111 + usize::from(name.as_bytes()[0])));
            builder.mapping(mapping)
        });
        for sample in samples {
            let mut words = sample.split(' ').rev();
            let count: i64 = words.next().unwrap().parse().unwrap();
            let (mut stack, mut labels) = (Vec::new(), Vec::new());
            for word in words {
                match word.split_once('=').map(|(key, value)| (key, value, value.parse())) {
                    Some((key, _, Ok(number))) => labels.push(builder.id_label(key, number)),
                    Some((key, value, _)) => labels.push(builder.text_label(key, value)),
                    None if word.starts_with('[') => stack.push(builder.frame(word)),
                    None => {
                        let mut function = Function::default();
                        function.name = builder.string(word);
                        function.filename = builder.string("src/lib.rs");
                        let line = Line::new(builder.function(function), word.len() as i64);
                        let image = images[usize::from(word.starts_with("__"))];
                        stack.push(builder.location(Some(image), 0, &[line]));
                    }
                }
            }
            builder.sample(&stack, &labels, &[count, count * self.period]);
        }
        let mut origin = Origin::default();
        (origin.service, origin.kind) = (Some(self.service.into()), Some(self.kind));
        (origin.pid, origin.dump) = (Some(self.pid), self.is_dump.then(|| "signal".into()));
        origin.labels.insert("host".into(), self.host.into());
        let mut profile = builder.finish();
        profile.set_origin(&origin);
        profile
    }
}

/// A scratch folder. Commands run in it, and its `agent/` is their default input.
pub struct Desk(TempDir);

impl Desk {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Writes a file into the agent's folder, and returns its path from the desk.
    pub fn record(&self, snapshot: Snapshot<'_>, samples: &[&str]) -> String {
        let Snapshot { service, kind, pid, start, .. } = snapshot;
        let dump = if snapshot.is_dump { "dump-" } else { "" };
        let name = format!("agent/{service}/{dump}{kind}-20250301T{start:06}Z-{pid}-0.pb.gz");
        self.write(&name, snapshot.profile(samples).encode_gzip());
        name
    }

    /// `arguments` are separated by spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pilotlight"));
        command.args(arguments.split_whitespace()).current_dir(self.path(""));
        command.env_clear().env("PILOTLIGHT_DIR", "agent").env("TZ", "UTC");
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.command(arguments).output().unwrap().into()
    }

    /// The output of a command that must succeed without a warning.
    #[track_caller]
    pub fn output(&self, arguments: &str) -> String {
        let ran = self.run(arguments);
        assert_eq!((ran.status, ran.stderr.as_str()), (Some(0), ""), "{arguments}");
        ran.stdout
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.output(&format!("{arguments} --json"))).unwrap()
    }

    /// What the inputs and options select, as collapsed stacks of sample counts on one line.
    #[track_caller]
    pub fn stacks(&self, arguments: &str) -> String {
        self.output(&format!("folded --sample-index 0 {arguments}")).trim().replace('\n', ", ")
    }

    /// The one line with which a command gives up.
    #[track_caller]
    pub fn refusal(&self, arguments: &str) -> String {
        let Ran { status, stdout, stderr } = self.run(arguments);
        assert_eq!((status, stdout.as_str(), stderr.lines().count()), (Some(2), "", 1), "{stderr}");
        stderr.trim().strip_prefix("error: ").unwrap().to_owned()
    }
}

pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        Self { status: output.status.code(), stdout, stderr }
    }
}

/// The lines of the last table in `text`, with single spaces.
pub fn table(text: &str) -> Vec<String> {
    let lines = text.rsplit("\n\n").next().unwrap().lines();
    lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}
