//! The threads that have a timer: a fixed table, shared without locks by the handler, by threads that
//! start and end, and by the census. The handler finds an entry through the ticket in its timer's signal, since the
//! first use of a thread-local can allocate in a shared library.
//!
//! 1. [`adopt`] claims a place by writing the thread's id to `OWNERS`. The thread itself and the census
//!    may both try, so each then looks for the other's claim, and gives up if there is one.
//! 2. It fills the state in, starts the timer, and writes the [`Ticket`] last.
//! 3. Whoever swaps the ticket for zero deletes the timer and frees the place. That is the thread as it
//!    ends, or anyone once it has ended, so no two threads' handlers ever share a state.
//!    The sampling thread may also do so to [change](Ticket::change) the timer, and then puts it back.
//! 4. A host's thread does all this within a read of [`CLOCK`]. Once that is withdrawn, the sampling
//!    thread is alone with the table.

use std::io;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{
    AtomicBool, AtomicI32, AtomicI64, AtomicU8, AtomicU32, AtomicU64, AtomicUsize,
};

use super::clock::{Clock, Timer};
use crate::capture::Published;
use crate::os::prefetch::Hint;
use crate::os::task::ThreadId;
use crate::unwind::StackBounds;

/// Only the pages that are used take memory.
pub(super) const PLACES: usize = 1 << u16::BITS;
const NOBODY: u32 = 0;

pub(super) static CLOCK: Published<Clock> = Published::empty();
/// The nanoseconds that threads have used in their first tick: a tick for each
/// first sample, corrected by its clock when a thread ends.
pub(super) static FIRST_TICKS: AtomicI64 = AtomicI64::new(0);
/// For threads that have ended: a tick for each that had a sample, and their time up to a tick each.
/// The two agree if ticks find short threads fairly.
pub(super) static ENDED: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
/// The most timers that we may have.
pub(super) static MOST_TIMERS: AtomicUsize = AtomicUsize::new(0);

/// The next thread that starts clears it, and wakes the sampling thread to give it a task clock.
pub(super) static WAKE_AT_THREAD_START: AtomicBool = AtomicBool::new(false);

static SERIAL: AtomicU32 = AtomicU32::new(1);
static ADOPTIONS: AtomicU32 = AtomicU32::new(0);
static STATES: [ThreadState; PLACES] = [const { ThreadState::new() }; PLACES];
static OWNERS: [AtomicU32; PLACES] = [const { AtomicU32::new(NOBODY) }; PLACES];
/// How many of `OWNERS` are claimed, which thousands of idle threads make too dear to count each time.
static CLAIMED: AtomicUsize = AtomicUsize::new(0);
/// No place from here on has been claimed.
static USED: AtomicUsize = AtomicUsize::new(0);

/// What a timer's signal carries: a mark of 16 bits that says it is ours, a serial number of 32, and a place.
/// The serial number tells a late signal of a deleted timer from those of the place's next owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Ticket(pub u64);

impl Ticket {
    const MARK: u64 = 0x706c << 48;

    /// Safe in the signal handler.
    #[inline(always)]
    pub(super) fn place(self) -> usize {
        self.0 as u16 as usize
    }

    /// Safe in the signal handler.
    #[inline(always)]
    pub(super) fn serial(self) -> u32 {
        (self.0 >> 16) as u32
    }

    /// Whichever is at `place` now. Safe in the signal handler.
    #[inline(always)]
    pub(super) fn at(place: u16) -> Self {
        Self(STATES[place as usize].ticket.load(Acquire))
    }

    /// Safe in the signal handler.
    #[inline(always)]
    pub(super) fn hint(self) -> Hint {
        Hint::of(&STATES[self.place()])
    }

    /// `None` if it is out of date, or not ours. Safe in the signal handler.
    #[inline(always)]
    pub(super) fn state(self) -> Option<&'static ThreadState> {
        let state = &STATES[self.place()];
        if self.0 != 0 && state.ticket.load(Acquire) == self.0 { Some(state) } else { None }
    }

    /// Runs `change` while the thread cannot free the state, and frees it if that fails or the thread
    /// has ended. Returns whether it ran.
    pub(super) fn change(self, change: impl FnOnce(&ThreadState) -> io::Result<()>) -> bool {
        let state = &STATES[self.place()];
        if state.ticket.compare_exchange(self.0, 0, AcqRel, Relaxed).is_err() {
            return false;
        }
        // The id of a thread that has ended may be another's by now.
        let outcome = (!state.timer().has_stopped()).then(|| change(state));
        state.ticket.store(self.0, Release);
        if !matches!(outcome, Some(Ok(()))) {
            self.release();
        }
        outcome.is_some()
    }

    /// Rule 3.
    pub(super) fn release(self) {
        let state = &STATES[self.place()];
        if state.ticket.compare_exchange(self.0, 0, AcqRel, Relaxed).is_ok() {
            state.timer().delete();
            free(self.place());
        }
    }
}

/// What takes a thread's samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Timer,
    /// A task clock in its first period, which is of random length.
    TaskClockStarting,
    TaskClock,
}

/// Times are in nanoseconds of the thread's CPU clock.
#[repr(align(64))]
pub(super) struct ThreadState {
    ticket: AtomicU64,
    thread: AtomicU32,
    timer: AtomicI32,
    mode: AtomicU8,
    /// By how much its task clock has outrun its CPU clock, which later samples make up for.
    pub ahead: AtomicU32,
    /// Whether it has had a sample. Until then `bounds` are those of the last owner.
    pub has_sampled: AtomicBool,
    /// How far samples and the census have accounted for its time.
    pub booked_to: AtomicU64,
    /// Booked as unsampled by the census, though a late signal's overruns may yet claim it.
    pub written_off: AtomicU64,
    pub bounds: StackBounds,
}

