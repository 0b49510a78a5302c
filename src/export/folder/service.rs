//! One service's files: where each goes, and making room for it.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use super::dirs::{ServiceDir, ServiceDirs};
use super::name::{FileName, Role};
use super::retention::{self, Area, Sweep};
use super::{files, retired};
use crate::diagnostics;
use crate::export::settings::{ExportSettings, Retention};
use crate::export::snapshot::Snapshot;
use crate::os::lock::LockedFile;
use crate::os::monitor::lock;
use crate::os::{job_thread, pace, user};
use crate::profile::Kind;

const LONGEST_SWEEP: Duration = Duration::from_secs(10);

/// One service's part of the folder. Clones share their bookkeeping.
#[derive(Clone, Debug)]
pub(crate) struct Folder {
    dirs: Arc<ServiceDirs>,
    retention: Retention,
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
    last_sweeps: [Option<Sweep>; 2],
    /// The unsent windows that sweeps have deleted, and that nobody has counted yet.
    swept_unsent: u64,
}

impl Folder {
    /// Creates nothing until there is something to write.
    pub(crate) fn new(settings: &ExportSettings, service: &str) -> Self {
        let dirs = ServiceDirs::new(settings.dir.as_deref(), service);
        let (path, first_root) = (dirs.first.path.clone(), user::root_directory());
        let (told, last_sweeps, swept_unsent) = Default::default();
        let writes = Arc::new(Writes { path, first_root, told, last_sweeps, swept_unsent }.into());
        Self { dirs: dirs.into(), retention: settings.retention, writes }
    }

    /// Where the files go, as of the latest write.
    pub(crate) fn path(&self) -> PathBuf {
        lock(&self.writes).path.clone()
    }

    /// Writes a dump, named after this moment. An error names the folder. Call it on an agent
    /// thread, where a limit on file size is an error and not a signal.
    pub(crate) fn write_dump(&self, dump: &Snapshot) -> io::Result<PathBuf> {
        let name = (Role::Dump, dump.kind(), SystemTime::now());
        Ok(self.write("", name, None, dump.bytes())?.1.path().to_owned())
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
            let name = (Role::Unsent, Kind::DEFAULT, SystemTime::now());
            let written = files::write_new(existing.unwrap_or(&dir.path), name, None, b"probe");
            written.map(|(_, file)| file.remove())
        };
        job_thread::run(probe).map_err(|error| cannot_write(&self.dirs.first.path, &error))
    }

    pub(super) fn locate(&self, subfolder: &str) -> ServiceDir {
        self.dirs.choose(subfolder)
    }

    /// Where version 0.1.0 kept the service's files, if that is another folder.
    pub(super) fn former(&self) -> Option<(PathBuf, &str)> {
        self.dirs.former()
    }

    /// Writes a new file in `subfolder`, which is a spool or empty. `open` is the window's open file.
    /// Creates the folders each time, since they may have been removed.
    pub(super) fn write(
        &self,
        subfolder: &str,
        name: (Role, Kind, SystemTime),
        open: Option<(FileName, &Path)>,
        bytes: &[u8],
    ) -> io::Result<(FileName, LockedFile)> {
        let dir = self.locate(subfolder);
        let area = if subfolder.is_empty() { Area::Snapshots } else { Area::Spools };
        let write = || {
            let folder = dir.path.join(subfolder);
            files::create_folder(dir.root())?;
            dir.check_ownership()?;
            files::create_folder(&folder)?;
            // A sweep may be what makes room on a full disk. A piece does not wait for it.
            if name.0 != Role::Open {
                self.make_room(&dir.path, area, 0);
            }
            // Without the note, the folder is merely left as it is once the service has retired.
            let _ = retired::leave_note(&dir.path, self.retention.age);
            let stem =
                open.filter(|(_, path)| path.parent() == Some(&folder)).map(|(name, _)| name);
            files::write_new(&folder, name, stem, bytes)
        };
        let written = write().map_err(|error| cannot_write(&dir.path, &error))?;
        self.tell_if_moved(&dir.path);
        // Counted only now, so that any sweep either sees the file or comes before its count.
        let size = if name.0 == Role::Open { 0 } else { files::size_on_disk(bytes.len() as u64) };
        self.make_room(&dir.path, area, size);
        Ok(written)
    }

    /// How many unsent windows the retention has cost since the last call.
    pub(super) fn take_swept_unsent(&self) -> u64 {
        std::mem::take(&mut lock(&self.writes).swept_unsent)
    }

    /// Sweeps if that is due. The lock is not held meanwhile, since the host reads the status under it.
    pub(super) fn make_room(&self, path: &Path, area: Area, bytes: u64) {
        let count = || retention::count(&area.count_in(path), self.retention, bytes);
        let incoming = (bytes, bytes > 0 && count().unwrap_or(false));
        let mut writes = lock(&self.writes);
        let last = &mut writes.last_sweeps[area as usize];
        let Some(room) = retention::sweep_due(last, path, self.retention, incoming) else { return };
        drop(writes);
        let (is_large, path, writes) = (area.is_large(path), path.to_owned(), self.writes.clone());
        let sweep = move || {
            let unsent = area.sweep(&path, room);
            lock(&writes).swept_unsent += unsent;
            retired::clear_out_beside(&path);
        };
        if !is_large {
            return sweep();
        }
        // It takes seconds at the agent's pace, for which the pieces cannot wait.
        let paced = move || {
            pace::finish_by(Instant::now() + LONGEST_SWEEP);
            sweep();
        };
        job_thread::spawn(paced).unwrap_or_else(|job| job());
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
}

fn cannot_write(folder: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write in {}: {error}", folder.display()))
}
