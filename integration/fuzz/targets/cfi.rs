//! The CFI compiler, and the walker on what it makes.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| pilotlight::fuzzing::compile_cfi(bytes));
