//! Writing and listing our files in a folder that other processes use too.

use std::fs::{self, DirBuilder, DirEntry, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use super::name;
use crate::os::lock::try_lock;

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

/// Writes a private file that appears whole, under a name that no other file has.
///
/// Processes in different containers can have the same pid. Whoever holds the partial file owns
/// the name, so one that finds the partial or the final file there takes the next number.
/// An unsent window stays locked until the returned file is closed.
pub(super) fn write_new(
    folder: &Path,
    (kind, time, ending): (&str, SystemTime, &str),
    bytes: &[u8],
) -> io::Result<(PathBuf, File)> {
    static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);
    loop {
        let stem = name::stem(kind, time, NEXT_NUMBER.fetch_add(1, Ordering::Relaxed));
        let partial = folder.join(format!(".{stem}{}", name::PARTIAL));
        let path = folder.join(format!("{stem}{ending}"));
        let mut file = match create_file(&partial) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
            file => file?,
        };
        if path.symlink_metadata().is_ok() {
            fs::remove_file(&partial)?;
            continue;
        }
        if ending == name::UNSENT {
            try_lock(&file);
        }
        return match file.write_all(bytes).and_then(|()| fs::rename(&partial, &path)) {
            Ok(()) => Ok((path, file)),
            Err(error) => {
                let _ = fs::remove_file(&partial);
                Err(error)
            }
        };
    }
}

/// One of our files, as it was seen.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Listed {
    pub(super) written: SystemTime,
    pub(super) name: Box<str>,
    pub(super) bytes: u64,
}

impl Listed {
    pub(super) fn is_older_than(&self, age: Duration) -> bool {
        self.written.elapsed().is_ok_and(|elapsed| elapsed > age)
    }
}

/// What a file of `length` takes on a usual disk. Counting so bounds the number of files too.
pub(super) fn size_on_disk(length: u64) -> u64 {
    length.max(1).next_multiple_of(4096)
}

/// Our files with `ending`, oldest first. Removes what a killed writer left behind.
pub(super) fn list(folder: &Path, ending: &str) -> Vec<Listed> {
    const ABANDONED_AFTER: Duration = Duration::from_secs(3600);
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let Ok(name) = entry.file_name().into_string() else { continue };
        let is_partial = name::is_ours(&name, name::PARTIAL);
        if !is_partial && !name::is_ours(&name, ending) {
            continue;
        }
        let Ok(found) = entry.metadata() else { continue };
        let (true, Ok(written)) = (found.is_file(), found.modified()) else { continue };
        let file = Listed { written, name: name.into(), bytes: size_on_disk(found.len()) };
        if !is_partial {
            files.push(file);
        } else if file.is_older_than(ABANDONED_AFTER) {
            let _ = fs::remove_file(entry.path());
        }
    }
    // File times move in ticks. Within one, a shorter name has the lower number.
    files.sort_unstable_by(|a, b| (a.written, a.name.len(), a).cmp(&(b.written, b.name.len(), b)));
    files
}

/// Deletes our files with `ending` that are older than `age`, and counts them.
pub(super) fn remove_expired(folder: &Path, ending: &str, age: Duration) -> u64 {
    let expired = list(folder, ending).into_iter().filter(|file| file.is_older_than(age));
    expired.filter(|file| fs::remove_file(folder.join(&*file.name)).is_ok()).count() as u64
}

/// The spools in a service's folder, one for each collector that it has had.
pub(super) fn spools_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let is_spool = |it: &DirEntry| it.file_name().to_string_lossy().starts_with(name::SPOOL_PREFIX);
    entries.filter(is_spool).map(|entry| entry.path())
}
