//! One input, and how to find and read inputs.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::address::Address;
use crate::cli::terminal;
use crate::profile::{Kind, MAX_PROFILE_BYTES, Profile};

const PEEKED_BYTES: u64 = 1024;

/// Where a profile's bytes are.
#[derive(Clone, PartialEq)]
pub enum Place {
    Stdin,
    File(PathBuf),
    Endpoint(Address),
}

/// What the name of a file that the agent wrote says: `[dump-]<kind>-<time>-<pid>-<n>.pb.gz`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct AgentName {
    pub kind: Kind,
    pub is_dump: bool,
}

pub struct ProfileSource {
    pub place: Place,
    /// It was found in a folder, not asked for by name, so trouble with it is only a warning.
    pub is_found: bool,
    pub agent_name: Option<AgentName>,
}

impl AgentName {
    fn of(path: &Path) -> Option<Self> {
        let stem = path.file_name()?.to_str()?.strip_suffix(".pb.gz")?;
        let undumped = stem.strip_prefix("dump-");
        let parts: Vec<_> = undumped.unwrap_or(stem).split('-').collect();
        let [kind, _time, pid, number] = parts[..] else { return None };
        let is_numbered = [pid, number].iter().all(|text| text.parse::<u64>().is_ok());
        let kind = Kind::from_name(kind).filter(|_| is_numbered)?;
        Some(Self { kind, is_dump: undumped.is_some() })
    }
}

impl ProfileSource {
    /// What one argument stands for: itself, or the files anywhere under it, in order of name.
    pub fn expand(argument: &Path) -> Result<Vec<Self>> {
        let stream = |place| vec![Self { place, is_found: false, agent_name: None }];
        let file = |path: PathBuf, is_found| Self {
            agent_name: AgentName::of(&path),
            place: Place::File(path),
            is_found,
        };
        if argument == Path::new("-") {
            return Ok(stream(Place::Stdin));
        }
        if let Some(address) = Address::of(argument) {
            return Ok(stream(Place::Endpoint(address?)));
        }
        let cannot_read = || argument.display().to_string();
        if !fs::metadata(argument).with_context(cannot_read)?.is_dir() {
            return Ok(vec![file(argument.to_owned(), false)]);
        }
        let mut files = Vec::new();
        list_folder(argument, &mut files).with_context(cannot_read)?;
        files.sort();
        Ok(files.into_iter().map(|path| file(path, true)).collect())
    }

    pub fn path(&self) -> Option<&Path> {
        match &self.place {
            Place::File(path) => Some(path),
            Place::Stdin | Place::Endpoint(_) => None,
        }
    }

    /// The path, if it can be read twice, as a pipe cannot.
    pub fn regular_path(&self) -> Option<&Path> {
        self.path().filter(|path| self.is_found || path.is_file())
    }

    pub fn decode(&self) -> Result<Profile> {
        let bytes = match &self.place {
            Place::Stdin => read_within_limit(io::stdin().lock(), 0)?,
            Place::Endpoint(address) => read_within_limit(address.open()?, 0)?,
            Place::File(path) => {
                let file = File::open(path)?;
                let size = file.metadata()?.len();
                read_within_limit(file, size)?
            }
        };
        Ok(Profile::decode_any(&bytes)?)
    }

    /// The time covered, if the start of the file tells.
    pub fn peek_time(&self) -> Option<Range<i64>> {
        let mut start = Vec::with_capacity(PEEKED_BYTES as usize);
        File::open(self.regular_path()?).ok()?.take(PEEKED_BYTES).read_to_end(&mut start).ok()?;
        Profile::peek_time_range(&start)
    }
}

impl fmt::Display for ProfileSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Place::Stdin => f.write_str("standard input"),
            Place::File(path) => path.display().fmt(f),
            Place::Endpoint(address) => address.fmt(f),
        }
    }
}

fn read_within_limit(input: impl Read, expected_size: u64) -> Result<Vec<u8>> {
    let limit = MAX_PROFILE_BYTES as u64;
    let too_large = || format!("too large: more than the limit of {} MiB", limit >> 20);
    ensure!(expected_size <= limit, too_large());
    let mut bytes = Vec::with_capacity(expected_size as usize + 1);
    input.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= limit, too_large());
    Ok(bytes)
}

/// Hidden entries are the agent's temporaries and its queue of unsent windows. Links to folders are
/// not followed, since they may lead in a circle.
fn list_folder(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (path, file_type) = (entry.path(), entry.file_type()?);
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        if file_type.is_file() || (file_type.is_symlink() && path.is_file()) {
            files.push(path);
        } else if file_type.is_dir()
            && let Err(error) = list_folder(&path, files)
        {
            terminal::warning(format_args!("skipped {}: {error}", path.display()));
        }
    }
    Ok(())
}
