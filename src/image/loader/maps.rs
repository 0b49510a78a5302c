//! The kernel's view of mapped files. The loader's names may be relative, and it knows no inodes.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::image::RuntimeAddress;

#[derive(Debug, PartialEq)]
pub(super) struct MappedFile {
    range: Range<RuntimeAddress>,
    pub inode: u64,
    pub path: PathBuf,
}

/// The executable file mappings, by address. There are none without `/proc`.
pub(super) fn read() -> Vec<MappedFile> {
    let read = |path: &str| {
        let maps = File::open(path).ok()?;
        let lines = BufReader::new(maps).split(b'\n').map_while(Result::ok);
        Some(Vec::from_iter(lines.filter_map(|line| parse(&line)))).filter(|it| !it.is_empty())
    };
    // The first is empty once the main thread has exited.
    ["/proc/self/maps", "/proc/thread-self/maps"].into_iter().find_map(read).unwrap_or_default()
}

pub(super) fn file_at(files: &[MappedFile], address: RuntimeAddress) -> Option<&MappedFile> {
    let at = files.partition_point(|file| file.range.end <= address);
    files.get(at).filter(|file| file.range.contains(&address))
}

fn parse(line: &[u8]) -> Option<MappedFile> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let [range, access, _offset, _device, inode] = [text()?, text()?, text()?, text()?, text()?];
    let path = fields.next()?.trim_ascii_start();
    if !access.contains('x') || !path.starts_with(b"/") {
        return None;
    }
    let address = |hex| u64::from_str_radix(hex, 16).ok().map(RuntimeAddress);
    let (start, end) = range.split_once('-')?;
    Some(MappedFile {
        range: address(start)?..address(end)?,
        inode: inode.parse().ok()?,
        path: OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)).into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_spaces_in_a_path_and_drops_the_deleted_mark() {
        let file =
            parse(b"1000-3000 r-xp 00001000 fe:00 42     /opt/my app/lib.so (deleted)").unwrap();
        assert_eq!((file.inode, file.path.to_str()), (42, Some("/opt/my app/lib.so")));
        assert_eq!(file.range, RuntimeAddress(0x1000)..RuntimeAddress(0x3000));
        assert_eq!(parse(b"1000-3000 r--p 00001000 fe:00 42     /lib.so"), None);
        assert_eq!(parse(b"1000-3000 rwxp 00000000 00:00 0 "), None);
    }
}
