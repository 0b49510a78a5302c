//! Keeps the agent's large blocks from changing how glibc treats the host's.
//!
//! glibc maps a block of 128 KiB or more by itself, and when one is freed it raises that threshold and
//! its trim threshold for the whole process, for good. The host then keeps memory that it would have
//! returned. `mallopt` is no answer, since it also stops glibc from adapting to the host.
//!
//! But glibc maps only when no free chunk fits. So each of the agent's threads starts by leaving a
//! [`Reserve`] in its arena: a large free chunk that takes no memory until it is used, below a small
//! block, the fence, that keeps glibc from trimming it. The thread's large blocks are carved from it.
//! glibc never gives its pages back, so a thread calls [`release`] after each piece of work.
//!
//! With any other `malloc` this does nothing.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use super::{pace, sort};

/// Above the agent's peak, and within the 64 MiB of address space that an arena has anyway.
const RESERVE_BYTES: usize = 48 << 20;
/// Small enough never to be mapped.
const PIECE: usize = 127 << 10;
/// What lies between two neighbouring blocks.
const HEADER: usize = 16;

/// Where one reserve is.
struct Bounds {
    start: AtomicUsize,
    /// Null if the entry is free.
    fence: AtomicPtr<c_void>,
}

/// A forked child removes their fences, since the host's threads will take over these arenas.
static RESERVES: [Bounds; 32] =
    [const { Bounds { start: AtomicUsize::new(0), fence: AtomicPtr::new(ptr::null_mut()) } }; 32];

thread_local! {
    /// The size of this thread's reserve.
    static RESERVED: Cell<usize> = const { Cell::new(0) };
}

