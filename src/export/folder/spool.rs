//! The windows that wait on disk for one collector, a file each.
//!
//! Every process of the service that pushes to that collector may send any of them. A sender
//! *claims* a file by locking it, and deletes it before letting go. The lock dies with its
//! process, so nothing stays claimed after a crash, and nothing is sent by two processes.
//!
//! ```text
//! open -> unsent <-> sending -> deleted, or given up
//! ```
//!
//! An open file that nobody has locked is sent as it is. A file is `sending` from just before the last
//! bytes of its request until the answer. One that was left so is given up, since the collector may
//! have it, and would count it twice.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::dirs::ServiceDir;
use super::files;
use super::name::{FileName, Role, SPOOL_PREFIX};
use super::open::OpenFiles;
use super::retention::Area;
use super::service::Folder;
use crate::export::snapshot::Snapshot;
use crate::os::lock::LockedFile;

pub(in crate::export) struct Spool {
    folder: Folder,
    subfolder: String,
    /// As of the latest scan.
    dir: ServiceDir,
    /// The files that this process knows of and has not claimed, oldest first.
    known: VecDeque<FileName>,
    scanned: Instant,
    /// Windows given up that nobody has counted yet, and why.
    losses: Vec<(u64, String)>,
}

/// The right to send one file. Dropping it leaves the file to whoever comes next.
pub(in crate::export) struct ClaimedFile {
    name: FileName,
    file: LockedFile,
}

impl ClaimedFile {
    /// Says whether the collector may have it, or a part of it.
    #[cfg(feature = "push")]
    pub(in crate::export) fn set_sending(&mut self, is_sending: bool) {
        self.change_role(if is_sending { Role::Sending } else { Role::Unsent });
    }

    /// Deletes the file, which was delivered.
    pub(in crate::export) fn finish(self) {
        self.file.remove();
    }

    /// Leaves the file for the command line to read.
    pub(in crate::export) fn give_up(mut self) {
        self.change_role(Role::GivenUp);
        if self.name.role != Role::GivenUp {
            self.finish();
        }
    }

    fn beside(&self, role: Role) -> PathBuf {
        self.file.path().with_file_name(self.name.with_role(role).to_string())
    }

    fn change_role(&mut self, role: Role) {
        if self.name.role != role && self.file.rename(self.beside(role)).is_ok() {
            self.name.role = role;
        }
    }

    /// `None` if another process has the file or has dealt with it, or if it holds nothing of its own.
    fn read(folder: &Path, name: FileName) -> io::Result<Option<(Snapshot, Self)>> {
        let Some(file) = LockedFile::open(folder.join(name.to_string()))? else { return Ok(None) };
        // On a file system without locks, an open window may be a live process's.
        if name.role == Role::Open && !file.lock_again() {
            return Ok(None);
        }
        let (claim, mut bytes) = (Self { name, file }, Vec::new());
        claim.file.file()?.read_to_end(&mut bytes)?;
        // Whoever claims a closed window first deletes its open file. So if the closed one is missing
        // and the open one is there after that, there never was a closed one.
        if name.role != Role::Open {
            let _ = fs::remove_file(claim.beside(Role::Open));
        } else if claim.beside(Role::Unsent).exists() || !claim.file.path().exists() {
            bytes.clear();
        }
        if bytes.is_empty() {
            claim.finish();
            return Ok(None);
        }
        let window = Snapshot::decode(bytes);
        Ok(Some((window.map_err(|error| io::Error::new(ErrorKind::InvalidData, error))?, claim)))
    }
}

