//! The local folder: snapshots, dumps, and the windows that wait for a collector.
//!
//! ```text
//! <folder>/<service>/cpu-20260102T030405Z-4711-0.pb.gz
//!                    dump-cpu-20260102T030405Z-4711-1.pb.gz
//!                    .unsent-<collector>/cpu-20260102T030405Z-4711-2.unsent
//!                    .retention
//! ```

mod files;
mod location;
mod name;
mod retired;
mod spool;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};
use std::{fs, io};

pub(crate) use location::users_folder;
pub(super) use spool::{Claim, Spool};

use super::settings::{ExportSettings, Retention};
use super::{Sink, SinkError, Snapshot};
use crate::profile::Kind;

/// Listing a day of snapshots costs more than profiling does. So a sweep frees this part of the
/// retention ahead, and the next one comes when that is used up.
const SWEEPS_PER_RETENTION: u32 = 16;

/// One service's part of the folder. Clones share their bookkeeping.
#[derive(Clone, Debug)]
pub(crate) struct Folder(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    path: PathBuf,
    is_default: bool,
    retention: Retention,
    last_sweep: Mutex<Option<Sweep>>,
}

#[derive(Debug)]
struct Sweep {
    at: Instant,
    bytes_since: u64,
}

impl Folder {
    /// Creates nothing until there is something to write.
    pub(crate) fn new(settings: &ExportSettings, service: &str) -> Self {
        let root = settings.dir.clone().unwrap_or_else(users_folder);
        Self(Arc::new(Shared {
            path: root.join(location::component(service)),
            is_default: settings.dir.is_none(),
            retention: settings.retention,
            last_sweep: Mutex::new(None),
        }))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0.path
    }

    /// Writes a dump, named after this moment. An error names the folder.
    pub(crate) fn write_dump(&self, dump: &Snapshot) -> io::Result<PathBuf> {
        self.write(&format!("dump-{}", dump.kind().name()), SystemTime::now(), dump.bytes())
    }

    /// Finds out whether a file could be written. It creates no folder, as that would belong to
    /// whoever asks, who may not be the service's user.
    pub(crate) fn probe(&self) -> io::Result<()> {
        let probe = || {
            let existing = self.path().ancestors().find(|folder| folder.exists());
            if self.root().exists() {
                self.check_ownership()?;
            }
            let name = (Kind::DEFAULT.name(), SystemTime::now(), name::UNSENT);
            fs::remove_file(files::write_new(existing.unwrap_or(self.path()), name, b"probe")?.0)
        };
        probe().map_err(|error| self.cannot_write(&error))
    }

    fn write(&self, kind: &str, time: SystemTime, bytes: &[u8]) -> io::Result<PathBuf> {
        // Sweeping comes first, as it may be what makes room on a full disk.
        if self.is_sweep_due(bytes.len()) && self.check_ownership().is_ok() {
            self.sweep(files::size_on_disk(bytes.len() as u64));
            retired::clear_out_beside(self.path());
        }
        Ok(self.write_in(self.path(), (kind, time, name::PROFILE), bytes)?.0)
    }

    /// Creates `folder` each time, since it may have been removed.
    fn write_in(
        &self,
        folder: &Path,
        name: (&str, SystemTime, &str),
        bytes: &[u8],
    ) -> io::Result<(PathBuf, fs::File)> {
        let write = || {
            files::create_folder(self.root())?;
            self.check_ownership()?;
            files::create_folder(folder)?;
            // Without the note, the folder is merely left as it is once the service has retired.
            let _ = retired::leave_note(self.path(), self.0.retention.age);
            files::write_new(folder, name, bytes)
        };
        write().map_err(|error| self.cannot_write(&error))
    }

    fn cannot_write(&self, error: &io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("cannot write in {}: {error}", self.name()))
    }

    fn root(&self) -> &Path {
        self.path().parent().unwrap_or(self.path())
    }

    fn check_ownership(&self) -> io::Result<()> {
        if self.0.is_default { location::check_ownership(self.root()) } else { Ok(()) }
    }

    fn is_sweep_due(&self, incoming_bytes: usize) -> bool {
        let Retention { bytes, age } = self.0.retention;
        let mut last_sweep = super::lock(&self.0.last_sweep);
        if let Some(sweep) = last_sweep.as_mut() {
            sweep.bytes_since += files::size_on_disk(incoming_bytes as u64);
            if sweep.bytes_since <= bytes / u64::from(SWEEPS_PER_RETENTION)
                && sweep.at.elapsed() <= age / SWEEPS_PER_RETENTION
            {
                return false;
            }
        }
        *last_sweep = Some(Sweep { at: Instant::now(), bytes_since: 0 });
        true
    }

    /// Deletes the oldest files until the rest are within the retention.
    fn sweep(&self, incoming_bytes: u64) {
        let Retention { bytes, age } = self.0.retention;
        let room = (bytes - bytes / u64::from(SWEEPS_PER_RETENTION)).saturating_sub(incoming_bytes);
        let files = files::list(self.path(), name::PROFILE);
        let mut total: u64 = files.iter().map(|file| file.bytes).sum();
        for file in files {
            if total <= room && !file.is_older_than(age) {
                break;
            }
            // Another process may have been quicker, which frees the space all the same.
            let _ = fs::remove_file(self.path().join(&*file.name));
            total -= file.bytes;
        }
    }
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
