//! The builder's method for each variable.

use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use humantime::format_duration;

use super::variables::{SEPARATES, SYMBOLS, UNWINDS, add_headers, add_labels};
use super::{Builder, Separate, Unwind};
use crate::export::Protocol;
use crate::profile::Kind;
use crate::symbolize::Symbols;

fn word<T: PartialEq>(words: &[(&'static str, T)], value: T) -> &'static str {
    words.iter().find(|(_, known)| *known == value).map_or("", |&(word, _)| word)
}

fn join(words: impl Iterator<Item = &'static str>) -> String {
    words.collect::<Vec<_>>().join(",")
}

impl Builder {
    /// Whether to profile at all. When `false` there are no threads and no timers. Default: `true`.
    pub fn enabled(self, enabled: bool) -> Self {
        self.set("ENABLED", enabled.to_string())
    }

    /// The service's name. Default: `OTEL_SERVICE_NAME`, else the executable's name.
    pub fn service(self, name: impl Into<String>) -> Self {
        self.set("SERVICE", name.into())
    }

    /// Adds labels for every profile, 20 at most. `host` and `instance` are added unless they are
    /// given; an empty value leaves a label out.
    pub fn labels(
        self,
        labels: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Self {
        self.add_pairs("labels", labels, add_labels)
    }

    /// What to measure. Default: [`Kind::Cpu`], and [`Kind::Heap`] if the global allocator is a
    /// [`heap::Allocator`](crate::heap::Allocator).
    pub fn profiles(self, kinds: impl IntoIterator<Item = Kind>) -> Self {
        self.set("PROFILES", join(kinds.into_iter().map(Kind::name)))
    }

    /// Samples for each second of a thread's CPU time, from 1 to 10,000. Default: 99.
    pub fn cpu_frequency(self, hertz: u32) -> Self {
        self.set("CPU_FREQUENCY", hertz.to_string())
    }

    /// Looks at each thread a second, for wall-clock profiles, from 1 to 1,000. Default: 19.
    pub fn wall_frequency(self, hertz: u32) -> Self {
        self.set("WALL_FREQUENCY", hertz.to_string())
    }

    /// The mean number of bytes allocated between heap samples, from 1 KiB to 1 GiB. Default: 512 KiB.
    pub fn heap_interval(self, bytes: u64) -> Self {
        self.set("HEAP_INTERVAL", bytes.to_string())
    }

    /// The time that one snapshot covers, from 100 ms to a day. Default: 10 s.
    pub fn window(self, window: Duration) -> Self {
        self.set("WINDOW", format_duration(window).to_string())
    }

    /// The most physical frames in a sample, from 1 to 999. The innermost are kept. Default: 256.
    pub fn max_stack(self, frames: usize) -> Self {
        self.set("MAX_STACK", frames.to_string())
    }

    /// How a sample's callers are found. Default: [`Unwind::Dwarf`].
    pub fn unwind(self, unwind: Unwind) -> Self {
        self.set("UNWIND", word(&UNWINDS, unwind))
    }

    /// How much is found out about addresses. Default: [`Symbols::Full`].
    pub fn symbols(self, symbols: Symbols) -> Self {
        self.set("SYMBOLS", word(&SYMBOLS, symbols))
    }

    /// Functions to remove with all that they call: a regular expression for the whole name.
    pub fn drop_frames(self, pattern: impl Into<String>) -> Self {
        self.set("DROP_FRAMES", pattern.into())
    }

    /// Exceptions to [`drop_frames`](Self::drop_frames).
    pub fn keep_frames(self, pattern: impl Into<String>) -> Self {
        self.set("KEEP_FRAMES", pattern.into())
    }

    /// Keeps the samples of different threads or CPUs apart. Default: neither.
    pub fn separate(self, keys: impl IntoIterator<Item = Separate>) -> Self {
        self.set("SEPARATE", join(keys.into_iter().map(|key| word(&SEPARATES, key))))
    }

    /// The signal that takes samples: a name such as `"SIGRTMIN+3"`, or a number. Default: SIGPROF,
    /// or a free real-time signal if the host handles that.
    pub fn sample_signal(self, signal: impl Display) -> Self {
        self.set("SAMPLE_SIGNAL", signal.to_string())
    }

    /// Whether a process-wide timer samples threads too short-lived for their own. Default: `true`.
    pub fn process_timer(self, enabled: bool) -> Self {
        self.set("PROCESS_TIMER", enabled.to_string())
    }

    /// The memory that turning addresses into names may use, from 1 MiB. Default: 64 MiB.
    pub fn memory_budget(self, bytes: u64) -> Self {
        self.set("MEMORY_BUDGET", bytes.to_string())
    }

    /// The signal that asks for a dump: a name, a number or `"none"`. A handler that the host has for
    /// it is called too. Default: SIGUSR2, unless the host handles that.
    pub fn dump_signal(self, signal: impl Display) -> Self {
        self.set("DUMP_SIGNAL", signal.to_string())
    }

    /// How far back a dump reaches, up to a day. Default: 5 minutes.
    pub fn history(self, history: Duration) -> Self {
        self.set("HISTORY", format_duration(history).to_string())
    }

    /// The memory for the compressed windows of the history, from 1 KiB. Default: 4 MiB.
    pub fn history_bytes(self, bytes: u64) -> Self {
        self.set("HISTORY_BYTES", bytes.to_string())
    }

    /// Dumps when the process's CPU use stays above this percentage of one core: 150 is a core and a
    /// half. Default: never.
    pub fn trigger_cpu(self, percent: u32) -> Self {
        self.set("TRIGGER_CPU", percent.to_string())
    }

    /// How long it must stay there, from a second to a day. Default: 30 s.
    pub fn trigger_cpu_for(self, length: Duration) -> Self {
        self.set("TRIGGER_CPU_FOR", format_duration(length).to_string())
    }

    /// Dumps when the process's resident memory passes a size, such as `"2GiB"` or a number of bytes,
    /// or when its cgroup's passes a share of the limit, such as `"90%"`. Default: never.
    pub fn trigger_memory(self, threshold: impl Display) -> Self {
        self.set("TRIGGER_MEMORY", threshold.to_string())
    }

    /// The least time between two dumps of one trigger, from a second. Default: 5 minutes.
    pub fn trigger_cooldown(self, cooldown: Duration) -> Self {
        self.set("TRIGGER_COOLDOWN", format_duration(cooldown).to_string())
    }

    /// How long an exit, a `flush` or a `stop` may wait for delivery, up to an hour. Default: 2 s.
    pub fn flush_deadline(self, deadline: Duration) -> Self {
        self.set("FLUSH_DEADLINE", format_duration(deadline).to_string())
    }

    /// The folder for snapshots and dumps. Once it is set, snapshots go there even when they are
    /// pushed too. Default: [`default_dir`](crate::agent::default_dir).
    pub fn dir(self, folder: impl AsRef<Path>) -> Self {
        self.set("DIR", folder.as_ref())
    }

    /// The disk space for this service's snapshots and dumps, from 4 KiB. Windows that wait for a
    /// collector get as much again. Default: 256 MiB.
    pub fn retention_bytes(self, bytes: u64) -> Self {
        self.set("RETENTION_BYTES", bytes.to_string())
    }

    /// How long files are kept. Default: 7 days.
    pub fn retention_age(self, age: Duration) -> Self {
        self.set("RETENTION_AGE", format_duration(age).to_string())
    }

    /// The memory for each sink's undelivered windows, from 1 KiB. Default: 4 MiB.
    pub fn queue_bytes(self, bytes: u64) -> Self {
        self.set("QUEUE_BYTES", bytes.to_string())
    }

    /// The collector's address, or `"none"`. It needs the `push` feature.
    pub fn url(self, url: impl Into<String>) -> Self {
        self.set("URL", url.into())
    }

    /// What the collector speaks. Default: [`Protocol::Pyroscope`].
    pub fn protocol(self, protocol: Protocol) -> Self {
        self.set("PROTOCOL", protocol.to_string())
    }

    /// The user for basic authentication. It replaces a token.
    pub fn username(self, username: impl Into<String>) -> Self {
        self.set("USERNAME", username.into())
    }

    /// The password for basic authentication. It replaces a token.
    pub fn password(self, password: impl Into<String>) -> Self {
        self.set("PASSWORD", password.into())
    }

    /// A bearer token. It replaces other credentials.
    pub fn token(self, token: impl Into<String>) -> Self {
        self.set("TOKEN", token.into())
    }

    /// A file with a bearer token, which is read for each request. It replaces other credentials.
    pub fn token_file(self, file: impl AsRef<Path>) -> Self {
        self.set("TOKEN_FILE", file.as_ref())
    }

    /// The tenant, which is sent as `X-Scope-OrgID`.
    pub fn tenant(self, tenant: impl Into<String>) -> Self {
        self.set("TENANT", tenant.into())
    }

    /// Adds headers for every request to the collector. Their values count as secrets.
    pub fn headers(
        self,
        headers: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Self {
        self.add_pairs("headers", headers, add_headers)
    }

    /// An HTTP proxy, or `"none"`. Default: by `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.
    pub fn proxy(self, url: impl Into<String>) -> Self {
        self.set("PROXY", url.into())
    }

    /// A PEM file of certificate authorities to trust, besides the system's.
    pub fn ca_file(self, file: impl AsRef<Path>) -> Self {
        self.set("CA_FILE", file.as_ref())
    }

    /// A PEM file with the client certificate. It is read again when it changes.
    pub fn client_cert_file(self, file: impl AsRef<Path>) -> Self {
        self.set("CLIENT_CERT_FILE", file.as_ref())
    }

    /// A PEM file with that certificate's key. Default: the certificate's own file.
    pub fn client_key_file(self, file: impl AsRef<Path>) -> Self {
        self.set("CLIENT_KEY_FILE", file.as_ref())
    }

    /// How long one request may take, from 1 ms to an hour. Default: 10 s.
    pub fn push_timeout(self, timeout: Duration) -> Self {
        self.set("PUSH_TIMEOUT", format_duration(timeout).to_string())
    }

    /// The most samples in a pushed window. Beyond it the rarest stacks are folded into their
    /// callers. Default: 16,000.
    pub fn push_samples(self, samples: usize) -> Self {
        self.set("PUSH_SAMPLES", samples.to_string())
    }

    /// The largest pushed window, uncompressed, from 4 KiB. Beyond it stacks are folded likewise.
    /// Default: 2,000,000.
    pub fn push_bytes(self, bytes: u64) -> Self {
        self.set("PUSH_BYTES", bytes.to_string())
    }

    /// The most series that thread names and other sample labels create, from 2. Default: 100.
    pub fn push_series(self, series: usize) -> Self {
        self.set("PUSH_SERIES", series.to_string())
    }

    /// Serves `/debug/pprof` on a port of the loopback interface, or on an IP address with a port.
    /// It needs the `pull` feature. Default: `"none"`.
    pub fn listen(self, address: impl Display) -> Self {
        self.set("LISTEN", address.to_string())
    }

    /// The bearer token that callers of that endpoint must present. Default: none.
    pub fn listen_token(self, token: impl Into<String>) -> Self {
        self.set("LISTEN_TOKEN", token.into())
    }
}
