//! Folding away the frames that only carry a call from a runtime to the user's code.

use crate::profile::{Profile, short_name};

/// The leaf of a sample that was taken in one of those frames.
pub(super) const RUNTIME_FRAME: &str = "[runtime]";

/// Beginnings of short names, less any leading `<`.
const PREFIXES: &[&str] = &[
    "tokio::runtime::",
    "tokio::task::coop::",
    "tokio::task::local::",
    "tokio::loom::",
    "core::future::",
    "core::ops::function::",
    "core::panic::unwind_safe::",
    "core::pin::Pin as Future>",
    "futures_util::future::",
    "futures_task::",
    "pilotlight::labels::future::",
    "pilotlight::labels::tower::",
    "pilotlight::labels::scope::",
    "pilotlight::sources::awaits::",
    "tracing::instrument::Instrumented as Future>",
    "hyper::proto::h1::dispatch::",
    "hyper::server::conn::",
    "hyper_util::server::conn::",
    "hyper_util::service::",
    "tower::util::",
    "axum::serve::",
    "axum::handler::",
    "axum::routing::route::",
    "axum::util::",
    "F as Handler>::call",
    "std::panic::catch_unwind",
    "std::panicking::catch_unwind",
    "std::panicking::try",
    "std::rt::lang_start",
    "std::sys::backtrace::__rust_begin_short_backtrace",
    "std::sys_common::backtrace::__rust_begin_short_backtrace",
    "std::thread::Builder::spawn_unchecked",
    "std::thread::lifecycle::",
    "std::thread::local::LocalKey::",
    "__rust_try",
    "__libc_start_",
];

const FRAGMENTS: &[&str] = &[
    " as FnOnce>::call_once",
    " as FnMut>::call_mut",
    " as Fn>::call",
    "::Thread::new::thread_start",
];

const WHOLE_NAMES: &[&str] =
    &["_start", "start_thread", "thread_start", "clone", "clone3", "__clone", "__clone3"];

pub(super) fn is_runtime_frame(name: &str) -> bool {
    let short = short_name(name);
    let path = short.trim_start_matches('<');
    PREFIXES.iter().any(|prefix| path.starts_with(prefix))
        || FRAGMENTS.iter().any(|fragment| path.contains(fragment))
        || WHOLE_NAMES.contains(&path)
}

/// Removes tokio's scheduling and polling, the dispatch of hyper, tower and axum, thread start-up,
/// `catch_unwind` and the shims that call closures and futures, so that a service's own functions
/// stand out. Values never change: what was spent in such a frame itself goes to a leaf named
/// `[runtime]`, not to its caller.
pub fn fold_runtime(profile: &Profile) -> Profile {
    let is_hidden = profile.functions_named(is_runtime_frame);
    profile.map_stacks(|importer, old, new| {
        let leaf = old.first().and_then(|&leaf| profile.location(leaf).lines.first());
        if leaf.is_some_and(|line| is_hidden[line.function.index()]) {
            new.push(importer.target.frame(RUNTIME_FRAME));
        }
        importer.visible_locations(old, &is_hidden, new);
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::testing::{profile_of, stacks};

    #[test]
    fn tells_the_runtime_from_work() {
        for name in [
            "tokio::runtime::task::harness::Harness<T,S>::poll",
            "core::ops::function::FnOnce::call_once{{vtable.shim}}",
            "<alloc::boxed::Box<F,A> as core::ops::function::FnOnce<Args>>::call_once",
            "<core::pin::Pin<P> as core::future::future::Future>::poll",
            "<std::thread::local::LocalKey<T>>::try_with::<F>",
            "std::panicking::catch_unwind::do_call",
        ] {
            assert!(is_runtime_frame(name), "{name}");
        }
        for name in [
            "shop::checkout::{{closure}}",
            "<shop::Checkout as core::future::future::Future>::poll",
            "shop::run<tokio::runtime::Runtime>",
            "tokio::sync::mutex::Mutex<T>::lock",
            "std::panicking::begin_panic",
        ] {
            assert!(!is_runtime_frame(name), "{name}");
        }
    }

    #[test]
    fn time_in_the_runtime_stays_visible() {
        let profile = profile_of(&[
            "clone3 tokio::runtime::poll+handler __rust_try parse 1",
            "clone3 tokio::runtime::poll+handler tokio::runtime::wake 2",
            "clone3 tokio::runtime::park 4",
        ]);
        assert_eq!(
            stacks(&fold_runtime(&profile)),
            ["[runtime] 4", "handler [runtime] 2", "handler parse 1"]
        );
    }
}
