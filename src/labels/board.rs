//! Where a thread shows which labels it has, to its signal handler and to the wall-clock sampler.
//!
//! Neither can use the thread's own storage: in a shared library the first use of a thread-local
//! can allocate, and another thread's is freed when that thread ends. So each thread that uses
//! labels owns a board, which is found by the thread's id. A board holds plain numbers and is never
//! freed; when its thread ends, it waits for another.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use super::registry::SetId;
use super::set::Link;
use super::{Labels, fork, local};
use crate::os::prefetch::Hint;
use crate::os::task::ThreadId;

/// Thread ids are mostly consecutive, so up to about this many threads a chain is one board long.
const CHAINS: usize = 512;
const NOBODY: u32 = 0;

/// The first board of each chain.
static BOARDS: [Board; CHAINS] = [const { Board::new() }; CHAINS];
/// Takes the writes of threads that have given theirs up. Nobody reads it.
static DISCARD: Board = Board::new();

thread_local! {
    static OWN: Cell<Option<&'static Board>> = const { Cell::new(None) };
    static DEPARTURE: Departure = const { Departure };
}

/// Two cache lines, since CPUs fetch them in pairs and neighbours are written at every poll.
#[repr(align(128))]
struct Board {
    owner: AtomicU32,
    set: AtomicU64,
    /// Zero while `trace` is being written.
    span: AtomicU64,
    trace: [AtomicU64; 2],
    /// Null, or a leaked box.
    next: AtomicPtr<Board>,
}

impl Board {
    const fn new() -> Self {
        Self {
            owner: AtomicU32::new(NOBODY),
            set: AtomicU64::new(0),
            span: AtomicU64::new(0),
            trace: [const { AtomicU64::new(0) }; 2],
            next: AtomicPtr::new(ptr::null_mut()),
        }
    }

    #[inline(always)]
    fn first_for(thread: ThreadId) -> &'static Self {
        &BOARDS[thread.0 as usize % CHAINS]
    }

    #[inline(always)]
    fn next(&self) -> Option<&'static Self> {
        // SAFETY: the pointer is null or comes from a box that is never freed.
        unsafe { self.next.load(Acquire).as_ref() }
    }

    #[inline(always)]
    fn of(thread: ThreadId) -> Option<&'static Self> {
        let mut board = Self::first_for(thread);
        while board.owner.load(Acquire) != thread.0 {
            board = board.next()?;
        }
        Some(board)
    }

    fn claim(thread: ThreadId) -> &'static Self {
        let mut board = Self::first_for(thread);
        while board.owner.compare_exchange(NOBODY, thread.0, AcqRel, Relaxed).is_err() {
            if board.next().is_none() {
                // If another thread adds one first, ours goes further down the chain.
                let new = Box::into_raw(Box::new(Self::new()));
                let mut last = board;
                while last.next.compare_exchange(ptr::null_mut(), new, AcqRel, Relaxed).is_err() {
                    last = last.next().unwrap_or(last);
                }
            }
            board = board.next().unwrap_or(board);
        }
        board
    }

    #[inline(always)]
    fn write(&self, set: SetId, link: Link) {
        self.set.store(set.0, Release);
        self.span.store(0, Release);
        if link.span != 0 {
            self.trace[0].store(link.trace[0], Release);
            self.trace[1].store(link.trace[1], Release);
            self.span.store(link.span, Release);
        }
    }

    fn give_up(&self) {
        self.write(SetId::NONE, Link::default());
        self.owner.store(NOBODY, Release);
    }
}

/// Shows that the calling thread has this set and, if it has changed, this link.
#[inline(always)]
pub(super) fn show(set: SetId, link: Option<&Link>) {
    let board = OWN.get().unwrap_or_else(arrive);
    match link {
        Some(&link) => board.write(set, link),
        None => board.set.store(set.0, Release),
    }
}

/// What `thread` shows. Safe in a signal handler.
#[inline(always)]
pub(super) fn read(thread: ThreadId) -> (SetId, Link) {
    let Some(board) = Board::of(thread) else { return (SetId::NONE, Labels::NONE.link) };
    let span = board.span.load(Acquire);
    let trace = [board.trace[0].load(Acquire), board.trace[1].load(Acquire)];
    let is_whole = span != 0 && board.span.load(Acquire) == span;
    let link = if is_whole { Link { span, trace } } else { Labels::NONE.link };
    (SetId(board.set.load(Acquire)), link)
}

#[inline(always)]
pub(super) fn hint_for(thread: ThreadId) -> Hint {
    Hint::of(Board::first_for(thread))
}

#[cold]
fn arrive() -> &'static Board {
    fork::watch();
    let thread = ThreadId::current();
    let board = match DEPARTURE.try_with(|_| ()) {
        // A thread that ended without running its destructors may have left one under this id.
        Ok(()) => Board::of(thread).unwrap_or_else(|| Board::claim(thread)),
        Err(_) => &DISCARD,
    };
    OWN.set(Some(board));
    board
}

struct Departure;

impl Drop for Departure {
    fn drop(&mut self) {
        local::swap(&mut Labels::default());
        if let Some(board) = OWN.replace(Some(&DISCARD)) {
            board.give_up();
        }
    }
}

/// In a forked child the other threads are gone, and this one has a new id. Allocates nothing.
pub(super) fn after_fork() {
    let all = BOARDS.iter().flat_map(|first| std::iter::successors(Some(first), |b| b.next()));
    all.filter(|board| board.owner.load(Relaxed) != NOBODY).for_each(Board::give_up);
    if OWN.get().is_some_and(|board| !ptr::eq(board, &DISCARD)) {
        OWN.set(Some(Board::claim(ThreadId::current())));
        let (set, link) = local::peek();
        show(set, Some(&link));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_whose_ids_collide_have_a_board_each_and_pass_them_on() {
        // Beyond the kernel's largest id.
        let [a, b, c] = [1, 2, 3].map(|n| ThreadId((1 << 23) + n * CHAINS as u32));
        let boards = [a, b].map(Board::claim);
        boards[0].write(SetId(1), Link::default());
        boards[1].write(SetId(2), Link::default());
        assert_eq!([a, b, c].map(|thread| read(thread).0.0), [1, 2, 0]);
        boards[0].give_up();
        Board::claim(c);
        assert_eq!([a, b, c].map(|thread| read(thread).0.0), [0, 2, 0]);
    }
}
