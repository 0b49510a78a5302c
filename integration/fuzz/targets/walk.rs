//! The walker, on real rules and an arbitrary stack.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    pilotlight::fuzzing::walk_stack(bytes);
});
