//! One input, and how to find and read inputs.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::address::Address;
use crate::cli::terminal;
use crate::export::{FileName, Role, SPOOL_PREFIX};
use crate::os::lock::is_locked;
use crate::profile::limits::MAX_PROFILE_BYTES;
use crate::profile::{Profile, WindowState};

const PEEKED_BYTES: u64 = 1024;

/// Where a profile's bytes are.
#[derive(Clone, PartialEq)]
pub enum Place {
    Stdin,
    File(PathBuf),
    Endpoint(Address),
}

/// The part of a dump that no other file holds.
pub struct Remainder {
    /// As long as that part, which may have gaps, and with its end.
    pub time: Range<i64>,
    /// The windows that the dump holds whole, and that are read from their own files.
    pub inside: Vec<PathBuf>,
    /// Whether no other file has all that the dump has of the window that was open then.
    pub has_open_part: bool,
}

pub struct ProfileSource {
    pub place: Place,
    /// It was found in a folder, not asked for by name, so trouble with it is only a warning.
    pub is_found: bool,
    /// Its name, if that is of the agent's making.
    pub agent_name: Option<FileName>,
    pub remainder: Option<Remainder>,
}

impl ProfileSource {
    fn file(path: PathBuf, is_found: bool) -> Self {
        let agent_name = path.file_name().and_then(|name| FileName::parse(name.to_str()?));
        Self { agent_name, place: Place::File(path), is_found, remainder: None }
    }

    /// What one argument stands for: itself, or the files anywhere under it, in order of name.
    pub fn expand(argument: &Path) -> Result<Vec<Self>> {
        let stream =
            |place| vec![Self { place, is_found: false, agent_name: None, remainder: None }];
        if argument == Path::new("-") {
            return Ok(stream(Place::Stdin));
        }
        if let Some(address) = Address::of(argument) {
            return Ok(stream(Place::Endpoint(address?)));
        }
        let cannot_read = || argument.display().to_string();
        if !fs::metadata(argument).with_context(cannot_read)?.is_dir() {
            return Ok(vec![Self::file(argument.to_owned(), false)]);
        }
        let mut files = Vec::new();
        list_folder(argument, &mut files).with_context(cannot_read)?;
        files.sort();
        Ok(files.into_iter().map(|path| Self::file(path, true)).collect())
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

    pub fn role(&self) -> Option<Role> {
        Some(self.agent_name?.role)
    }

    pub fn decode(&self) -> Result<Profile> {
        Ok(self.decode_with_warnings()?.0)
    }

    pub fn decode_with_warnings(&self) -> Result<(Profile, Vec<String>)> {
        let bytes = match &self.place {
            Place::Stdin => read_within_limit(io::stdin().lock(), 0)?,
            Place::Endpoint(address) => read_within_limit(address.open()?, 0)?,
            Place::File(path) => return self.decode_file(path),
        };
        Ok(Profile::decode_any(&bytes)?)
    }

    fn decode_file(&self, path: &Path) -> Result<(Profile, Vec<String>)> {
        // A window may have moved on since it was listed.
        let roles = [Role::Snapshot, Role::Unsent, Role::Sending, Role::GivenUp];
        let moving = self.agent_name.filter(|name| name.role != Role::Dump && self.is_found);
        let moved =
            |role| File::open(path.with_file_name(moving?.with_role(role).to_string())).ok();
        let file =
            File::open(path).or_else(|error| roles.into_iter().find_map(moved).ok_or(error))?;
        let is_live = self.role() == Some(Role::Open) && is_locked(&file);
        let size = file.metadata()?.len();
        let (mut profile, warnings) = Profile::decode_any(&read_within_limit(file, size)?)?;
        if profile.origin().dump.is_some() {
            profile = profile.unmarked(self.remainder.as_ref().is_none_or(|it| it.has_open_part));
        }
        // If it has gone meanwhile, its process has closed it.
        let is_own_file = self.role().is_some_and(|role| role != Role::Snapshot);
        if profile.origin().window == Some(WindowState::Open)
            && is_own_file
            && !is_live
            && path.exists()
        {
            profile.mark_abandoned();
        }
        let Some(Remainder { time, inside, .. }) = &self.remainder else {
            return Ok((profile, warnings));
        };
        let inside = inside.iter().filter_map(|path| Self::file(path.clone(), true).decode().ok());
        Ok((profile.part_during(time, inside)?, warnings))
    }

    /// The time covered, if the start of the file tells, or it is one of the agent's that are small.
    pub fn peek_time(&self) -> Option<Range<i64>> {
        if let Some(remainder) = &self.remainder {
            return Some(remainder.time.clone());
        }
        let is_small =
            self.role().is_some_and(|role| ![Role::Snapshot, Role::Dump].contains(&role));
        self.peek_header_time()
            .or_else(|| is_small.then(|| self.decode().ok()?.header().time_range())?)
    }

    fn peek_header_time(&self) -> Option<Range<i64>> {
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

/// Hidden entries are left out, but for the windows that wait for a collector. Links to folders are
/// not followed, since they may lead in a circle.
fn list_folder(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (path, file_type) = (entry.path(), entry.file_type()?);
        let name = entry.file_name().to_string_lossy().into_owned();
        // The agent empties an open window's file if it may no longer delete it.
        let is_void = || {
            FileName::parse(&name).is_some_and(|name| name.role == Role::Open)
                && entry.metadata().is_ok_and(|found| found.len() == 0)
        };
        if name.starts_with('.') && !name.starts_with(SPOOL_PREFIX) || is_void() {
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
