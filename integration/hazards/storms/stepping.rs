//! Samples a varied program at every instruction, and holds each stack against the truth.
//!
//! The truth is libgcc's unwinder and, on x86_64, a shadow stack that is built by watching calls and
//! returns, and so needs no CFI. Only x86_64 can step itself; elsewhere a fast timer picks the
//! instructions. musl's unwinder cannot leave a signal handler, so there the truth is the shadow stack
//! alone, and ends where the stepping began.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::time::{Duration, Instant};
use std::{ptr, thread};

use pilotlight::profile::Kind;

use crate::inject::Ticket;
use crate::system::{install, raise};
use crate::work::{fact, start_and_wait};
use crate::{allocator, awkward};

crate::scenarios![every_instruction];

/// Fewer than the ring holds, by more than an allocation takes.
const STEPS_BETWEEN_DRAINS: usize = 512;
const IS_MUSL: bool = cfg!(target_env = "musl");

static WATCHER: AtomicPtr<Watcher> = AtomicPtr::new(ptr::null_mut());
static WANTS_DRAIN: AtomicBool = AtomicBool::new(false);

/// Its vectors never grow: the program may be inside `malloc`.
struct Watcher {
    ticket: Ticket,
    root: u64,
    /// Each step's stack, leaf first, ended by a zero.
    expected: Vec<u64>,
    steps: usize,
    drained_at: usize,
    by_shadow_alone: usize,
    /// Steps at which libgcc differs from the shadow stack, which then counts.
    disputed: usize,
    by_libgcc: Vec<u64>,
    /// Calls seen since stepping began: where each return address is, and the call's address.
    shadow: Vec<(u64, u64)>,
    /// The frames beyond those.
    base: Vec<u64>,
    previous: (u64, u64),
}

#[allow(improper_ctypes, reason = "libgcc only passes the vector back")]
unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: extern "C" fn(*mut c_void, &mut Vec<u64>) -> c_int,
        frames: &mut Vec<u64>,
    ) -> c_int;
    fn _Unwind_GetIPInfo(context: *mut c_void, was_interrupted: &mut c_int) -> u64;
}

/// The frames that libgcc finds, from `leaf` outwards, with callers moved into their calls.
fn ask_libgcc(frames: &mut Vec<u64>, leaf: Option<u64>) {
    extern "C" fn visit(context: *mut c_void, frames: &mut Vec<u64>) -> c_int {
        let mut was_interrupted = 0;
        // SAFETY: libgcc has just given us the context.
        let address = unsafe { _Unwind_GetIPInfo(context, &mut was_interrupted) };
        static WAS_MOVED: AtomicBool = AtomicBool::new(false);
        if WAS_MOVED.swap(was_interrupted == 0, SeqCst) && was_interrupted != 0 {
            // The frame before was the signal's return, which no call led to.
            frames.last_mut().into_iter().for_each(|trampoline| *trampoline += 1);
        }
        if address != 0 && frames.len() < frames.capacity() {
            frames.push(address - u64::from(was_interrupted == 0));
        }
        (frames.len() == frames.capacity()).into()
    }
    extern "C" fn walk(frames: *mut c_void) {
        // SAFETY: the callback's signature is libgcc's, and the pointer is the vector below.
        unsafe { _Unwind_Backtrace(visit, &mut *frames.cast()) };
    }
    frames.clear();
    // SAFETY: a fault skips only frames that have nothing to drop.
    if unsafe { awkward::survives(walk, ptr::from_mut(frames).cast()) } == 0 {
        frames.clear();
    }
    let own = leaf.map_or(Some(0), |leaf| frames.iter().rposition(|&frame| frame == leaf));
    frames.drain(..own.unwrap_or(frames.len()));
}

impl Watcher {
    /// Records the true stack, if it can be known.
    fn observe(&mut self, pc: u64, sp: u64) -> bool {
        if cfg!(target_arch = "x86_64") {
            self.follow_calls(pc, sp);
        }
        if IS_MUSL {
            self.by_libgcc.clear();
        } else {
            ask_libgcc(&mut self.by_libgcc, Some(pc));
        }
        let shadow = || self.shadow.iter().rev().map(|&(_, call)| call);
        if self.by_libgcc.last() == Some(&self.root) {
            let (seen, base) =
                self.by_libgcc[1..].split_at(self.shadow.len().min(self.by_libgcc.len() - 1));
            if shadow().eq(seen.iter().copied()) {
                self.base.clear();
                self.base.extend(base);
            } else {
                self.disputed += 1;
            }
        } else if cfg!(target_arch = "x86_64") {
            self.by_shadow_alone += 1;
        } else {
            return false;
        }
        assert!(self.expected.capacity() - self.expected.len() > 512);
        self.expected
            .extend([pc].into_iter().chain(shadow()).chain(self.base.iter().copied()).chain([0]));
        true
    }

