//! Code that was made at run time, as its compiler lists it in `/tmp/perf-PID.map`.
//!
//! The file grows by a line for each function, and a later line overrides an earlier one. Only where
//! each line is and what it covers is kept. A function that a stack runs through has its name read, and
//! becomes an image of its own, so that a stack keeps the name that was true when it was taken.

mod file;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::fs::File;
use std::mem;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::Arc;

use super::{ImageId, ImageKind, LoadedImage, RuntimeAddress};
use crate::diagnostics;
use crate::os::{clock, pace};

/// The latest are kept, in 3 MiB.
const MOST_LINES: usize = 1 << 17;
/// Those with names, in 3 MiB at most. Past it they are all forgotten, and found again.
const MOST_FUNCTIONS: usize = 1 << 12;
/// What lies further from the end is skipped: its lines would not be kept.
const MOST_UNREAD_BYTES: u64 = 16 << 20;
/// A round reads this many chunks, so that it stays short. A line longer than one is skipped.
const CHUNKS_A_ROUND: usize = 64;
const CHUNK_BYTES: usize = 32 << 10;

/// What is at an address that is in no ELF image.
#[derive(Debug)]
pub(crate) enum Generated {
    Unlisted,
    /// It is listed, but may have been another function when the stack was taken.
    Nameless,
    Function(Arc<LoadedImage>),
}

#[derive(Default)]
pub(crate) struct PerfMap {
    path: PathBuf,
    contents: Contents,
    chunks_left: usize,
    /// Every line that there was at the last look has been read.
    is_current: bool,
    has_warned: bool,
}

/// What has been read of one file.
#[derive(Default)]
struct Contents {
    inode: Option<u64>,
    position: u64,
    is_within_a_line: bool,
    /// The bytes before `position`, by which a file that was written anew is told from one that grew.
    last_bytes: [u8; 32],
    /// What `position` was when the round before this one began, and when this one did.
    rounds: [u64; 2],
    lines: VecDeque<Line>,
    /// By address.
    functions: Vec<(Range<u64>, Arc<LoadedImage>)>,
}

struct Line {
    code: Range<u64>,
    offset: u64,
}

impl PerfMap {
    pub(crate) fn of_this_process() -> Self {
        Self::at(format!("/tmp/perf-{}.map", std::process::id()).into())
    }

    fn at(path: PathBuf) -> Self {
        let mut map = Self { path, ..Self::default() };
        // Once a compiler has added to a stale file, nothing would tell how much of it is stale.
        let _ = map.open();
        map
    }

    /// The stacks that are asked about from now on were taken since the call before.
    pub(crate) fn begin_round(&mut self) {
        let Contents { rounds, position, .. } = &mut self.contents;
        (*rounds, self.chunks_left) = ([rounds[1], *position], CHUNKS_A_ROUND);
        self.is_current = false;
    }

    /// Reads the new lines, once a round.
    fn look(&mut self) {
        if self.chunks_left == 0 {
            return;
        }
        let chunks = mem::take(&mut self.chunks_left);
        let file = self.open().inspect_err(|reason| {
            if !mem::replace(&mut self.has_warned, true) {
                let path = self.path.display();
                diagnostics::warn(format_args!("generated code is not named by {path}: {reason}"));
            }
        });
        self.is_current = match file {
            Ok(Some(file)) => self.contents.read(&file, chunks),
            _ => true,
        };
    }

    /// Also settles from where the file is to be read.
    fn open(&mut self) -> Result<Option<File>, &'static str> {
        let Some((file, metadata)) = file::open(&self.path)? else { return Ok(None) };
        let contents = &mut self.contents;
        if contents.inode != Some(metadata.ino())
            || contents.bytes_before(&file) != contents.last_bytes
        {
            *contents = Contents { inode: Some(metadata.ino()), ..Contents::default() };
            // It is that of an earlier process with the same id.
            if metadata.modified().ok().zip(clock::process_start()).is_some_and(|(at, us)| at < us)
            {
                contents.position = metadata.len();
            }
        }
        if metadata.len().saturating_sub(contents.position) > MOST_UNREAD_BYTES {
            let (inode, position) = (contents.inode, metadata.len() - MOST_UNREAD_BYTES);
            *contents = Contents { inode, position, is_within_a_line: true, ..Contents::default() };
        }
        contents.last_bytes = contents.bytes_before(&file);
        Ok(Some(file))
    }

    pub(crate) fn find(&mut self, RuntimeAddress(address): RuntimeAddress) -> Generated {
        self.look();
        let Contents { functions, lines, rounds, .. } = &mut self.contents;
        if !self.is_current {
            return Generated::Unlisted;
        }
        let place = functions.partition_point(|(code, _)| code.end <= address);
        if let Some((_, known)) = functions.get(place).filter(|(code, _)| code.start <= address) {
            return Generated::Function(known.clone());
        }
        pace::step();
        // What later lines have left of the one that is found.
        let (mut left, mut older) = (0..u64::MAX, lines.iter().rev());
        let holds = |Line { code, .. }: &&Line| {
            if code.end <= address {
                left.start = left.start.max(code.end);
            } else if code.start > address {
                left.end = left.end.min(code.start);
            }
            code.contains(&address)
        };
        let Some(Line { code, offset }) = older.find(holds) else { return Generated::Unlisted };
        if *offset >= rounds[0] && older.any(|line| line.code.contains(&address)) {
            return Generated::Nameless;
        }
        let Some(name) = file::name_at(&self.path, *offset, code) else {
            return Generated::Nameless;
        };
        let code = code.start.max(left.start)..code.end.min(left.end);
        let function =
            LoadedImage::without_file(ImageId::next(), ImageKind::Generated(name), &code);
        if functions.len() == MOST_FUNCTIONS {
            functions.clear();
        }
        functions.splice(overlapping(functions, &code), [(code, function.clone())]);
        Generated::Function(function)
    }
}

fn overlapping<T>(functions: &[(Range<u64>, T)], code: &Range<u64>) -> Range<usize> {
    functions.partition_point(|(known, _)| known.end <= code.start)
        ..functions.partition_point(|(known, _)| known.start < code.end)
}

impl Contents {
    fn bytes_before(&self, file: &File) -> [u8; 32] {
        let mut bytes = [0; 32];
        let length = self.position.min(bytes.len() as u64);
        let _ = file.read_at(&mut bytes[..length as usize], self.position - length);
        bytes
    }

    /// Returns whether it has come to the end. A last line with no end is left for later.
    fn read(&mut self, file: &File, chunks: usize) -> bool {
        let mut chunk = vec![0; CHUNK_BYTES];
        let is_at_end = (0..chunks).any(|_| {
            pace::step();
            let (length, start) =
                (file.read_at(&mut chunk, self.position).unwrap_or(0), self.position);
            let lines = chunk[..length].split_inclusive(|&byte| byte == b'\n');
            lines.filter(|line| line.ends_with(b"\n")).for_each(|line| self.add(line));
            if length == CHUNK_BYTES && self.position == start {
                (self.position, self.is_within_a_line) = (start + length as u64, true);
            }
            length < CHUNK_BYTES
        });
        self.last_bytes = self.bytes_before(file);
        is_at_end
    }

    fn add(&mut self, line: &[u8]) {
        let offset = self.position;
        self.position += line.len() as u64;
        if !mem::take(&mut self.is_within_a_line)
            && let Some((code, _)) = file::parse(line)
        {
            self.functions.drain(overlapping(&self.functions, &code));
            if self.lines.len() == MOST_LINES {
                self.lines.pop_front();
            }
            self.lines.push_back(Line { code, offset });
        }
    }
}
