use super::frames::module_of;
use super::{END_OF_LEAF, END_OF_WAKING_LEAF};
use crate::profile::testing::{profile_of, stacks};
use crate::profile::{Builder, ValueType};

const SLEEP: &str = "tokio::time::sleep::Sleep::poll";
const TIMEOUT: &str = "tokio::time::timeout::Timeout::poll";
const WATCH: &str = "tokio::sync::watch::Receiver::changed";
const READ: &str = "tokio::net::TcpStream::read";

fn chain(stack: &str) -> String {
    let once = profile_of(&[&format!("{stack} 1")]).with_await_chains();
    assert_eq!(stacks(&once.with_await_chains()), stacks(&once), "a second time changes it");
    stacks(&once).concat().trim_end_matches(" 1").to_owned()
}

/// The first function of the leaf that gets the time. `leaves` run from the root, and `!` marks the one
/// that woke the task.
fn blamed(leaves: &[&str]) -> String {
    let mut builder = Builder::new([ValueType::new("await", "nanoseconds")]);
    let mut stack = Vec::new();
    for leaf in leaves {
        stack.extend(leaf.trim_start_matches('!').rsplit(' ').map(|name| builder.frame(name)));
        let end = if leaf.starts_with('!') { END_OF_WAKING_LEAF } else { END_OF_LEAF };
        stack.push(builder.location(None, end, &[]));
    }
    builder.sample(&stack, &[], &[1]);
    let chains = stacks(&builder.finish().with_await_chains());
    chains.concat().split(' ').next().unwrap().to_owned()
}

#[test]
fn a_chain_has_the_functions_that_were_written_and_the_first_of_the_runtime() {
    for (stack, expected) in [
        (
            "core::pin::poll+a::f::{{closure}}+a::g::{async_fn#0} db::get core::clone",
            "a::f+a::g db::get",
        ),
        ("a::f::{{closure}} core::poll_fn a::f::{{closure}}::{{closure}} a::g", "a::f a::g"),
        ("a::f::{{closure}} core::pin::poll a::f::{{closure}}", "a::f a::f"),
        (
            "a::f tokio::sync::Mutex::lock+tokio::sync::acquire core::clone",
            "a::f tokio::sync::Mutex::lock",
        ),
        (
            "a::f tokio::time::timeout::poll tokio::io::copy a::Body::read tokio::x tokio::y",
            "a::f tokio::io::copy a::Body::read tokio::x",
        ),
        ("core::future::poll_fn::poll core::clone", "core::future::poll_fn::poll"),
        ("[truncated] a::f pilotlight::sources::awaits::clone", "[truncated] a::f"),
        ("[unsampled] route=/a", "[unsampled] route=/a"),
    ] {
        assert_eq!(chain(stack), expected);
    }
}

#[test]
fn a_task_that_yields_is_ready() {
    let yielding =
        "a::f tokio::net::read tokio::task::coop::poll_proceed tokio::runtime::context::defer";
    assert_eq!(chain(&format!("{yielding} state=waiting")), "a::f tokio::net::read state=ready");
}

#[test]
fn the_leaf_that_woke_the_task_is_to_blame_unless_it_is_a_deadline() {
    let [work, nap, stop] = [("a::work", READ), ("a::nap", SLEEP), ("a::stop", WATCH)]
        .map(|(function, leaf)| format!("{function} {leaf}"));
    let woken = |leaf: &str| format!("!{leaf}");
    let deadline = format!("{TIMEOUT} {SLEEP}");
    for (leaves, expected) in [
        ([&*work, &woken(&nap)], "a::nap"),
        ([&woken(&stop), &work], "a::stop"),
        ([&work, &woken(&deadline)], "a::work"),
        ([&nap, &woken(&deadline)], "a::nap"),
        ([&stop, &woken(&deadline)], "a::stop"),
        ([&woken(SLEEP), &nap], "a::nap"),
        ([&woken(SLEEP), READ], READ),
        ([&woken(SLEEP), &stop], SLEEP),
        // While the wait is open.
        ([&nap, &stop], "a::nap"),
        ([&work, &nap], "a::work"),
    ] {
        assert_eq!(blamed(&leaves), expected, "{leaves:?}");
    }
}

#[test]
fn a_file_stands_in_for_the_path_of_a_bare_name() {
    for (file, module) in [
        ("/home/a/.cargo/registry/src/x/tokio-1.55.0/src/sync/mutex.rs", "tokio::sync::mutex::"),
        ("/x/futures-util-0.3.1-alpha/src/lock.rs", "futures_util::lock::"),
        ("/rustc/abc/library/core/src/future/poll_fn.rs", "core::future::poll_fn::"),
    ] {
        assert_eq!(module_of(file).unwrap(), module);
    }
}