    fn follow_calls(&mut self, pc: u64, sp: u64) {
        let (previous_pc, previous_sp) = std::mem::replace(&mut self.previous, (pc, sp));
        self.shadow.retain(|&(slot, _)| slot >= sp);
        // SAFETY: the top of the interrupted stack.
        let top = unsafe { (sp as *const u64).read() };
        if sp == previous_sp.wrapping_sub(8)
            && (2..=8).contains(&top.wrapping_sub(previous_pc))
            && pc != top
        {
            self.shadow.push((sp, top - 1));
        }
    }
}

extern "C" fn on_step(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: only this handler uses the watcher while it is set, and never nested.
    let Some(watcher) = (unsafe { WATCHER.load(SeqCst).as_mut() }) else { return };
    // SAFETY: the kernel's argument.
    let registers = unsafe { &(*context.cast::<libc::ucontext_t>()).uc_mcontext };
    #[cfg(target_arch = "x86_64")]
    let (pc, sp) = (
        registers.gregs[libc::REG_RIP as usize] as u64,
        registers.gregs[libc::REG_RSP as usize] as u64,
    );
    #[cfg(target_arch = "aarch64")]
    let (pc, sp) = (registers.pc, registers.sp);
    if watcher.observe(pc, sp) {
        // SAFETY: this handler's own context.
        unsafe { watcher.ticket.sample(context) };
        watcher.steps += 1;
        // The agent needs the allocator, which in musl has one lock.
        if watcher.steps >= watcher.drained_at + STEPS_BETWEEN_DRAINS && !allocator::is_entered() {
            watcher.drained_at = watcher.steps;
            WANTS_DRAIN.store(true, SeqCst);
            while WANTS_DRAIN.load(SeqCst) {
                thread::sleep(Duration::from_micros(50));
            }
        }
    }
    #[cfg(target_arch = "aarch64")]
    interrupt_soon();
}

#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
extern "C" fn set_trap_flag(_: bool) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "pushfq",
        ".cfi_adjust_cfa_offset 8",
        "and byte ptr [rsp + 1], 0xfe",
        "or byte ptr [rsp + 1], dil",
        "popfq",
        ".cfi_adjust_cfa_offset -8",
        "ret",
        ".cfi_endproc",
    )
}

#[cfg(target_arch = "x86_64")]
fn watch_the_program() {
    extern "C" fn stepped_handler(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
        // It stays set through the handler's return, until the kernel restores the flags.
        set_trap_flag(true);
        awkward::realign(3);
    }
    install(libc::SIGTRAP, on_step, 0);
    set_trap_flag(true);
    varied_program();
    set_trap_flag(false);
    for stack in [0, libc::SA_ONSTACK].into_iter().filter(|_| !IS_MUSL) {
        // SAFETY: no step is being watched.
        unsafe { (*WATCHER.load(SeqCst)).shadow.clear() };
        let _ = crate::system::use_alternate_stack(256 << 10);
        install(libc::SIGUSR1, stepped_handler, stack);
        raise(libc::SIGUSR1);
    }
}

#[cfg(target_arch = "aarch64")]
fn interrupt_soon() {
    let after = |tv_usec| libc::timeval { tv_sec: 0, tv_usec };
    // SAFETY: reads the setting.
    unsafe {
        libc::setitimer(
            libc::ITIMER_REAL,
            &libc::itimerval { it_interval: after(0), it_value: after(300) },
            ptr::null_mut(),
        )
    };
}

#[cfg(target_arch = "aarch64")]
fn watch_the_program() {
    extern "C" fn watched_handler(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
        awkward::realign(20);
        black_box(());
    }
    install(libc::SIGALRM, on_step, libc::SA_RESTART);
    install(libc::SIGUSR1, watched_handler, 0);
    crate::system::unblock(libc::SIGALRM);
    interrupt_soon();
    // SAFETY: only this thread's handler writes the count.
    while unsafe { (&raw const (*WATCHER.load(SeqCst)).steps).read_volatile() } < 6000 {
        varied_program();
        raise(libc::SIGUSR1);
    }
    crate::system::block([libc::SIGALRM]);
}

