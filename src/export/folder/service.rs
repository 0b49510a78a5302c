//! One service's files: writing them, and deleting the oldest.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};
use std::{fs, io};

use super::dirs::{ServiceDir, ServiceDirs};
use super::{files, name, retired};
use crate::diagnostics;
use crate::export::settings::{ExportSettings, Retention};
use crate::export::sink::{Sink, SinkError};
use crate::export::snapshot::Snapshot;
use crate::os::monitor::lock;
use crate::os::{job_thread, user};
use crate::profile::Kind;

/// Listing a day of snapshots costs more than profiling does. So a sweep frees this part of the
/// retention ahead, and the next one comes when that is used up.
const SWEEPS_PER_RETENTION: u32 = 16;

/// One service's part of the folder. Clones share their bookkeeping.
#[derive(Clone, Debug)]
pub(crate) struct Folder {
    dirs: Arc<ServiceDirs>,
    pub(super) retention: Retention,
    writes: Arc<Mutex<Writes>>,
}

#[derive(Debug)]
struct Writes {
    /// Where the latest went.
    path: PathBuf,
    /// The root directory at the start.
    first_root: Option<(u64, u64)>,
    /// The other places that the user has been told of.
    told: HashSet<PathBuf>,
    last_sweep: Option<Sweep>,
}

#[derive(Debug)]
struct Sweep {
    path: PathBuf,
    at: Instant,
    bytes_since: u64,
}

impl Folder {
    /// Creates nothing until there is something to write.
    pub(crate) fn new(settings: &ExportSettings, service: &str) -> Self {
        let dirs = ServiceDirs::new(settings.dir.as_deref(), service);
        let (path, first_root) = (dirs.first.path.clone(), user::root_directory());
        let writes = Writes { path, first_root, told: HashSet::new(), last_sweep: None };
        let writes = Arc::new(writes.into());
        Self { dirs: dirs.into(), retention: settings.retention, writes }
    }

    /// Where the files go, as of the latest write.
    pub(crate) fn path(&self) -> PathBuf {
        lock(&self.writes).path.clone()
    }

    /// Writes a dump, named after this moment. An error names the folder. Call it on an agent
    /// thread, where a limit on file size is an error and not a signal.
    pub(crate) fn write_dump(&self, dump: &Snapshot) -> io::Result<PathBuf> {
        self.write(&format!("dump-{}", dump.kind().name()), SystemTime::now(), dump.bytes())
    }

    /// Finds out whether a file could be written where it belongs. It creates no folder, as that
    /// would belong to whoever asks, who may not be the service's user.
    pub(crate) fn probe(&self) -> io::Result<()> {
        let dir = self.dirs.first.clone();
        let probe = move || {
            let existing = dir.path.ancestors().find(|folder| folder.exists());
            if dir.root().exists() {
                dir.check_ownership()?;
            }
            let name = (Kind::DEFAULT.name(), SystemTime::now(), name::UNSENT);
            fs::remove_file(files::write_new(existing.unwrap_or(&dir.path), name, b"probe")?.0)
        };
        job_thread::run(probe).map_err(|error| cannot_write(&self.dirs.first.path, &error))
    }

    pub(super) fn locate(&self, subfolder: &str) -> ServiceDir {
        self.dirs.choose(subfolder)
    }

    fn write(&self, kind: &str, time: SystemTime, bytes: &[u8]) -> io::Result<PathBuf> {
        let (dir, size) = (self.locate(""), files::size_on_disk(bytes.len() as u64));
        // Sweeping comes first, as it may be what makes room on a full disk.
        if self.is_sweep_due(&dir.path, size) && dir.check_ownership().is_ok() {
            self.sweep(&dir.path, size);
            retired::clear_out_beside(&dir.path);
        }
        Ok(self.write_in(&dir, "", (kind, time, name::PROFILE), bytes)?.0)
    }

    /// Creates the folders each time, since they may have been removed.
    pub(super) fn write_in(
        &self,
        dir: &ServiceDir,
        subfolder: &str,
        name: (&str, SystemTime, &str),
        bytes: &[u8],
    ) -> io::Result<(PathBuf, fs::File)> {
        let write = || {
            let folder = dir.path.join(subfolder);
            files::create_folder(dir.root())?;
            dir.check_ownership()?;
            files::create_folder(&folder)?;
            // Without the note, the folder is merely left as it is once the service has retired.
            let _ = retired::leave_note(&dir.path, self.retention.age);
            files::write_new(&folder, name, bytes)
        };
        let written = write().map_err(|error| cannot_write(&dir.path, &error))?;
        self.tell_if_moved(&dir.path);
        Ok(written)
    }

    fn tell_if_moved(&self, path: &Path) {
        let (first, root) = (&self.dirs.first.path, user::root_directory());
        let mut writes = lock(&self.writes);
        path.clone_into(&mut writes.path);
        let has_new_root = root != writes.first_root;
        if (path == first && !has_new_root) || !writes.told.insert(path.to_owned()) {
            return;
        }
        drop(writes);
        let why = match has_new_root {
            true => "the root directory has changed".into(),
            false => format!("user {} may not write in {}", user::id(), first.display()),
        };
        let inside = if has_new_root { " inside the new one" } else { "" };
        diagnostics::warn(format_args!("{why}, so files go to {}{inside}", path.display()));
    }

    fn is_sweep_due(&self, path: &Path, incoming_bytes: u64) -> bool {
        let Retention { bytes, age } = self.retention;
        let last_sweep = &mut lock(&self.writes).last_sweep;
        if let Some(sweep) = last_sweep.as_mut().filter(|sweep| sweep.path == path) {
            sweep.bytes_since += incoming_bytes;
            if sweep.bytes_since <= bytes / u64::from(SWEEPS_PER_RETENTION)
                && sweep.at.elapsed() <= age / SWEEPS_PER_RETENTION
            {
                return false;
            }
        }
        *last_sweep = Some(Sweep { path: path.into(), at: Instant::now(), bytes_since: 0 });
        true
    }

    /// Deletes the oldest files until the rest are within the retention.
    fn sweep(&self, path: &Path, incoming_bytes: u64) {
        let Retention { bytes, age } = self.retention;
        let room = (bytes - bytes / u64::from(SWEEPS_PER_RETENTION)).saturating_sub(incoming_bytes);
        let files = files::list(path, name::PROFILE);
        let mut total: u64 = files.iter().map(|file| file.bytes).sum();
        for file in files {
            if total <= room && !file.is_older_than(age) {
                break;
            }
            // Another process may have been quicker, which frees the space all the same.
            let _ = fs::remove_file(path.join(&*file.name));
            total -= file.bytes;
        }
    }
}

fn cannot_write(folder: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write in {}: {error}", folder.display()))
}

impl Sink for Folder {
    fn deliver(&mut self, snapshot: &Snapshot) -> Result<(), SinkError> {
        self.write(snapshot.kind().name(), snapshot.start(), snapshot.bytes())?;
        Ok(())
    }

    fn name(&self) -> String {
        self.path().display().to_string()
    }
}
