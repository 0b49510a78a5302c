//! Keeping a service's files within its retention, however many processes write them.
//!
//! Listing a day of snapshots costs more than profiling does. So a *sweep* frees a part of the
//! retention ahead, and the next one comes when that is used up. All the processes count what they
//! write in one file, whose length is the count.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::files::{self, Listed};
use super::name::Role;
use crate::export::settings::Retention;
use crate::os::lock::LockedFile;
use crate::os::sort;

const SWEEPS_PER_RETENTION: u32 = 16;
/// A byte of the count stands for this part of what a sweep frees ahead, or for a block of the disk.
const LONGEST_COUNT: u64 = 4096;

/// The files that share one retention.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Area {
    /// Snapshots, dumps and their open windows.
    Snapshots,
    /// What waits for any collector, or was given up.
    Spools,
}

impl Area {
    pub(super) const ALL: [Self; 2] = [Self::Snapshots, Self::Spools];

    pub(super) fn count_in(self, service_folder: &Path) -> PathBuf {
        service_folder.join(if self == Self::Spools { ".written-unsent" } else { ".written" })
    }

    fn folders(self, service_folder: &Path) -> Vec<PathBuf> {
        match self {
            Self::Snapshots => vec![service_folder.to_owned()],
            Self::Spools => files::spools_in(service_folder).collect(),
        }
    }

    /// Whether it has over a thousand files or so, going by the size of the folders themselves.
    pub(super) fn is_large(self, service_folder: &Path) -> bool {
        let sizes = self.folders(service_folder).into_iter().filter_map(|it| it.metadata().ok());
        sizes.map(|found| found.len()).sum::<u64>() > 64 << 10
    }

    /// Deletes the oldest files until the rest are within `retention`. Returns how many of them were
    /// still to be sent.
    pub(super) fn sweep(self, service_folder: &Path, retention: Retention) -> u64 {
        let folders = self.folders(service_folder);
        let files_in = |folder| files::list(folder).into_iter().map(move |file| (folder, file));
        let mut files: Vec<(&Path, Listed)> =
            folders.iter().map(|it| &**it).flat_map(files_in).collect();
        sort::by_key(&mut files, |(_, file)| file.order());
        // A live open window counts once it is closed.
        files.retain(|(folder, file)| {
            let lock = || LockedFile::open(folder.join(file.name.to_string()));
            file.name.role != Role::Open || !matches!(lock(), Ok(None))
        });
        let (mut total, mut unsent) = (files.iter().map(|(_, file)| file.bytes).sum::<u64>(), 0);
        for (later, (folder, file)) in (0..files.len()).rev().zip(files) {
            // The newest file stays, however large.
            if (total <= retention.bytes || later == 0) && !file.is_older_than(retention.age) {
                break;
            }
            let path = folder.join(file.name.to_string());
            // If another process was quicker, the space is free all the same.
            total -= file.bytes;
            match file.name.role {
                Role::Snapshot | Role::Dump | Role::GivenUp => drop(fs::remove_file(path)),
                _ => match LockedFile::open(path.clone()) {
                    Ok(Some(locked)) => {
                        locked.remove();
                        unsent += u64::from(self == Self::Spools);
                    }
                    _ if path.exists() => total += file.bytes,
                    _ => {}
                },
            }
        }
        unsent
    }
}

/// This process's last sweep of one area.
#[derive(Debug)]
pub(super) struct Sweep {
    service_folder: PathBuf,
    at: Instant,
    /// For when the shared count cannot be written, as on a full disk.
    own_bytes_since: u64,
}

/// Counts `written_bytes`. If a sweep is due, returns what it is to leave.
pub(super) fn sweep_due(
    last: &mut Option<Sweep>,
    service_folder: &Path,
    retention: Retention,
    (written_bytes, has_shared_count_passed): (u64, bool),
) -> Option<Retention> {
    let (ahead, longest) = limits(retention);
    if let Some(sweep) = last.as_mut().filter(|sweep| sweep.service_folder == service_folder) {
        sweep.own_bytes_since += written_bytes;
        if !has_shared_count_passed
            && sweep.own_bytes_since <= ahead
            && sweep.at.elapsed() <= longest
        {
            return None;
        }
    }
    let service_folder = service_folder.to_owned();
    *last = Some(Sweep { service_folder, at: Instant::now(), own_bytes_since: 0 });
    Some(Retention { bytes: retention.bytes - ahead, ..retention })
}

/// Adds to the shared count. If that passes what a sweep frees ahead, starts it again and returns true.
pub(super) fn count(path: &Path, retention: Retention, bytes: u64) -> io::Result<bool> {
    let (ahead, _) = limits(retention);
    let unit = files::size_on_disk(ahead / LONGEST_COUNT);
    let mut file = files::open_to_append(path)?;
    file.write_all(&vec![b'.'; bytes.div_ceil(unit).min(LONGEST_COUNT + 1) as usize])?;
    let has_passed = file.metadata()?.len().saturating_mul(unit) > ahead;
    if has_passed {
        file.set_len(0)?;
    }
    Ok(has_passed)
}

/// The bytes and the time after which a sweep is due.
fn limits(Retention { bytes, age }: Retention) -> (u64, Duration) {
    (bytes / u64::from(SWEEPS_PER_RETENTION), age / SWEEPS_PER_RETENTION)
}
