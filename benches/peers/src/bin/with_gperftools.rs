//! gperftools as a subject. It writes addresses, and leaves their names to the reader.

use std::ffi::{CString, c_char, c_int};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use harness::subject::{self, Profiler};
use harness::timer::FREQUENCY;

#[link(name = "libprofiler.so.0", kind = "dylib", modifiers = "+verbatim")]
unsafe extern "C" {
    fn ProfilerStart(file: *const c_char) -> c_int;
    safe fn ProfilerStop();
}

struct Gperftools;

fn file() -> PathBuf {
    subject::folder().join("cpu.prof")
}

fn start() {
    let file = CString::new(file().into_os_string().into_vec()).unwrap();
    // SAFETY: it takes a C string.
    assert_ne!(unsafe { ProfilerStart(file.as_ptr()) }, 0);
}

impl Profiler for Gperftools {
    fn run_for_good() {
        subject::each_window(start, |()| ProfilerStop());
    }

    fn start_idling() -> Self {
        start();
        Self
    }

    /// After a header of five words, a record is a count, a depth and that many addresses.
    fn stacks(&mut self) -> Vec<(usize, u64)> {
        ProfilerStop();
        let bytes = std::fs::read(file()).unwrap();
        let mut words = bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).skip(5);
        let mut stacks = Vec::new();
        while let (Some(count @ 1..), Some(depth)) = (words.next(), words.next()) {
            stacks.push((depth as usize, count));
            words.nth(depth as usize - 1);
        }
        stacks
    }
}

fn main() {
    // The library reads its frequency as it loads.
    if std::env::var_os("CPUPROFILE_FREQUENCY").is_none() {
        use std::os::unix::process::CommandExt;
        let mode = std::env::args().nth(1).unwrap_or_default();
        let frequency = if mode == "handler" { 2 } else { FREQUENCY };
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        panic!("{}", again.arg(mode).env("CPUPROFILE_FREQUENCY", frequency.to_string()).exec());
    }
    subject::main::<Gperftools>();
}