impl ThreadState {
    const fn new() -> Self {
        Self {
            ticket: AtomicU64::new(0),
            thread: AtomicU32::new(NOBODY),
            timer: AtomicI32::new(0),
            mode: AtomicU8::new(Mode::Timer as u8),
            ahead: AtomicU32::new(0),
            has_sampled: AtomicBool::new(false),
            booked_to: AtomicU64::new(0),
            written_off: AtomicU64::new(0),
            bounds: StackBounds::new(),
        }
    }

    #[inline(always)]
    pub(super) fn thread(&self) -> ThreadId {
        ThreadId(self.thread.load(Relaxed))
    }

    #[inline(always)]
    pub(super) fn timer(&self) -> Timer {
        Timer(self.timer.load(Relaxed))
    }

    #[inline(always)]
    pub(super) fn mode(&self) -> Mode {
        match self.mode.load(Relaxed) {
            0 => Mode::Timer,
            1 => Mode::TaskClockStarting,
            _ => Mode::TaskClock,
        }
    }

    /// Ends [`Mode::TaskClockStarting`]. Safe in the signal handler.
    pub(super) fn end_first_period(&self) {
        let (from, to) = (Mode::TaskClockStarting as u8, Mode::TaskClock as u8);
        let _ = self.mode.compare_exchange(from, to, Relaxed, Relaxed);
    }

    pub(super) fn replace_timer(&self, timer: Timer, mode: Mode) {
        self.mode.store(mode as u8, Relaxed);
        self.ahead.store(0, Relaxed);
        Timer(self.timer.swap(timer.0, Relaxed)).delete();
    }

    /// Has a new timer of `clock` take its samples.
    pub(super) fn restart(&self, ticket: Ticket, clock: &Clock) -> io::Result<()> {
        // Deleted first, so that the new one can have its place in the signal queue.
        self.replace_timer(Timer::NONE, Mode::Timer);
        let timer = clock.create(self.thread(), ticket.0)?;
        self.timer.store(timer.0, Relaxed);
        self.has_sampled.store(false, Relaxed);
        clock.start(timer);
        Ok(())
    }
}

/// Gives a timer to `thread`, whose clock reads `now`. `None` if it has one. It allocates nothing.
pub(super) fn adopt(thread: ThreadId, now: u64, clock: &Clock) -> io::Result<Option<Ticket>> {
    let claim = |owner: &AtomicU32| {
        owner.load(Relaxed) == NOBODY
            && owner.compare_exchange(NOBODY, thread.0, SeqCst, Relaxed).is_ok()
    };
    let place = OWNERS.iter().take(MOST_TIMERS.load(Relaxed)).position(claim);
    let place = place.ok_or(io::ErrorKind::QuotaExceeded)?;
    USED.fetch_max(place + 1, SeqCst);
    CLAIMED.fetch_add(1, Relaxed);
    let (state, give_up) = (&STATES[place], || free(place));
    let has_another = || owners().filter(|&owner| owner == thread).count() > 1;
    if has_another() {
        // It may be that of a thread which has ended, and whose id this one has got.
        let is_left_over = |it: &ThreadState| it.thread() == thread && it.timer().has_stopped();
        all().filter(|(_, it)| is_left_over(it)).for_each(|(ticket, _)| ticket.release());
        if has_another() {
            give_up();
            return Ok(None);
        }
    }
    let ticket = Ticket::MARK | u64::from(SERIAL.fetch_add(1, Relaxed)) << 16 | place as u64;
    let timer = clock.create(thread, ticket).inspect_err(|_| give_up())?;
    state.thread.store(thread.0, Relaxed);
    state.timer.store(timer.0, Relaxed);
    state.mode.store(Mode::Timer as u8, Relaxed);
    state.has_sampled.store(false, Relaxed);
    state.booked_to.store(now, Relaxed);
    state.written_off.store(0, Relaxed);
    clock.start(timer);
    state.ticket.store(ticket, Release);
    ADOPTIONS.fetch_add(1, SeqCst);
    Ok(Some(Ticket(ticket)))
}

/// A number that changes whenever a thread has got a timer.
pub(super) fn adoptions() -> u32 {
    ADOPTIONS.load(SeqCst)
}

fn free(place: usize) {
    OWNERS[place].store(NOBODY, SeqCst);
    CLAIMED.fetch_sub(1, Relaxed);
}

/// The number of [`owners`].
pub(super) fn count() -> usize {
    CLAIMED.load(Relaxed)
}

/// The threads that have a timer, or are just getting one.
pub(super) fn owners() -> impl Iterator<Item = ThreadId> {
    let claimed = OWNERS.iter().take(USED.load(SeqCst)).map(|owner| owner.load(SeqCst));
    claimed.filter(|&owner| owner != NOBODY).map(ThreadId)
}

pub(super) fn all() -> impl Iterator<Item = (Ticket, &'static ThreadState)> {
    let states = STATES.iter().take(USED.load(SeqCst));
    states.map(|state| (Ticket(state.ticket.load(Acquire)), state)).filter(|(it, _)| it.0 != 0)
}

/// Forgets the entries of a parent process, whose timers a fork has left behind.
pub(super) fn clear() {
    for place in 0..USED.swap(0, SeqCst) {
        STATES[place].ticket.store(0, Relaxed);
        OWNERS[place].store(NOBODY, SeqCst);
    }
    CLAIMED.store(0, Relaxed);
    FIRST_TICKS.store(0, Relaxed);
}
