//! What each function is to an await chain, by its name or else its file.

use crate::profile::{LocationId, Profile, short_name};

/// What a leaf waits for, as far as its name tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Resource {
    /// A mutex, a semaphore, or a place in a pool or in a full channel.
    Lock,
    Timer,
    /// A notice that may never come, such as that of a shutdown.
    Signal,
    /// The next message, connection or bytes.
    Input,
    /// The end of other tasks.
    Tasks,
    /// The executor's turn.
    Turn,
}

/// By the beginning of a path. The first that matches counts.
const RESOURCES: &[(&str, Resource)] = &[
    ("tokio::sync::mutex::", Resource::Lock),
    ("tokio::sync::rwlock::", Resource::Lock),
    ("tokio::sync::semaphore::", Resource::Lock),
    ("tokio::sync::batch_semaphore::", Resource::Lock),
    ("tokio::sync::barrier::", Resource::Lock),
    ("tokio::sync::once_cell::", Resource::Lock),
    ("tokio::sync::mpsc::bounded::Sender", Resource::Lock),
    ("async_lock::", Resource::Lock),
    ("futures_util::lock::", Resource::Lock),
    ("async_channel::Send", Resource::Lock),
    ("tokio::time::", Resource::Timer),
    ("tokio::runtime::time::", Resource::Timer),
    ("async_io::Timer", Resource::Timer),
    ("futures_timer::", Resource::Timer),
    ("tokio::sync::watch::", Resource::Signal),
    ("tokio::sync::broadcast::", Resource::Signal),
    ("tokio::sync::notify::", Resource::Signal),
    ("tokio::signal::", Resource::Signal),
    ("tokio_util::sync::cancellation_token::", Resource::Signal),
    ("async_signal::", Resource::Signal),
    ("tokio::sync::mpsc::", Resource::Input),
    ("tokio::net::", Resource::Input),
    ("tokio::io::", Resource::Input),
    ("tokio::runtime::io::", Resource::Input),
    ("tokio_util::codec::", Resource::Input),
    ("async_channel::", Resource::Input),
    ("async_io::", Resource::Input),
    ("async_net::", Resource::Input),
    ("futures_channel::mpsc::", Resource::Input),
    ("flume::", Resource::Input),
    ("tokio::runtime::task::join::", Resource::Tasks),
    ("tokio::task::join_set::", Resource::Tasks),
    ("async_task::", Resource::Tasks),
    ("futures_util::stream::futures_unordered::", Resource::Tasks),
    ("tokio::task::yield_now::", Resource::Turn),
    ("tokio::runtime::scheduler::defer::", Resource::Turn),
    ("tokio::runtime::context::defer", Resource::Turn),
];

/// Code that only passes a poll on, wherever it stands.
const PLUMBING: &[&str] = &[
    "core::",
    "std::",
    "alloc::",
    "__rust",
    "pilotlight::labels::",
    "pilotlight::sources::",
    "tokio::future::",
    "tokio::macros::",
    "tokio::task::coop::",
    "tokio::task::task_local::",
    "tokio::time::timeout::",
    "tokio::util::",
    "futures_core::",
    "futures_task::",
    "futures_util::future::",
    "futures_util::async_await::",
    "futures_util::stream::stream::",
    "futures_util::stream::try_stream::",
    "futures_lite::",
    "tracing::instrument::",
    "tower::macros::",
    "tower::util::",
    "tower::timeout::",
    "axum::handler::",
    "axum::middleware::",
    "axum::routing::",
    "axum::util::",
];

const OWN_FILES: [&str; 3] = ["src/labels/future.rs", "src/labels/tower.rs", "src/sources/awaits/"];

/// Wrappers that give up when their own timer fires.
const TIMEOUTS: &[&str] = &["tokio::time::timeout::", "tower::timeout::", "tower_http::timeout::"];

/// Where a chain's last call goes. Only the function that was called is of interest, not its insides.
const RUNTIMES: &[&str] = &[
    "tokio::",
    "tokio_util::",
    "async_channel::",
    "async_io::",
    "async_lock::",
    "async_net::",
    "async_task::",
    "atomic_waker::",
    "event_listener",
    "futures_channel::",
    "futures_timer::",
    "futures_util::",
];

pub(crate) struct Facts {
    /// Without the closures that an async function's body and its macros are.
    pub name: String,
    pub resource: Option<Resource>,
    pub is_plumbing: bool,
    pub is_timeout: bool,
    pub is_runtime: bool,
    file: String,
    /// How many closures were taken off the name.
    closures: usize,
}

