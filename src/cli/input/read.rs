//! Reading sources on several threads, and handing them over in order.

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

pub fn each<T: Send>(
    sources: &[ProfileSource],
    read: impl Fn(&ProfileSource) -> T + Sync,
    mut take: impl FnMut(&ProfileSource, T) -> Result<()>,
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
                share.all(|source| sender.send(read(source)).is_ok())
            })?;
            queues.push(queue);
        }
        for (done, (source, queue)) in sources.iter().zip(queues.iter().cycle()).enumerate() {
            progress.set(done, sources.len());
            take(source, queue.recv()?)?;
        }
        Ok(())
    })
}
