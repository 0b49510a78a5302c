//! The files of the open windows, in the service's folder or in one spool.
//!
//! Each is locked for as long as its process lives, which tells it from one that was abandoned. The
//! closed window is written beside it under the same stem, and only then is it deleted. So wherever
//! a kill lands, there is one file to go by.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::SystemTime;

use super::name::{FileName, Role};
use super::service::Folder;
use crate::export::snapshot::Snapshot;
use crate::os::lock::LockedFile;
use crate::profile::Kind;

/// What is new in an open window, to be appended to its file.
#[derive(Clone)]
pub(crate) struct Piece {
    pub(crate) kind: Kind,
    /// When the window began.
    pub(crate) start: SystemTime,
    pub(crate) is_first: bool,
    pub(crate) bytes: Arc<[u8]>,
}

pub(in crate::export) struct OpenFiles {
    folder: Folder,
    subfolder: String,
    files: Vec<OpenFile>,
}

struct OpenFile {
    name: FileName,
    start: SystemTime,
    file: LockedFile,
    /// A piece is missing, which the later ones build on.
    is_torn: bool,
}

impl OpenFiles {
    /// `subfolder` is a spool, or empty.
    pub(in crate::export) fn new(folder: Folder, subfolder: String) -> Self {
        Self { folder, subfolder, files: Vec::new() }
    }

    /// A failure is not told of: the closed window will meet it too, and costs nothing if it does not.
    pub(in crate::export) fn append(&mut self, piece: &Piece) {
        let &Piece { kind, start, is_first, ref bytes } = piece;
        let mut of_kind = self.files.iter_mut().filter(|open| open.name.kind == kind);
        if !is_first {
            if let Some(open) = of_kind.find(|open| open.start == start && !open.is_torn) {
                // The lock ends if the host opens and closes the file, as when it copies the folder.
                open.file.lock_again();
                open.is_torn = open.file.file().and_then(|mut it| it.write_all(bytes)).is_err();
            }
        // The window before may not have been written yet. If two have not, the disk is failing.
        } else if of_kind.count() < 2
            && let Ok((name, file)) =
                self.folder.write(&self.subfolder, (Role::Open, kind, start), None, bytes)
        {
            self.files.push(OpenFile { name, start, file, is_torn: false });
        }
    }

    /// Writes a closed window to the service's folder.
    pub(in crate::export) fn write_snapshot(&mut self, window: &Snapshot) -> io::Result<()> {
        self.close(window, Role::Snapshot).map(drop)
    }

    /// Writes a closed window in place of its open file, if it has one.
    pub(super) fn close(
        &mut self,
        window: &Snapshot,
        role: Role,
    ) -> io::Result<(FileName, LockedFile)> {
        let open = self.files.iter().find(|open| open.is_part_of(window));
        let open = open.map(|open| (open.name, open.file.path()));
        let name = (role, window.kind(), window.start());
        let written = self.folder.write(&self.subfolder, name, open, window.bytes())?;
        self.discard(window);
        Ok(written)
    }

    /// Deletes the open files of what `window` holds, which may be several windows merged.
    pub(in crate::export) fn discard(&mut self, window: &Snapshot) {
        self.files
            .extract_if(.., |open| open.is_part_of(window))
            .for_each(|open| open.file.remove());
    }
}

impl OpenFile {
    fn is_part_of(&self, window: &Snapshot) -> bool {
        let is_later_part = || {
            let since = self.start.duration_since(window.start());
            window.windows() > 1
                && since.is_ok_and(|since| since + since / 1000 < window.duration())
        };
        self.name.kind == window.kind() && (self.start == window.start() || is_later_part())
    }
}
