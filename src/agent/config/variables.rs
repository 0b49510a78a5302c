//! Every setting: its name, and how its text changes the configuration.

use std::ffi::OsStr;
use std::path::{self, PathBuf};
use std::time::Duration;

use super::values::{
    self, Parsed, boolean, bytes, choice, duration, line, list, number, or_none, pairs,
};
use super::{Config, CpuClock, DumpSignal, Separate, SlowRequest, Unwind, signal};
use crate::export::settings::{Credentials, MAX_PROFILE_LABELS, Proxy, Secret};
use crate::export::{Protocol, Url};
use crate::os::sort;
use crate::profile::{Kind, Pruner};
use crate::symbolize::Symbols;
use crate::triggers::MemoryThreshold;

pub(super) const PREFIX: &str = "PILOTLIGHT_";

pub(super) const CPU_CLOCKS: [(&str, CpuClock); 3] =
    [("auto", CpuClock::Auto), ("task", CpuClock::Task), ("timer", CpuClock::Timer)];
pub(super) const UNWINDS: [(&str, Unwind); 2] = [("dwarf", Unwind::Dwarf), ("fp", Unwind::Fp)];
pub(super) const SYMBOLS: [(&str, Symbols); 3] =
    [("full", Symbols::Full), ("names", Symbols::Names), ("none", Symbols::None)];
pub(super) const SEPARATES: [(&str, Separate); 2] =
    [("tid", Separate::Tid), ("cpu", Separate::Cpu)];

const MILLISECOND: Duration = Duration::from_millis(1);
const TENTH: Duration = Duration::from_millis(100);
const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(86_400);
const DECADE: Duration = Duration::from_secs(3650 * 86_400);

pub(super) struct Variable {
    /// Without the prefix. The builder's method is this in lower case.
    pub(super) name: &'static str,
    read: Read,
}

/// How a value is read, and how much of it a message may show. A reader that fails changes nothing.
enum Read {
    Text(fn(&mut Config, &str) -> Parsed<()>),
    Url(fn(&mut Config, &str) -> Parsed<()>),
    Secret(fn(&mut Config, &str) -> Parsed<()>),
    Path(fn(&mut Config, PathBuf)),
}

/// A row whose value goes to one field.
macro_rules! row {
    ($name:literal, $read:ident, $($field:ident).+ = |$text:ident| $value:expr) => {
        Variable {
            name: $name,
            read: Read::$read(|config, $text| {
                config.$($field).+ = $value;
                Ok(())
            }),
        }
    };
}

const fn file(name: &'static str, set: fn(&mut Config, PathBuf)) -> Variable {
    Variable { name, read: Read::Path(set) }
}

