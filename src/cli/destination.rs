//! Where a command's output goes.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

#[derive(Clone)]
pub enum Destination {
    Stdout,
    File(PathBuf),
}

impl From<OsString> for Destination {
    fn from(argument: OsString) -> Self {
        if argument == "-" { Self::Stdout } else { Self::File(argument.into()) }
    }
}

impl Destination {
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Stdout => None,
            Self::File(path) => Some(path),
        }
    }

    /// A file appears whole or not at all. A reader that has gone away is no error.
    pub fn write(&self, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let written = match self {
            Self::Stdout => write_to(io::stdout().lock(), content),
            // A device or a pipe must not be replaced by a file.
            Self::File(path) if fs::metadata(path).is_ok_and(|found| !found.is_file()) => {
                File::create(path).and_then(|file| write_to(file, content))
            }
            Self::File(path) => replace(path, content),
        };
        match written {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            _ => written.with_context(|| {
                format!("cannot write {}", self.path().unwrap_or(Path::new("the output")).display())
            }),
        }
    }
}

fn write_to(
    out: impl Write,
    content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut writer = BufWriter::new(out);
    content(&mut writer)?;
    writer.flush()
}

fn replace(path: &Path, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let partial = path.with_file_name(format!(".pilotlight-{}.partial", std::process::id()));
    let file = File::create_new(&partial)?;
    // A private file stays private when it is written again.
    let written = fs::metadata(&path)
        .map_or(Ok(()), |old| file.set_permissions(old.permissions()))
        .and_then(|()| write_to(file, content))
        .and_then(|()| fs::rename(&partial, &path));
    if written.is_err() {
        let _ = fs::remove_file(&partial);
    }
    written
}
