//! Reading sources on several threads, and handing them over in order.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::num::NonZeroUsize;
use std::sync::mpsc::sync_channel;
use std::thread;

use anyhow::Result;

use super::source::ProfileSource;
use crate::cli::terminal::ProgressLine;

/// One thread merges, and it cannot keep up with more readers than this.
const MOST_READERS: usize = 4;
/// Enough that a reader seldom waits, and few enough that memory does not follow the files.
const READ_AHEAD: usize = 2;
/// A larger file is read by the thread that merges, so that only one is in memory at a time.
const MOST_BYTES_AHEAD: u64 = 4 << 20;

pub fn each<'a, T: Send>(
    sources: &'a [ProfileSource],
    read: impl Fn(&ProfileSource) -> T + Sync,
    mut take: impl FnMut(&'a ProfileSource, T) -> Result<()>,
) -> Result<()> {
    let readers = thread::available_parallelism().map_or(1, NonZeroUsize::get).min(MOST_READERS);
    let progress = ProgressLine::new("Reading");
    thread::scope(|scope| {
        let mut queues = Vec::new();
        for first in 0..readers.min(sources.len()) {
            let (sender, queue) = sync_channel(READ_AHEAD);
            let mut share = sources.iter().skip(first).step_by(readers);
            let read = &read;
            thread::Builder::new().spawn_scoped(scope, move || {
                share.all(|source| sender.send((!is_large(source)).then(|| read(source))).is_ok())
            })?;
            queues.push(queue);
        }
        for (done, (source, queue)) in sources.iter().zip(queues.iter().cycle()).enumerate() {
            progress.set(done, sources.len());
            take(source, queue.recv()?.unwrap_or_else(|| read(source)))?;
        }
        Ok(())
    })
}

/// By its length, or by the length that the end of a gzip stream states.
fn is_large(source: &ProfileSource) -> bool {
    let bytes = |path| -> io::Result<u64> {
        let (mut file, mut magic, mut stated) = (File::open(path)?, [0; 2], [0; 4]);
        file.read_exact(&mut magic)?;
        let length = file.seek(SeekFrom::End(-4))?;
        file.read_exact(&mut stated)?;
        let stated = if magic == [0x1f, 0x8b] { u32::from_le_bytes(stated) } else { 0 };
        Ok(length.max(stated.into()))
    };
    source.regular_path().is_some_and(|path| bytes(path).is_ok_and(|it| it > MOST_BYTES_AHEAD))
}
