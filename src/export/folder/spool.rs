//! The windows that wait on disk for one collector, a file each.
//!
//! Every process of the service that pushes to that collector may send any of them. A sender
//! *claims* a file by locking it, and deletes it before letting go. The lock dies with its
//! process, so nothing stays claimed after a crash, and nothing is sent by two processes.

use std::collections::VecDeque;
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Read};
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use super::dirs::ServiceDir;
use super::files::{self, Listed};
use super::name;
use super::service::Folder;
use crate::export::settings::Retention;
use crate::export::snapshot::Snapshot;
use crate::os::lock::try_lock;

/// How soon files are noticed that another process left after this one started.
const RESCAN_AFTER: Duration = Duration::from_secs(60);

pub(in crate::export) struct Spool {
    folder: Folder,
    subfolder: String,
    /// As of the latest scan.
    dir: ServiceDir,
    /// The files that this process knows of and has not claimed, oldest first.
    known: VecDeque<Listed>,
    known_bytes: u64,
    scanned: Instant,
    /// Windows given up that nobody has counted yet, and why.
    losses: Vec<(u64, String)>,
}

/// The right to send one file. Dropping it leaves the file to whoever comes next.
pub(in crate::export) struct ClaimedFile {
    path: PathBuf,
    file: File,
}

impl ClaimedFile {
    /// Deletes the file, which was delivered or given up.
    pub(in crate::export) fn finish(self) {
        let _ = fs::remove_file(&self.path);
    }
}

impl Spool {
    /// `collector` tells destinations apart, so that no window reaches another tenant.
    pub(in crate::export) fn open(folder: Folder, collector: u32) -> Self {
        let subfolder = format!("{}{collector:08x}", name::SPOOL_PREFIX);
        let mut spool = Self {
            dir: folder.locate(&subfolder),
            folder,
            subfolder,
            known: VecDeque::new(),
            known_bytes: 0,
            scanned: Instant::now(),
            losses: Vec::new(),
        };
        if spool.dir.check_ownership().is_ok() {
            spool.clear_out_former_collectors();
        }
        spool.scan();
        spool
    }

    pub(in crate::export) fn len(&self) -> usize {
        self.known.len()
    }

    /// Stores a window. If it is being sent just now, `claimed` keeps it from other processes.
    pub(in crate::export) fn store(
        &mut self,
        window: &Snapshot,
        claimed: bool,
    ) -> io::Result<Option<ClaimedFile>> {
        self.follow_folder();
        let name = (window.kind().name(), window.start(), name::UNSENT);
        let (path, file) =
            self.folder.write_in(&self.dir, &self.subfolder, name, window.bytes())?;
        if claimed {
            return Ok(Some(ClaimedFile { path, file }));
        }
        drop(file);
        let name = path.file_name().unwrap_or_default().to_string_lossy().into();
        let bytes = files::size_on_disk(window.bytes().len() as u64);
        self.known.push_back(Listed { written: SystemTime::now(), name, bytes });
        self.known_bytes += bytes;
        self.enforce_retention();
        Ok(None)
    }

    /// Claims and reads the oldest window that no other process is sending. One that cannot be read
    /// now, as for want of descriptors, is still to be sent, and is an error if there is no other.
    pub(in crate::export) fn claim_oldest(
        &mut self,
    ) -> io::Result<Option<(Snapshot, ClaimedFile)>> {
        self.enforce_retention();
        let (mut outcome, mut unreadable) = (Ok(None), Vec::new());
        while let Some(file) = self.known.pop_front() {
            let path = self.path().join(&*file.name);
            match read(path.clone()) {
                Ok(None) => {}
                Ok(claimed) => outcome = Ok(claimed),
                Err(error) if error.kind() == ErrorKind::InvalidData => {
                    let _ = fs::remove_file(&path);
                    self.losses.push((1, format!("{} is damaged: {error}", path.display())));
                }
                Err(error) => {
                    outcome =
                        Err(io::Error::other(format!("cannot read {}: {error}", path.display())));
                    unreadable.push(file);
                    continue;
                }
            }
            self.known_bytes -= file.bytes;
            if matches!(outcome, Ok(Some(_))) {
                break;
            }
        }
        unreadable.into_iter().rev().for_each(|file| self.known.push_front(file));
        outcome
    }

