//! What needs other builds of the program, or libraries that a fresh machine lacks.

use pilotlight_integration::{Host, Stack};

use crate::{assert_sampled, storm};

fn assert_reaches_the_rust_caller(host: Host) {
    let ended = host.run();
    let (reached, failed) = (ended.fact("reached"), ended.fact("failed"));
    assert!(reached > 1000.0 && reached >= 0.99 * (reached + failed));
}

#[test]
#[ignore = "needs OpenSSL, zstd and SQLite: run .ci/tools/builds"]
fn time_in_real_libraries_reaches_the_rust_caller_wherever_there_is_cfi() {
    for (kind, library) in
        [("crypto", "libcrypto.so.3"), ("zstd", "libzstd.so.1"), ("sqlite", "libsqlite3.so.0")]
    {
        assert_reaches_the_rust_caller(storm("in_library").arg(kind).arg(library));
    }
}

#[test]
#[ignore = "needs aws-lc built: run integration/hazards/aws-lc"]
fn time_in_aws_lc_reaches_the_rust_caller_wherever_there_is_cfi() {
    assert_reaches_the_rust_caller(
        storm("in_library").arg("crypto").arg(std::env::var("AWS_LC").unwrap()),
    );
}

#[test]
#[ignore = "needs a build with frame pointers: run .ci/tools/builds"]
fn frame_pointers_alone_give_whole_stacks() {
    let ended = storm("last_call_and_signal_handler").set("UNWIND", "fp").run();
    let recorded = ended.recorded().only(|stack| stack.has("called_back"));
    recorded.assert_share("whole", 0.9, |stack: &Stack| {
        stack.is_whole() && stack.has("never_return") && stack.functions[0] == "_start"
    });
}

#[test]
#[ignore = "needs a build of the crate without optimization: run .ci/tools/builds"]
fn an_unoptimized_handler_fits_the_stack_that_it_asks_for() {
    let ended = storm("handlers_stack_use").set("CPU_FREQUENCY", 999).run();
    assert_sampled(&ended, &["in_handler"]);
    assert!(ended.fact("bytes") <= 4096.0);
}

#[test]
#[ignore = "needs a build with no sampler: run .ci/tools/builds"]
fn on_another_platform_the_agent_says_once_that_it_is_unsupported() {
    let ended = storm("unsupported").run();
    assert!(ended.stdout.contains("unsupported") && ended.files("").is_empty());
    assert_eq!(ended.stderr.matches("needs Linux").count(), 1);
}
