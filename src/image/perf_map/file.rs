//! The map's file, which lies in a folder where anyone can write.

use std::fs::{File, Metadata};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use crate::os::user;

/// A longer name is cut.
const LINE_BYTES: usize = 512;

/// `Ok(None)` if there is no file, and otherwise an error says why it cannot be believed.
pub(super) fn open(path: &Path) -> Result<Option<(File, Metadata)>, &'static str> {
    let check = |file: Metadata| match () {
        () if !file.is_file() || file.nlink() > 1 => Err("it is a link, or no regular file"),
        // The process may have been root when it made the file.
        () if !user::owns(&file) && file.uid() != 0 => Err("it is another user's"),
        () if file.mode() & libc::S_IWOTH != 0 => Err("anyone may write to it"),
        () => Ok(file),
    };
    // Merely opening a FIFO has an effect, so it is checked before as well as after.
    let Ok(found) = path.symlink_metadata() else { return Ok(None) };
    check(found)?;
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
    let opened = File::options().read(true).custom_flags(flags).open(path);
    let opened = opened.and_then(|file| Ok((file.metadata()?, file)));
    let (metadata, file) = opened.map_err(|_| "it cannot be opened")?;
    Ok(Some((file, check(metadata)?)))
}

/// `START SIZE NAME`. The numbers are hexadecimal, with `0x` or without.
pub(super) fn parse(line: &[u8]) -> Option<(Range<u64>, &[u8])> {
    let mut rest = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line).trim_ascii();
    let mut number = || {
        let (word, after) = rest.split_at(rest.iter().position(u8::is_ascii_whitespace)?);
        rest = after.trim_ascii_start();
        let digits = word.strip_prefix(b"0x").or(word.strip_prefix(b"0X")).unwrap_or(word);
        u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (start, size) = (number()?, number()?);
    Some((start..start.checked_add(size).filter(|_| size > 0)?, rest))
}

/// The name in the line at `offset`, if that is still the line of `code`.
pub(super) fn name_at(path: &Path, offset: u64, code: &Range<u64>) -> Option<Box<str>> {
    let mut bytes = [0; LINE_BYTES];
    let length = open(path).ok()??.0.read_at(&mut bytes, offset).ok()?;
    let (found, name) = parse(bytes[..length].split(|&byte| byte == b'\n').next()?)?;
    let name = String::from_utf8_lossy(name).replace(char::is_control, " ");
    // It must not pass for one of our own frames, such as `[lost]`.
    let name = if name.starts_with('[') { format!("jit {name}") } else { name };
    (found == *code).then(|| name.into())
}