/// In the order in which they are applied: of the kinds of credentials, the last one given wins.
pub(super) static VARIABLES: &[Variable] = &[
    row!("ENABLED", Text, enabled = |text| boolean(text)?),
    row!("SERVICE", Text, service = |text| line(text)?),
    Variable { name: "LABELS", read: Read::Text(|config, text| add_labels(config, pairs(text)?)) },
    row!("PROFILES", Text, profiles = |text| profiles(text)?),
    row!("CPU_FREQUENCY", Text, cpu_frequency = |text| number(without_hertz(text), 1..=10_000)?),
    row!("CPU_CLOCK", Text, cpu_clock = |text| choice(text, &CPU_CLOCKS)?),
    row!("WALL_FREQUENCY", Text, wall_frequency = |text| number(without_hertz(text), 1..=1000)?),
    row!("HEAP_INTERVAL", Text, heap_interval = |text| heap_interval(text)?),
    row!("SLOW_REQUEST", Text, slow_request = |text| or_none(text, slow_request)?),
    row!("WINDOW", Text, window = |text| duration(text, TENTH..=DAY)?),
    row!("MAX_STACK", Text, max_stack = |text| number(text, 1..=999)?),
    row!("UNWIND", Text, unwind = |text| choice(text, &UNWINDS)?),
    row!("SYMBOLS", Text, symbols = |text| choice(text, &SYMBOLS)?),
    row!("DROP_FRAMES", Text, drop_frames = |text| pattern(text)?),
    row!("KEEP_FRAMES", Text, keep_frames = |text| pattern(text)?),
    Variable { name: "SEPARATE", read: Read::Text(set_separate) },
    row!("SAMPLE_SIGNAL", Text, sample_signal = |text| Some(signal::parse(text)?)),
    row!("PROCESS_TIMER", Text, process_timer = |text| boolean(text)?),
    row!("MEMORY_BUDGET", Text, memory_budget = |text| bytes(text, 1024)?),
    row!("DUMP_SIGNAL", Text, dump_signal = |text| dump_signal(text)?),
    row!("HISTORY", Text, history = |text| duration(text, Duration::ZERO..=DAY)?),
    row!("HISTORY_BYTES", Text, history_bytes = |text| bytes(text, 1)?),
    row!("TRIGGER_CPU", Text, trigger_cpu = |text| or_none(text, cpu_threshold)?),
    row!("TRIGGER_CPU_FOR", Text, trigger_cpu_for = |text| duration(text, SECOND..=DAY)?),
    row!("TRIGGER_MEMORY", Text, trigger_memory = |text| or_none(text, memory_threshold)?),
    row!("TRIGGER_COOLDOWN", Text, trigger_cooldown = |text| duration(text, SECOND..=DECADE)?),
    row!("FLUSH_DEADLINE", Text, flush_deadline = |text| duration(text, Duration::ZERO..=HOUR)?),
    file("DIR", |config, path| config.export.dir = Some(path)),
    row!("RETENTION_BYTES", Text, export.retention.bytes = |text| bytes(text, 4)?),
    row!("RETENTION_AGE", Text, export.retention.age = |text| duration(text, TENTH..=DECADE)?),
    row!("QUEUE_BYTES", Text, export.queue_bytes = |text| bytes(text, 1)?),
    row!("URL", Url, export.collector.url = |text| or_none(text, |url| Ok(Url::parse(url)?))?),
    row!("PROTOCOL", Text, export.collector.protocol = |text| protocol(text)?),
    Variable { name: "USERNAME", read: Read::Secret(|config, text| set_basic(config, text, true)) },
    Variable {
        name: "PASSWORD",
        read: Read::Secret(|config, text| set_basic(config, text, false)),
    },
    row!("TOKEN", Secret, export.collector.credentials = |text| Credentials::Token(token(text)?)),
    file("TOKEN_FILE", |config, path| {
        config.export.collector.credentials = Credentials::TokenFile(path);
    }),
    row!("TENANT", Text, export.collector.tenant = |text| Some(line(text)?)),
    Variable {
        name: "HEADERS",
        read: Read::Secret(|config, text| add_headers(config, pairs(text)?)),
    },
    row!("PROXY", Url, export.collector.proxy = |text| proxy(text, "")?),
    file("CA_FILE", |config, path| config.export.collector.ca_file = Some(path)),
    file("CLIENT_CERT_FILE", |config, path| config.export.collector.client_cert_file = Some(path)),
    file("CLIENT_KEY_FILE", |config, path| config.export.collector.client_key_file = Some(path)),
    row!("PUSH_TIMEOUT", Text, export.collector.timeout = |text| Some(timeout(text)?)),
    row!(
        "PUSH_SAMPLES",
        Text,
        export.collector.limits.samples = |text| number(text, 1..=10_000_000)?
    ),
    row!("PUSH_BYTES", Text, export.collector.limits.bytes = |text| bytes(text, 4)?),
    row!("PUSH_SERIES", Text, export.collector.limits.series = |text| number(text, 2..=100_000)?),
    row!("LISTEN", Text, listen = |text| or_none(text, listen)?),
    row!("LISTEN_TOKEN", Secret, listen_token = |text| Some(token(text)?)),
];