#[inline(never)]
fn varied_program() {
    #[repr(align(256))]
    struct Aligned([u8; 256]);
    let mut words: Vec<_> =
        (0..12).map(|n| format!("{:.2} {n:x?}", f64::from(n * 7 % 5) / 3.0)).collect();
    words.sort();
    let lengths: BTreeMap<_, _> =
        words.iter().map(|word| (word.to_uppercase(), word.len())).collect();
    black_box((lengths, Instant::now(), std::process::id(), &Aligned([1; 256]).0));
    crate::stacks::recurse::<{ 20 << 10 }>(3, &|| awkward::realign(12));
    awkward::call_as_last_instruction({
        extern "C" fn nothing() {}
        nothing
    });
}

fn every_instruction() {
    let agent = start_and_wait();
    // The new thread inherits this. A sample from before it has its name would lend the old name to
    // the next ones.
    crate::system::block([libc::SIGALRM, libc::SIGPROF, libc::SIGURG]);
    let stepped = thread::Builder::new().name("stepped".into()).spawn(|| {
        let mut by_libgcc = Vec::with_capacity(256);
        ask_libgcc(&mut by_libgcc, None);
        let watcher = Watcher {
            ticket: Ticket::of_this_thread(),
            root: *by_libgcc.last().unwrap(),
            expected: Vec::with_capacity(32 << 20),
            steps: 0,
            drained_at: 0,
            by_shadow_alone: 0,
            disputed: 0,
            by_libgcc,
            shadow: Vec::with_capacity(256),
            base: Vec::with_capacity(256),
            previous: (0, 0),
        };
        WATCHER.store(Box::into_raw(Box::new(watcher)), SeqCst);
        watch_the_program();
    });
    let stepped = stepped.unwrap();
    while !stepped.is_finished() {
        if WANTS_DRAIN.load(SeqCst) {
            agent.profile(Kind::Cpu, Duration::ZERO).unwrap();
            WANTS_DRAIN.store(false, SeqCst);
        }
        thread::sleep(Duration::from_micros(50));
    }
    stepped.join().unwrap();
    // SAFETY: its thread has ended.
    let watcher = unsafe { Box::from_raw(WATCHER.swap(ptr::null_mut(), SeqCst)) };
    compare(&watcher, &agent.history(Kind::Cpu).unwrap());
    println!("{}", agent.status());
    assert_eq!(agent.status().samples_lost, 0);
}

/// Every stack of ours must be a true one, or marked and the beginning of a true one.
fn compare(watcher: &Watcher, profile: &pilotlight::profile::Profile) {
    let mut truths = HashMap::<u64, Vec<&[u64]>>::new();
    let stacks: std::collections::HashSet<_> =
        watcher.expected.split(|&frame| frame == 0).collect();
    stacks
        .iter()
        .filter(|stack| !stack.is_empty())
        .for_each(|stack| truths.entry(stack[0]).or_default().push(stack));
    let (mut whole, mut marked, mut wrong) = (0, 0, 0);
    for sample in profile.samples() {
        let thread =
            profile.label(sample.labels, "thread_name").map(|name| profile.label_text(name));
        let frames = sample.stack.iter().filter(|&&frame| profile.marker(frame).is_none());
        let ours: Vec<_> = frames.map(|&frame| profile.location(frame).address).collect();
        let Some(truths) = ours
            .first()
            .and_then(|leaf| truths.get(leaf))
            .filter(|_| thread.as_deref() == Some("stepped"))
        else {
            continue;
        };
        let is_marked = ours.len() < sample.stack.len();
        let is_true = truths.iter().any(|truth| match is_marked {
            true => truth.starts_with(&ours),
            false => **truth == ours || IS_MUSL && ours.starts_with(truth),
        });
        *if !is_true {
            &mut wrong
        } else if is_marked {
            &mut marked
        } else {
            &mut whole
        } += 1;
        if is_marked || !is_true {
            let names = sample.stack.iter().map(|&frame| {
                profile
                    .location(frame)
                    .lines
                    .last()
                    .map_or("?", |line| profile.function_name(line.function))
            });
            println!(
                "true: {is_true}, {:x?}, {:?}",
                &ours[..ours.len().min(3)],
                names.take(4).collect::<Vec<_>>()
            );
        }
    }
    fact("steps", watcher.steps);
    fact("steps that only the shadow stack knows", watcher.by_shadow_alone);
    fact("disputed", watcher.disputed);
    fact("distinct", stacks.len() - 1);
    fact("whole", whole);
    fact("marked", marked);
    fact("wrong", wrong);
}
