//! Writing and listing our files in a folder that other processes use too.

use std::fs::{self, DirBuilder, DirEntry, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use super::name::{FileName, Role, SPOOL_PREFIX};
use crate::os::lock::LockedFile;
use crate::os::{pace, sort};
use crate::profile::Kind;

/// Creates a folder and its missing parents, for the user's eyes only.
pub(super) fn create_folder(folder: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    builder.mode(0o700);
    builder.recursive(true).create(folder).map_err(|error| match error.kind() {
        // "File exists" would read as good news.
        ErrorKind::AlreadyExists => ErrorKind::NotADirectory.into(),
        _ => error,
    })
}

pub(super) fn create_file(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    options.mode(0o600);
    options.write(true).create_new(true).open(path)
}

/// Opens a file that several processes add to. Whoever can write in the folder may have put a link there.
pub(super) fn open_to_append(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    options.mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    let file = options.append(true).create(true).open(path)?;
    #[cfg(unix)]
    if !file.metadata().is_ok_and(|found| found.is_file() && found.nlink() == 1) {
        return Err(ErrorKind::InvalidInput.into());
    }
    Ok(file)
}

/// Writes a private file that appears whole and locked. It gets the stem of `stem`, if that is the name
/// of the caller's open window, and else one that no other file has.
///
/// Processes in different containers can have the same pid. Whoever holds the partial file owns the
/// stem, so one that finds any file with it there takes the next number.
pub(super) fn write_new(
    folder: &Path,
    (role, kind, time): (Role, Kind, SystemTime),
    stem: Option<FileName>,
    bytes: &[u8],
) -> io::Result<(FileName, LockedFile)> {
    static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);
    let path = |name: FileName, role| folder.join(name.with_role(role).to_string());
    loop {
        let new = FileName::new(role, kind, time, NEXT_NUMBER.fetch_add(1, Ordering::Relaxed));
        let mut file = match create_file(&path(new, Role::Partial)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
            file => LockedFile::new(path(new, Role::Partial), file?)?,
        };
        // In the order in which a window has them, so that none slips past.
        let roles = [Role::Open, role, Role::Snapshot, Role::Unsent, Role::Sending, Role::GivenUp];
        if stem.is_none() && roles.iter().any(|&role| path(new, role).symlink_metadata().is_ok()) {
            file.remove();
            continue;
        }
        let name = stem.unwrap_or(new).with_role(role);
        let written = file.file().and_then(|mut file| file.write_all(bytes));
        return match written.and_then(|()| file.rename(path(name, role))) {
            Ok(()) => Ok((name, file)),
            Err(error) => {
                file.remove();
                Err(error)
            }
        };
    }
}

/// One of our files, as it was seen.
#[derive(Debug)]
pub(super) struct Listed {
    pub(super) written: SystemTime,
    pub(super) name: FileName,
    pub(super) bytes: u64,
}

impl Listed {
    pub(super) fn is_older_than(&self, age: Duration) -> bool {
        self.written.elapsed().is_ok_and(|elapsed| elapsed > age)
    }

    /// Oldest first. File times move in ticks.
    pub(super) fn order(&self) -> (SystemTime, u64) {
        (self.written, self.name.number())
    }
}

/// What a file of `length` takes on a usual disk. Counting so bounds the number of files too.
pub(super) fn size_on_disk(length: u64) -> u64 {
    length.max(1).next_multiple_of(4096)
}

/// Our files, oldest first. Removes what a killed writer left behind.
pub(super) fn list(folder: &Path) -> Vec<Listed> {
    const ABANDONED_AFTER: Duration = Duration::from_secs(3600);
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        pace::step();
        let Some(name) = entry.file_name().to_str().and_then(FileName::parse) else { continue };
        let Ok(found) = entry.metadata() else { continue };
        let (true, Ok(written)) = (found.is_file(), found.modified()) else { continue };
        let file = Listed { written, name, bytes: size_on_disk(found.len()) };
        if name.role != Role::Partial {
            files.push(file);
        } else if file.is_older_than(ABANDONED_AFTER) {
            let _ = fs::remove_file(entry.path());
        }
    }
    sort::by_key(&mut files, Listed::order);
    files
}

/// The spools in a service's folder, one for each collector that it has had.
pub(super) fn spools_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let is_spool = |it: &DirEntry| it.file_name().to_string_lossy().starts_with(SPOOL_PREFIX);
    entries.filter(is_spool).map(|entry| entry.path())
}
