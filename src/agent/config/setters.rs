//! The builder's method for each variable, which spells its argument as the variable would.

use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use super::variables::{CPU_CLOCKS, SEPARATES, SYMBOLS, UNWINDS, add_headers, add_labels};
use super::{Builder, CpuClock, Separate, Unwind};
use crate::export::Protocol;
use crate::profile::Kind;
use crate::symbolize::Symbols;

fn word<T: PartialEq>(words: &[(&'static str, T)], value: T) -> &'static str {
    words.iter().find(|(_, known)| *known == value).map_or("", |&(word, _)| word)
}

fn join(words: impl Iterator<Item = &'static str>) -> String {
    words.collect::<Vec<_>>().join(",")
}

fn time(duration: Duration) -> String {
    humantime::format_duration(duration).to_string()
}

macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident($argument:ident: $type:ty) => $text:expr;)*) => {
        impl Builder {$(
            $(#[$doc])*
            pub fn $name(self, $argument: $type) -> Self {
                self.set(stringify!($name), $text)
            }
        )*}
    };
}

setters! {
    /// Whether to profile at all. When `false` there are no threads and no timers. Default: `true`.
    enabled(enabled: bool) => enabled.to_string();
    /// The service's name. Default: `OTEL_SERVICE_NAME`, else the executable's name.
    service(name: impl Into<String>) => name.into();
    /// What to measure. Default: [`Kind::Cpu`], and [`Kind::Heap`] if the global allocator is a
    /// [`heap::Allocator`](crate::heap::Allocator).
    profiles(kinds: impl IntoIterator<Item = Kind>) => join(kinds.into_iter().map(Kind::name));
    /// Samples for each second of a thread's CPU time, from 1 to 10,000. Default: 99.
    cpu_frequency(hertz: u32) => hertz.to_string();
    /// What takes the samples of CPU time. Default: [`CpuClock::Auto`].
    cpu_clock(clock: CpuClock) => word(&CPU_CLOCKS, clock);
    /// Looks at each thread a second, for wall-clock profiles, from 1 to 1,000. Default: 19.
    wall_frequency(hertz: u32) => hertz.to_string();
    /// The mean number of bytes allocated between heap samples, from 1 KiB to 1 GiB. Default: 512 KiB.
    heap_interval(bytes: u64) => bytes.to_string();
    /// How long a request must live for its samples to get `slow=true`: a time such as `"300ms"`, from
    /// 1 ms to an hour, or `"none"`. Default: `"auto"`, which is four to eight times its route's median.
    slow_request(threshold: impl Display) => threshold.to_string();
    /// The time that one snapshot covers, from 100 ms to a day. Default: 15 s.
    window(window: Duration) => time(window);
    /// The most physical frames in a sample, from 1 to 999. The innermost are kept. Default: 256.
    max_stack(frames: usize) => frames.to_string();
    /// How a sample's callers are found. Default: [`Unwind::Dwarf`].
    unwind(unwind: Unwind) => word(&UNWINDS, unwind);
    /// How much is found out about addresses. Default: [`Symbols::Full`].
    symbols(symbols: Symbols) => word(&SYMBOLS, symbols);
    /// Functions to remove with all that they call: a regular expression for the whole name.
    drop_frames(pattern: impl Into<String>) => pattern.into();
    /// Exceptions to [`drop_frames`](Self::drop_frames).
    keep_frames(pattern: impl Into<String>) => pattern.into();
    /// Keeps the samples of different threads or CPUs apart. Default: neither.
    separate(keys: impl IntoIterator<Item = Separate>) =>
        join(keys.into_iter().map(|key| word(&SEPARATES, key)));
    /// The signal that takes samples: a name such as `"SIGRTMIN+3"`, or a number. Default: SIGPROF,
    /// or a free real-time signal if the host handles that.
    sample_signal(signal: impl Display) => signal.to_string();
    /// Whether a thread gets its timer as it starts, so that the shortest are sampled too. Default: `true`.
    process_timer(enabled: bool) => enabled.to_string();
    /// The memory that turning addresses into names may use, from 1 MiB. Default: 16 MiB.
    memory_budget(bytes: u64) => bytes.to_string();
    /// The signal that asks for a dump: a name, a number or `"none"`. A handler that the host has for
    /// it is called too. Default: SIGUSR2, unless the host handles that.
    dump_signal(signal: impl Display) => signal.to_string();
    /// How far back a dump reaches, up to a day. Default: 5 minutes.
    history(history: Duration) => time(history);
    /// The memory for the compressed windows of the history, from 1 KiB. Default: 4 MiB.
    history_bytes(bytes: u64) => bytes.to_string();
    /// Dumps when the process's CPU use stays above this percentage of one core: 150 is a core and a
    /// half. Default: never.
    trigger_cpu(percent: u32) => percent.to_string();
    /// How long it must stay there, from a second to a day. Default: 30 s.
    trigger_cpu_for(length: Duration) => time(length);
    /// Dumps when the process's resident memory passes a size, such as `"2GiB"` or a number of bytes,
    /// or when its cgroup's passes a share of the limit, such as `"90%"`. Default: never.
    trigger_memory(threshold: impl Display) => threshold.to_string();
    /// The least time between two dumps of one trigger, from a second. Default: 5 minutes.
    trigger_cooldown(cooldown: Duration) => time(cooldown);
    /// How long an exit, a `flush` or a `stop` may wait for delivery, up to an hour. Default: 2 s.
    flush_deadline(deadline: Duration) => time(deadline);
    /// The folder for snapshots and dumps. Once it is set, snapshots go there even when they are
    /// pushed too. Default: `$XDG_STATE_HOME/pilotlight`, else `~/.local/state/pilotlight`, else
    /// `pilotlight-<uid>` in the temporary folder.
    dir(folder: impl AsRef<Path>) => folder.as_ref();
    /// The disk space for this service's snapshots and dumps, from 4 KiB. Windows that wait for a
    /// collector get as much again. Default: 256 MiB.
    retention_bytes(bytes: u64) => bytes.to_string();
    /// How long files are kept. Default: 7 days.
    retention_age(age: Duration) => time(age);
    /// The memory for each sink's undelivered windows, from 1 KiB. Default: 2 MiB.
    queue_bytes(bytes: u64) => bytes.to_string();
    /// The collector's address, or `"none"`. It needs the `push` feature.
    url(url: impl Into<String>) => url.into();
    /// What the collector speaks. Default: [`Protocol::Pyroscope`].
    protocol(protocol: Protocol) => protocol.to_string();
    /// The user for basic authentication. It replaces a token.
    username(username: impl Into<String>) => username.into();
    /// The password for basic authentication. It replaces a token.
    password(password: impl Into<String>) => password.into();
    /// A bearer token. It replaces other credentials.
    token(token: impl Into<String>) => token.into();
    /// A file with a bearer token, which is read for each request. It replaces other credentials.
    token_file(file: impl AsRef<Path>) => file.as_ref();
    /// The tenant, which is sent as `X-Scope-OrgID`.
    tenant(tenant: impl Into<String>) => tenant.into();
    /// An HTTP proxy, or `"none"`. Default: by `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.
    proxy(url: impl Into<String>) => url.into();
    /// A PEM file of certificate authorities to trust, besides the system's.
    ca_file(file: impl AsRef<Path>) => file.as_ref();
    /// A PEM file with the client certificate. It is read again when it changes.
    client_cert_file(file: impl AsRef<Path>) => file.as_ref();
    /// A PEM file with that certificate's key. Default: the certificate's own file.
    client_key_file(file: impl AsRef<Path>) => file.as_ref();
    /// How long one request may take, from 1 ms to an hour. Default: 10 s.
    push_timeout(timeout: Duration) => time(timeout);
    /// The most samples in a pushed window. Beyond it the rarest stacks are folded into their
    /// callers. Default: 16,000.
    push_samples(samples: usize) => samples.to_string();
    /// The largest pushed window, uncompressed, from 4 KiB. Beyond it stacks are folded likewise.
    /// Default: 2,000,000.
    push_bytes(bytes: u64) => bytes.to_string();
    /// The most series that thread names and other sample labels create, from 2. Default: 100.
    push_series(series: usize) => series.to_string();
    /// Serves `/debug/pprof` on a port of the loopback interface, or on an IP address with a port.
    /// It needs the `pull` feature. Default: `"none"`.
    listen(address: impl Display) => address.to_string();
    /// The bearer token that callers of that endpoint must present. Default: none.
    listen_token(token: impl Into<String>) => token.into();
}

impl Builder {
    /// Adds labels for every profile, 20 at most. `host` and `instance` are added unless they are
    /// given; an empty value leaves a label out.
    pub fn labels(
        self,
        labels: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Self {
        self.add_pairs("labels", labels, add_labels)
    }

    /// Adds headers for every request to the collector. Their values count as secrets.
    pub fn headers(
        self,
        headers: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Self {
        self.add_pairs("headers", headers, add_headers)
    }
}