impl Variable {
    pub(super) fn named(name: &str) -> Option<&'static Self> {
        VARIABLES.iter().find(|variable| variable.name == name)
    }

    pub(super) fn apply(&self, config: &mut Config, value: &OsStr) -> Parsed<()> {
        match self.read {
            Read::Text(read) | Read::Url(read) | Read::Secret(read) => {
                read(config, value.to_str().ok_or("expected text in UTF-8")?)
            }
            // Absolute, because a daemon changes its working directory.
            Read::Path(set) => path::absolute(value)
                .map(|path| set(config, path))
                .map_err(|_| "expected a path".into()),
        }
    }

    /// The value as a message may quote it.
    pub(super) fn show(&self, value: &OsStr) -> String {
        const MAX_CHARACTERS: usize = 200;
        let text = match self.read {
            Read::Secret(_) => return "[hidden]".into(),
            Read::Url(_) => Url::redact(&value.to_string_lossy()),
            Read::Text(_) | Read::Path(_) => value.to_string_lossy().into_owned(),
        };
        let ellipsis = if text.chars().count() > MAX_CHARACTERS { "..." } else { "" };
        format!("\"{text:.MAX_CHARACTERS$}{ellipsis}\"")
    }
}

fn without_hertz(text: &str) -> &str {
    let number = text.trim_end_matches(['h', 'H', 'z', 'Z']);
    if text[number.len()..].eq_ignore_ascii_case("hz") { number.trim_end() } else { text }
}

fn profiles(text: &str) -> Parsed<Vec<Kind>> {
    let words = Vec::from_iter(Kind::ALL.iter().map(|&kind| (kind.name(), kind)));
    let mut kinds = list(text).map(|name| choice(name, &words)).collect::<Parsed<Vec<_>>>()?;
    sort::by(&mut kinds, Ord::cmp);
    kinds.dedup();
    if kinds.is_empty() { Err(format!("expected any of {}", Kind::names(","))) } else { Ok(kinds) }
}

fn heap_interval(text: &str) -> Parsed<u32> {
    let interval = bytes(text, 1).ok().filter(|&interval| interval <= 1 << 30);
    interval.ok_or_else(|| "expected a size such as 512KiB, from 1KiB to 1GiB".into())
}

fn slow_request(text: &str) -> Parsed<SlowRequest> {
    if text.eq_ignore_ascii_case("auto") {
        return Ok(SlowRequest::Auto);
    }
    duration(text, MILLISECOND..=HOUR)
        .map(SlowRequest::After)
        .map_err(|_| "expected a time such as 300ms, from 1ms to 1h, or auto, or none".into())
}

fn cpu_threshold(text: &str) -> Parsed<u32> {
    number(text.strip_suffix('%').unwrap_or(text).trim_end(), 1..=100_000)
        .map_err(|_| "expected a whole percentage of one core, such as 150%, or none".into())
}

fn memory_threshold(text: &str) -> Parsed<MemoryThreshold> {
    let threshold = match text.strip_suffix('%') {
        Some(percent) => number(percent.trim_end(), 1..=99).map(MemoryThreshold::Percent),
        None => bytes(text, 1024).map(MemoryThreshold::Bytes),
    };
    threshold
        .map_err(|_| "expected a size from 1MiB to 1TiB, a share from 1% to 99%, or none".into())
}

fn pattern(text: &str) -> Parsed<String> {
    Pruner::new(text, "").map_err(|error| format!("expected a regular expression ({error})"))?;
    Ok(text.into())
}

fn set_separate(config: &mut Config, text: &str) -> Parsed<()> {
    let keys = |text: &str| list(text).map(|key| choice(key, &SEPARATES)).collect();
    let keys: Vec<_> =
        or_none(text, keys).map_err(|_| "expected any of tid,cpu, or none")?.unwrap_or_default();
    config.separate_tid = keys.contains(&Separate::Tid);
    config.separate_cpu = keys.contains(&Separate::Cpu);
    Ok(())
}