impl Spool {
    /// `collector` tells destinations apart, so that no window reaches another tenant.
    pub(in crate::export) fn open(folder: Folder, collector: u32) -> (Self, OpenFiles) {
        let subfolder = format!("{SPOOL_PREFIX}{collector:08x}");
        let open = OpenFiles::new(folder.clone(), subfolder.clone());
        let (dir, (known, losses)) = (folder.locate(&subfolder), Default::default());
        let mut spool = Self { folder, subfolder, dir, known, scanned: Instant::now(), losses };
        if spool.dir.check_ownership().is_ok() {
            spool.folder.make_room(&spool.dir.path, Area::Spools, 0);
            spool.take_over_former_folder();
        }
        spool.scan();
        (spool, open)
    }

    pub(in crate::export) fn len(&self) -> usize {
        self.known.len()
    }

    /// Stores a window in place of its open file.
    pub(in crate::export) fn store(
        open: &mut OpenFiles,
        window: &Snapshot,
    ) -> io::Result<ClaimedFile> {
        open.close(window, Role::Unsent).map(|(name, file)| ClaimedFile { name, file })
    }

    /// Lets any process send a window that this one has stored.
    pub(in crate::export) fn release(&mut self, claim: ClaimedFile) {
        self.follow_folder();
        self.known.push_back(claim.name);
    }

    /// Claims and reads the oldest window that no other process is sending. One that cannot be read
    /// now, as for want of descriptors, is still to be sent, and is an error if there is no other.
    pub(in crate::export) fn claim_oldest(
        &mut self,
    ) -> io::Result<Option<(Snapshot, ClaimedFile)>> {
        let (mut outcome, mut unreadable) = (Ok(None), Vec::new());
        while let Some(name) = self.known.pop_front() {
            let path = self.path().join(name.to_string());
            match ClaimedFile::read(&self.path(), name) {
                Ok(None) => {}
                Ok(Some((_, claim))) if name.role == Role::Sending => {
                    let kept = claim.beside(Role::GivenUp);
                    claim.give_up();
                    let why = "a process ended while sending it, so the collector may have it";
                    self.losses.push((1, format!("{why}; it is kept as {}", kept.display())));
                }
                Ok(claimed) => {
                    outcome = Ok(claimed);
                    break;
                }
                Err(error) if error.kind() == ErrorKind::InvalidData => {
                    let _ = fs::remove_file(&path);
                    self.losses.push((1, format!("{} is damaged: {error}", path.display())));
                }
                Err(error) => {
                    outcome =
                        Err(io::Error::other(format!("cannot read {}: {error}", path.display())));
                    unreadable.push(name);
                }
            }
        }
        unreadable.into_iter().rev().for_each(|name| self.known.push_front(name));
        outcome
    }