/// Lasts as long as its thread. It is removed at the end, since the next thread gets the arena.
pub(super) struct Reserve(&'static Bounds);

impl Reserve {
    pub(super) fn new() -> Option<Self> {
        let piece = || Block::in_arena(PIECE);
        // Discarding is refused if the host has locked its memory, which would all be resident.
        piece().filter(|probe| cfg!(target_env = "gnu") && probe.discard())?;
        let (count, mut pieces) =
            (allowed_bytes() / PIECE, Vec::with_capacity(RESERVE_BYTES / PIECE));
        pieces.extend(std::iter::from_fn(piece).take(count).inspect(|_| pace::step()));
        sort::by_key(&mut pieces, |piece| piece.address);
        let fence = pieces.pop()?;
        let bounds = (pieces.first()?.address.addr(), fence.address.addr());
        let claim = |place: &&Bounds| {
            place.fence.compare_exchange(ptr::null_mut(), fence.address, Relaxed, Relaxed).is_ok()
        };
        let place = RESERVES.iter().find(claim)?;
        place.start.store(bounds.0, Relaxed);
        std::mem::forget(fence);
        remove_fences_in_children();
        drop(pieces);
        if bounds.1 - bounds.0 <= 2 * RESERVE_BYTES {
            // SAFETY: this changes no contents. With huge pages, a few small blocks would take 2 MiB.
            unsafe { advise(bounds.0, bounds.1, libc::MADV_NOHUGEPAGE) };
        }
        RESERVED.set((bounds.1 - bounds.0).min(RESERVE_BYTES));
        release();
        Some(Self(place))
    }
}

impl Drop for Reserve {
    fn drop(&mut self) {
        release();
        RESERVED.take();
        remove_fence(self.0);
    }
}

/// Gives the free pages of every reserve in the calling thread's arena back to the system. It does
/// nothing on a thread of the host's.
pub(super) fn release() {
    let reserved = RESERVED.get();
    if reserved == 0 {
        return;
    }
    // If a list grew while blocks are held, it would do so above the fence, and stay there as a second one.
    let (mut held, mut chunks) = (Vec::with_capacity(4096), Vec::with_capacity(2048));
    discard_in_pieces(reserved, &mut held);
    // Each piece has kept a page for its header. Now that the chunks' sizes are known, they go whole.
    // These sorts neither allocate nor sleep.
    held.sort_unstable_by_key(|block| block.address);
    let runs = held.chunk_by(|a, b| b.follows(a)).filter(|run| run.len() > 1);
    chunks.extend(runs.map(|run| run.iter().map(|it| it.size + HEADER).sum::<usize>() - HEADER));
    chunks.sort_unstable();
    held.clear();
    for block in chunks.into_iter().rev().filter_map(Block::in_arena) {
        if block.is_reserved() {
            block.discard();
        }
        held.push(block);
    }
}

/// Free chunks can only be found by allocating them, and each is held until all are found.
fn discard_in_pieces(reserved: usize, held: &mut Vec<Block>) {
    let mut left =
        reserved * RESERVES.iter().filter(|it| !it.fence.load(Relaxed).is_null()).count();
    for size in [32 << 20, 8 << 20, 2 << 20, 512 << 10, 128 << 10, 32 << 10, 8 << 10] {
        while size <= left.min(reserved)
            && held.len() < held.capacity()
            && let Some(block) = Block::in_arena(size)
        {
            let is_reserved = block.is_reserved();
            if is_reserved {
                block.discard();
                left -= size;
            }
            held.push(block);
            if !is_reserved {
                break;
            }
        }
    }
}

/// Where even untouched memory counts against a limit, the reserve takes little of that.
fn allowed_bytes() -> usize {
    let share = |resource| {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the call writes `limit`.
        unsafe { libc::getrlimit(resource, &mut limit) };
        limit.rlim_cur as usize / 256
    };
    let is_strict = std::fs::read("/proc/sys/vm/overcommit_memory").is_ok_and(|it| it == b"2\n");
    let most = if is_strict { RESERVE_BYTES / 8 } else { RESERVE_BYTES };
    most.min(share(libc::RLIMIT_AS)).min(share(libc::RLIMIT_DATA))
}

fn remove_fence(place: &Bounds) {
    // SAFETY: the pointer is null or a block of `malloc`'s, and the swap makes it ours alone.
    unsafe { libc::free(place.fence.swap(ptr::null_mut(), Relaxed)) };
}

fn remove_fences_in_children() {
    extern "C" fn in_child() {
        RESERVES.iter().for_each(remove_fence);
    }
    static HOOK: super::fork::ChildHook = super::fork::ChildHook::new(in_child);
    HOOK.register();
}

/// Applies to the whole pages between two addresses. False if the kernel refuses.
///
/// # Safety
/// The caller must be allowed to do to them what `advice` does.
unsafe fn advise(start: usize, end: usize, advice: libc::c_int) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let start = start.next_multiple_of(page);
        libc::madvise(start as *mut c_void, end.saturating_sub(start) / page * page, advice) == 0
    }
}

/// A block of `malloc`'s, whatever the global allocator is.
struct Block {
    address: *mut c_void,
    size: usize,
}

impl Block {
    /// `None` unless it comes from one of glibc's arenas. `size` must be a multiple of 16.
    fn in_arena(size: usize) -> Option<Self> {
        // SAFETY: each pointer is fresh from the allocator, and freed once.
        unsafe {
            let address = ptr::NonNull::new(libc::malloc(size))?.as_ptr();
            // A block in an arena also has the first word of the next one's header.
            if libc::malloc_usable_size(address) % 16 == 8 {
                return Some(Self { address, size });
            }
            // The threshold goes by a mapped block's size as it is freed.
            let shrunk = libc::realloc(address, 1);
            libc::free(if shrunk.is_null() { address } else { shrunk });
            None
        }
    }

    /// Whether it lies in the reserve of any thread, since threads may share an arena.
    fn is_reserved(&self) -> bool {
        let address = self.address.addr();
        RESERVES.iter().any(|Bounds { start, fence }| {
            address < fence.load(Relaxed).addr() && start.load(Relaxed) < address + self.size
        })
    }

    fn follows(&self, other: &Self) -> bool {
        self.address.addr() == other.address.addr() + other.size + HEADER
    }

    fn discard(&self) -> bool {
        let start = self.address.addr();
        // SAFETY: the block is ours, and holds no values.
        unsafe { advise(start, start + self.size, libc::MADV_DONTNEED) }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the block is `malloc`'s, and ours.
        unsafe { libc::free(self.address) };
    }
}