    /// Looks for the files of other processes. It must not be called while a file is claimed:
    /// a process does not conflict with its own lock.
    pub(in crate::export) fn rescan_if_due(&mut self) {
        self.follow_folder();
        if self.scanned.elapsed() >= RESCAN_AFTER && self.known.is_empty() {
            self.scan();
        }
    }

    /// What waits in a folder that this process may no longer use is left for the next start.
    fn follow_folder(&mut self) {
        let dir = self.folder.locate(&self.subfolder);
        if dir != self.dir {
            self.dir = dir;
            self.scan();
        }
    }

    /// The windows that were given up since the last call, and why.
    pub(in crate::export) fn take_losses(&mut self) -> Vec<(u64, String)> {
        std::mem::take(&mut self.losses)
    }

    fn scan(&mut self) {
        let is_own = self.dir.check_ownership().is_ok();
        self.known =
            if is_own { files::list(&self.path(), name::UNSENT) } else { Vec::new() }.into();
        self.known_bytes = self.known.iter().map(|file| file.bytes).sum();
        self.scanned = Instant::now();
    }

    fn path(&self) -> PathBuf {
        self.dir.path.join(&self.subfolder)
    }

    fn enforce_retention(&mut self) {
        let Retention { bytes, age } = self.folder.retention;
        while self.known.front().is_some_and(|it| self.known_bytes > bytes || it.is_older_than(age))
            && let Some(oldest) = self.known.pop_front()
        {
            self.known_bytes -= oldest.bytes;
            if let Ok(Some(claim)) = claim(self.path().join(&*oldest.name)) {
                claim.finish();
                self.losses.push((1, "the unsent windows outgrew the folder's retention".into()));
            }
        }
    }

    /// Once the URL has changed, nobody else would ever delete what waited for the old one.
    fn clear_out_former_collectors(&mut self) {
        let age = self.folder.retention.age;
        let former = files::spools_in(&self.dir.path).filter(|spool| *spool != self.path());
        let expired = former.map(|spool| files::remove_expired(&spool, name::UNSENT, age)).sum();
        if expired > 0 {
            self.losses.push((expired, "they waited for a collector no longer in use".into()));
        }
    }
}

/// `None` if another process has the file, or has dealt with it.
fn claim(path: PathBuf) -> io::Result<Option<ClaimedFile>> {
    let file = match OpenOptions::new().read(true).write(true).open(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    // The last holder may have deleted it between our opening and our locking.
    Ok((try_lock(&file) && path.exists()).then_some(ClaimedFile { path, file }))
}

fn read(path: PathBuf) -> io::Result<Option<(Snapshot, ClaimedFile)>> {
    let Some(claim) = claim(path)? else { return Ok(None) };
    let mut bytes = Vec::new();
    (&claim.file).read_to_end(&mut bytes)?;
    let window =
        Snapshot::decode(bytes).map_err(|error| io::Error::new(ErrorKind::InvalidData, error))?;
    Ok(Some((window, claim)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::export::settings::ExportSettings;
    use crate::profile::testing::profile_of;

    #[test]
    fn a_window_that_cannot_be_read_just_now_is_still_to_be_sent() {
        let root = tempfile::tempdir().unwrap();
        let settings = ExportSettings { dir: Some(root.path().into()), ..Default::default() };
        let mut spool = Spool::open(Folder::new(&settings, "shop"), 1);
        for stack in ["first 1", "second 2"] {
            spool.store(&Snapshot::new(&profile_of(&[stack])), false).unwrap();
        }
        let (first, away) = (spool.path().join(&*spool.known[0].name), root.path().join("away"));
        fs::rename(&first, &away).and_then(|()| fs::create_dir(&first)).unwrap();
        let mut total_of_next = || {
            let claimed = spool.claim_oldest().map_err(|_| spool.len())?;
            Ok(claimed.map(|(window, _)| window.profile().unwrap().total(0)))
        };
        assert_eq!([total_of_next(), total_of_next()], [Ok(Some(2)), Err(1)]);
        fs::remove_dir(&first).and_then(|()| fs::rename(&away, &first)).unwrap();
        assert_eq!([total_of_next(), total_of_next()], [Ok(Some(1)), Ok(None)]);
    }
}