impl Facts {
    fn of(full_name: &str, file: &str) -> Self {
        let (name, closures) = without_closures(full_name);
        let short = short_name(name);
        let path = match short.contains("::") {
            true => short.trim_start_matches(['<', '&']).trim_start_matches("mut ").to_owned(),
            // With line tables alone, an inlined function has a bare name.
            false => module_of(file).unwrap_or_default() + &short,
        };
        let is_in = |prefixes: &[&str]| prefixes.iter().any(|prefix| path.starts_with(prefix));
        // As in `<F as TryFuture>::try_poll`.
        let is_for_any_type = path.split_once(" as ").is_some_and(|(of, _)| !of.contains("::"));
        // A checkout's folder may have any name.
        let is_ours = OWN_FILES.iter().any(|own| file.contains(own));
        let is_timeout = is_in(TIMEOUTS);
        let resource = RESOURCES.iter().find(|(prefix, _)| path.starts_with(prefix) && !is_timeout);
        Self {
            name: name.to_owned(),
            resource: resource.map(|&(_, resource)| resource),
            is_plumbing: is_in(PLUMBING) || is_ours || is_for_any_type,
            is_timeout,
            is_runtime: is_in(RUNTIMES),
            file: file.to_owned(),
            closures,
        }
    }
}

/// `a::b::{{closure}}::{closure#0}` is `a::b` and 2.
fn without_closures(mut name: &str) -> (&str, usize) {
    let is_closure = |last: &str| {
        ["{{closure}}", "{closure#", "{async_"].iter().any(|start| last.starts_with(start))
    };
    let mut closures = 0;
    while let Some((outer, _)) = name.rsplit_once("::").filter(|(_, last)| is_closure(last)) {
        (name, closures) = (outer, closures + 1);
    }
    (name, closures)
}

/// `…/tokio-1.55.0/src/sync/mutex.rs` is `tokio::sync::mutex::`.
pub(super) fn module_of(file: &str) -> Option<String> {
    let (package, within) = file.strip_suffix(".rs")?.rsplit_once("/src/")?;
    let words = package.rsplit('/').next()?.split('-');
    let name = Vec::from_iter(words.take_while(|word| !word.starts_with(char::is_numeric)));
    Some(format!("{}::{}::", name.join("_"), within.replace('/', "::")))
}

/// One function at one location. Code without a symbol has no function.
#[derive(Clone, Copy)]
pub(crate) struct Frame<'a> {
    pub location: LocationId,
    /// That of its location in the stack, and its own among the location's lines.
    pub position: usize,
    pub depth: usize,
    pub function: Option<&'a Facts>,
}

impl Frame<'_> {
    pub(crate) fn is(&self, test: impl Fn(&Facts) -> bool) -> bool {
        self.function.is_some_and(test)
    }
}

/// The facts of each function of a profile.
pub(crate) struct Functions(Vec<Facts>);

impl Functions {
    pub(crate) fn of(profile: &Profile) -> Self {
        let facts = (profile.functions())
            .map(|(_, it)| Facts::of(profile.string(it.name), profile.string(it.filename)));
        Self(facts.collect())
    }

    /// From the root.
    pub(crate) fn frames(&self, profile: &Profile, stack: &[LocationId]) -> Vec<Frame<'_>> {
        let of_location = |(position, &location)| {
            let lines = profile.location(location).lines;
            (0..lines.len().max(1)).map(move |depth| {
                let function = lines.get(depth).map(|line| &self.0[line.function.index()]);
                Frame { location, position, depth, function }
            })
        };
        stack.iter().enumerate().flat_map(of_location).rev().collect()
    }
}

/// What the outermost frame that tells is waiting for: a mutex is not the channel that it is made of.
pub(crate) fn resource_of(frames: &[Frame<'_>]) -> Option<Resource> {
    frames.iter().find_map(|frame| frame.function?.resource)
}

/// The frames that a reader wants, from the root.
pub(super) fn chain_of<'a>(frames: &[Frame<'a>]) -> Vec<Frame<'a>> {
    let mut chain: Vec<Frame<'a>> = Vec::new();
    for frame in frames.iter().filter(|frame| !frame.is(|it| it.is_plumbing)) {
        match (chain.last().and_then(|last| last.function), frame.function) {
            // An async block has the better line, and a macro's closure a worse one.
            (Some(outer), Some(inner))
                if inner.name == outer.name && inner.closures > outer.closures =>
            {
                if inner.file == outer.file {
                    chain.pop();
                    chain.push(*frame);
                }
            }
            _ => chain.push(*frame),
        }
    }
    let callers = chain.iter().rposition(|frame| !frame.is(|it| it.is_runtime));
    chain.truncate(callers.map_or(1, |last| last + 2));
    // A future that is all plumbing is better named than not.
    if chain.is_empty() { frames.first().copied().into_iter().collect() } else { chain }
}