fn dump_signal(text: &str) -> Parsed<DumpSignal> {
    let signal = or_none(text, signal::parse).map_err(|expected| expected + ", or none")?;
    Ok(signal.map_or(DumpSignal::None, DumpSignal::Explicit))
}

fn protocol(text: &str) -> Parsed<Protocol> {
    choice(text, &Protocol::ALL.map(|protocol| (protocol.name(), protocol)))
}

pub(super) fn timeout(text: &str) -> Parsed<Duration> {
    duration(text, MILLISECOND..=HOUR)
}

/// People copy the scheme's name along with the token.
fn token(text: &str) -> Parsed<Secret> {
    let bare = text.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    line(bare.map_or(text, |(_, token)| token.trim())).map(Secret::new)
}

fn set_basic(config: &mut Config, text: &str, is_username: bool) -> Parsed<()> {
    let credentials = &mut config.export.collector.credentials;
    let (mut username, mut password) = match credentials {
        Credentials::Basic { username, password } => (username.clone(), password.clone()),
        _ => Default::default(),
    };
    if is_username && text.contains(':') {
        return Err("expected a name without a colon".into());
    }
    *(if is_username { &mut username } else { &mut password }) = Secret::new(line(text)?);
    *credentials = Credentials::Basic { username, password };
    Ok(())
}

/// A proxy is commonly written without its scheme.
pub(super) fn proxy(text: &str, except: &str) -> Parsed<Proxy> {
    let scheme = if text.contains("://") { "" } else { "http://" };
    let url = or_none(text, |text| Ok(Url::parse(&format!("{scheme}{text}"))?))?;
    Ok(url.map_or(Proxy::Direct, |url| Proxy::Through { url, except: except.into() }))
}

fn listen(text: &str) -> Parsed<std::net::SocketAddr> {
    if !cfg!(feature = "pull") {
        return Err("this program was built without pilotlight's `pull` feature".into());
    }
    values::socket_address(text)
}

/// An empty value takes a label away, even one that the agent would add.
pub(super) fn add_labels(config: &mut Config, pairs: Vec<(&str, &str)>) -> Parsed<()> {
    /// `host` and `instance` come on top.
    const MAX_LABELS: usize = MAX_PROFILE_LABELS - 2;
    let mut labels = config.labels.clone();
    for (name, value) in pairs {
        let value = if value.is_empty() { Ok(String::new()) } else { line(value) };
        let (Ok(name), Ok(value)) = (line(name), value) else {
            return Err("expected a name and a value of one line each for every label".into());
        };
        labels.insert(name, value);
        if labels.len() > MAX_LABELS {
            return Err(format!("expected at most {MAX_LABELS} labels"));
        }
    }
    config.labels = labels;
    Ok(())
}

pub(super) fn add_headers(config: &mut Config, pairs: Vec<(&str, &str)>) -> Parsed<()> {
    const MAX_HEADERS: usize = 64;
    const FRAMING: [&str; 3] = ["content-length", "content-encoding", "transfer-encoding"];
    let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    let mut headers = config.export.collector.headers.clone();
    for (name, value) in pairs {
        let name = name.to_ascii_lowercase();
        if name.is_empty() || !name.bytes().all(is_token) {
            return Err("expected header names of letters, digits and dashes".into());
        }
        if FRAMING.contains(&name.as_str()) {
            return Err(format!("the {name} header cannot be set"));
        }
        headers.retain(|(earlier, _)| *earlier != name);
        headers.push((name, Secret::new(line(value)?)));
        if headers.len() > MAX_HEADERS {
            return Err(format!("expected at most {MAX_HEADERS} headers"));
        }
    }
    config.export.collector.headers = headers;
    Ok(())
}
