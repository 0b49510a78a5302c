//! Looks at another thread of this process without disturbing it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use super::inherit::ClosedInChildren;
use super::task::{TASKS, ThreadId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activity {
    /// On a CPU, or waiting for one.
    Running,
    /// Waiting for anything else, in a system call or a page fault. The kernel may not say where.
    Asleep(Option<Position>),
}

/// The only two registers that the kernel shows of a sleeping thread, besides a call's arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    pub stack_pointer: u64,
    pub program_counter: u64,
}

impl Activity {
    /// Fails in a process that is not dumpable, unless it is root's.
    pub(crate) fn of(thread: ThreadId) -> io::Result<Self> {
        let mut line = [0; 256];
        let length = File::open(format!("{TASKS}/{}/syscall", thread.0))?.read(&mut line)?;
        Ok(Self::parse(&String::from_utf8_lossy(&line[..length])))
    }

    /// Has no position, but needs no permission.
    pub(crate) fn roughly_of(thread: ThreadId) -> io::Result<Self> {
        let stat = fs::read(format!("{TASKS}/{}/stat", thread.0))?;
        // The state follows the name, which may hold anything.
        let after_name = stat.rsplit(|&byte| byte == b')').next().unwrap_or_default();
        Ok(if after_name.starts_with(b" R") { Self::Running } else { Self::Asleep(None) })
    }

    fn parse(line: &str) -> Self {
        if line.starts_with("running") {
            return Self::Running;
        }
        let mut words = line.split_ascii_whitespace();
        let mut last = || u64::from_str_radix(words.next_back()?.strip_prefix("0x")?, 16).ok();
        Self::Asleep(match (last(), last()) {
            (Some(program_counter @ 1..), Some(stack_pointer)) => {
                Some(Position { stack_pointer, program_counter })
            }
            _ => None,
        })
    }
}

/// This process's memory, read by the kernel, so that an address that is not mapped is an error and
/// never a fault. Seccomp filters often deny `process_vm_readv`; this takes `open` and `pread`.
pub(crate) struct OwnMemory(ClosedInChildren<File>);

impl OwnMemory {
    pub(crate) fn open() -> io::Result<Self> {
        // The process's own file stops working when its main thread ends.
        ClosedInChildren::open(|| File::open("/proc/thread-self/mem")).map(Self)
    }

    /// Returns how many bytes could be read, which are fewer where a mapping ends.
    pub(crate) fn read(&self, address: u64, into: &mut [u8]) -> usize {
        self.0.read_at(into, address).unwrap_or(0)
    }

    /// Those past the end of a mapping read as zeros.
    pub(crate) fn four_bytes_at(&self, address: u64) -> Option<u32> {
        let mut bytes = [0; 4];
        (self.read(address, &mut bytes) > 0).then_some(u32::from_le_bytes(bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_form_of_the_line() {
        let at = Activity::Asleep(Some(Position { stack_pointer: 0x70, program_counter: 0x40 }));
        assert_eq!(Activity::parse("202 0x1 0x2 0x3 0x4 0x5 0x6 0x70 0x40\n"), at);
        assert_eq!(Activity::parse("-1 0x70 0x40\n"), at);
        assert_eq!(Activity::parse("-1 0x0 0x0\n"), Activity::Asleep(None));
        assert_eq!(Activity::parse("running\n"), Activity::Running);
        assert_eq!(Activity::roughly_of(ThreadId::current()).unwrap(), Activity::Running);
    }

    #[test]
    fn memory_that_is_not_mapped_reads_as_nothing() {
        let (memory, mut bytes) = (OwnMemory::open().unwrap(), [0; 4]);
        assert_eq!((memory.read(b"word".as_ptr() as u64, &mut bytes), &bytes), (4, b"word"));
        for nowhere in [0, 1 << 62, u64::MAX] {
            assert_eq!(memory.read(nowhere, &mut bytes), 0);
        }
    }
}