    /// Looks for the files of other processes, unless there are enough to send.
    pub(in crate::export) fn rescan_if_due(&mut self) {
        const BETWEEN_SCANS: Duration = Duration::from_secs(30);
        self.follow_folder();
        if self.known.is_empty() && self.scanned.elapsed() >= BETWEEN_SCANS {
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
        if let swept @ 1.. = self.folder.take_swept_unsent() {
            self.losses.push((swept, "the unsent windows outgrew the folder's retention".into()));
            let path = self.path();
            while self.known.front().is_some_and(|name| !path.join(name.to_string()).exists()) {
                self.known.pop_front();
            }
        }
        std::mem::take(&mut self.losses)
    }

    fn scan(&mut self) {
        let path = self.path();
        let files =
            if self.dir.check_ownership().is_ok() { files::list(&path) } else { Vec::new() };
        // What a live process has locked, this one included, is not waiting for a sender.
        let is_free = |name: &FileName| {
            name.role != Role::GivenUp
                && !matches!(LockedFile::open(path.join(name.to_string())), Ok(None))
        };
        self.known = files.into_iter().map(|file| file.name).filter(is_free).collect();
        self.scanned = Instant::now();
    }

    fn path(&self) -> PathBuf {
        self.dir.path.join(&self.subfolder)
    }

    /// Version 0.1.0 gave `shop/api` and `shop:api` one folder. Each takes its own windows from there.
    fn take_over_former_folder(&self) {
        let Some((former, service)) = self.folder.former() else { return };
        let former = former.join(&self.subfolder);
        for file in files::list(&former).iter().filter(|file| file.name.role == Role::Unsent) {
            if let Ok(Some((window, mut claim))) = ClaimedFile::read(&former, file.name)
                && window.origin().service.as_deref() == Some(service)
                && files::create_folder(&self.path()).is_ok()
            {
                let _ = claim.file.rename(self.path().join(file.name.to_string()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::export::settings::ExportSettings;
    use crate::profile::Origin;
    use crate::profile::testing::profile_of;

    fn spool_of(root: &Path, service: &str) -> (Spool, OpenFiles) {
        let settings = ExportSettings { dir: Some(root.into()), ..Default::default() };
        Spool::open(Folder::new(&settings, service), 1)
    }

    fn store((spool, open): &mut (Spool, OpenFiles), service: &str, total: i64) -> PathBuf {
        let mut profile = profile_of(&[&format!("main {total}")]);
        profile.set_origin(&Origin { service: Some(service.into()), ..Origin::default() });
        let claim = Spool::store(open, &Snapshot::new(&profile)).unwrap();
        let path = claim.file.path().to_owned();
        spool.release(claim);
        path
    }

    fn total_of_next(spool: &mut Spool) -> Result<Option<i64>, usize> {
        let claimed = spool.claim_oldest().map_err(|_| spool.len())?;
        Ok(claimed.map(|(window, claim)| (claim.finish(), window.profile().unwrap().total(0)).1))
    }

    #[test]
    fn a_window_that_cannot_be_read_just_now_is_still_to_be_sent() {
        let root = tempfile::tempdir().unwrap();
        let mut both = spool_of(root.path(), "shop");
        let ([first, _], away) =
            ([1, 2].map(|n| store(&mut both, "shop", n)), root.path().join("away"));
        let spool = &mut both.0;
        fs::rename(&first, &away).and_then(|()| fs::create_dir(&first)).unwrap();
        assert_eq!([total_of_next(spool), total_of_next(spool)], [Ok(Some(2)), Err(1)]);
        fs::remove_dir(&first).and_then(|()| fs::rename(&away, &first)).unwrap();
        assert_eq!([total_of_next(spool), total_of_next(spool)], [Ok(Some(1)), Ok(None)]);
    }

    #[test]
    fn a_kill_between_closing_and_deleting_leaves_one_window_to_send() {
        for is_open_file_older in [true, false] {
            let root = tempfile::tempdir().unwrap();
            let closed = store(&mut spool_of(root.path(), "shop"), "shop", 2);
            let name = FileName::parse(closed.file_name().unwrap().to_str().unwrap()).unwrap();
            let open = closed.with_file_name(name.with_role(Role::Open).to_string());
            fs::write(&open, profile_of(&["main 1"]).encode()).unwrap();
            let older = fs::File::open(if is_open_file_older { &open } else { &closed }).unwrap();
            older.set_modified(std::time::SystemTime::now() - Duration::from_secs(1)).unwrap();
            let (spool, _) = &mut spool_of(root.path(), "shop");
            assert_eq!([total_of_next(spool), total_of_next(spool)], [Ok(Some(2)), Ok(None)]);
            assert!(!open.exists());
        }
    }

    #[test]
    fn services_that_once_shared_a_folder_each_take_their_own_windows() {
        let root = tempfile::tempdir().unwrap();
        let mut shared = spool_of(root.path(), "shop_api");
        let windows = [("shop/api", 1), ("shop:api", 2), ("shop_api", 3)];
        windows.iter().for_each(|&(service, total)| drop(store(&mut shared, service, total)));
        for (service, total) in windows {
            let (spool, _) = &mut spool_of(root.path(), service);
            assert_eq!([total_of_next(spool), total_of_next(spool)], [Ok(Some(total)), Ok(None)]);
        }
    }
}
