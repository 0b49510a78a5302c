//! Hosts with stacks that are hard to read, or have no room for us.

use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, thread};

use crate::argument;
use crate::awkward::{self, BAD_FRAME_POINTERS};
use crate::system::{Library, beside, install, map_with_guard, raise, use_alternate_stack};
use crate::work::{burn, burners, fact, profiled, repeat_for};

crate::scenarios![
    known_chain,
    bad_assembly,
    own_stack,
    nearly_full_stack,
    slow_handler_on_small_stack,
    handlers_stack_use,
    last_call_and_signal_handler,
    frame_pointer_recursion,
    large_frames,
    deep_recursion,
    one_library_after_another,
];

burners!(innermost, in_handler);

fn known_chain() {
    fact("aborts", u8::from(cfg!(panic = "abort")));
    fact("signed", awkward::signs_return_addresses());
    profiled(|_| {
        thread::scope(|scope| {
            scope.spawn(outermost);
            outermost();
        });
    });
}

#[inline(never)]
fn outermost() {
    between(black_box(0.4));
    black_box(());
}

#[inline(never)]
fn between(seconds: f64) {
    innermost(seconds);
    black_box(());
}

pub extern "C" fn called_back() {
    burn(0.05);
    black_box(());
}

fn bad_assembly() {
    profiled(|_| {
        for fp in BAD_FRAME_POINTERS {
            awkward::call_without_cfi(called_back, fp);
            awkward::call_with_wrong_cfi(called_back, fp);
        }
    });
}

fn own_stack() {
    profiled(|_| (0..8).for_each(|_| awkward::on_own_stack(called_back)));
}

/// Spins with less stack left than the kernel needs for a signal.
fn nearly_full_stack() {
    static DONE: AtomicBool = AtomicBool::new(false);
    #[inline(never)]
    fn fill_stack(bottom: usize) {
        let frame = [0_u8; 64];
        if black_box(&frame).as_ptr() as usize > bottom + 512 {
            fill_stack(bottom);
        }
        while !DONE.load(Relaxed) {
            std::hint::spin_loop()
        }
        black_box(&frame);
    }
    fn bottom_of_stack() -> usize {
        // SAFETY: the attributes are filled before they are read.
        unsafe {
            let (mut attributes, mut bottom, mut size) = (mem::zeroed(), std::ptr::null_mut(), 0);
            libc::pthread_getattr_np(libc::pthread_self(), &mut attributes);
            libc::pthread_attr_getstack(&attributes, &mut bottom, &mut size);
            bottom as usize
        }
    }
    profiled(|_| {
        let full =
            thread::Builder::new().stack_size(128 << 10).spawn(|| fill_stack(bottom_of_stack()));
        burn(0.6);
        DONE.store(true, Relaxed);
        full.unwrap().join().unwrap();
    });
}

pub extern "C" fn slow_handler(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
    in_handler(0.02);
    black_box(());
}

extern "C" fn empty_handler(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {}

/// The bytes that the kernel puts on a stack for one signal.
pub fn signal_frame() -> usize {
    let used = use_alternate_stack(64 << 10);
    install(libc::SIGURG, empty_handler, libc::SA_ONSTACK);
    raise(libc::SIGURG);
    // SAFETY: no memory is involved.
    unsafe { libc::signal(libc::SIGURG, libc::SIG_DFL) };
    used()
}

/// The alternate stack has room for two signals and the argument's bytes. It is installed behind
/// the agent's back, as by a program in which the agent is a shared library.
fn slow_handler_on_small_stack() {
    let size = (2 * signal_frame() + argument::<usize>(0)).next_multiple_of(64);
    let stack = libc::stack_t { ss_sp: map_with_guard(size).cast(), ss_flags: 0, ss_size: size };
    install(libc::SIGUSR1, slow_handler, libc::SA_ONSTACK);
    // Binds the handler's symbols now: the loader needs kilobytes for that.
    in_handler(0.001);
    let churn = || thread::spawn(|| burn(0.002)).join().unwrap();
    profiled(|_| {
        // SAFETY: the mapping is never freed.
        assert_eq!(unsafe { libc::syscall(libc::SYS_sigaltstack, &stack, 0) }, 0);
        beside(&[&churn], || (0..40).for_each(|_| raise(libc::SIGUSR1)));
        // Takes the sample that stands for the time in which there was no room.
        burn(0.05);
        innermost(0.3);
    });
}

fn handlers_stack_use() {
    let frame = signal_frame();
    let used = use_alternate_stack(64 << 10);
    install(libc::SIGUSR1, slow_handler, 0);
    // Both of the unwinder's paths: plain frames, and a signal frame.
    profiled(|_| repeat_for(0.3, || (burn(0.02), raise(libc::SIGUSR1)).0));
    fact("bytes", used() - frame);
}

fn last_call_and_signal_handler() {
    install(libc::SIGUSR1, slow_handler, 0);
    profiled(|_| {
        (0..4).for_each(|_| awkward::call_as_last_instruction(called_back));
        (0..10).for_each(|_| raise_from_here());
    });
}

#[inline(never)]
fn raise_from_here() {
    raise(libc::SIGUSR1);
    black_box(());
}

fn frame_pointer_recursion() {
    profiled(|_| repeat_for(0.3, || awkward::recurse_with_frame_pointers(50)));
}

#[inline(never)]
pub fn recurse<const FRAME: usize>(depth: u32, leaf: &dyn Fn()) {
    let frame = mem::MaybeUninit::<[u8; FRAME]>::uninit();
    if depth > 1 {
        recurse::<FRAME>(depth - 1, leaf)
    } else {
        leaf()
    }
    black_box(&frame);
}

fn on_a_large_stack(work: fn()) {
    profiled(|_| thread::Builder::new().stack_size(48 << 20).spawn(work).unwrap().join().unwrap());
}

fn large_frames() {
    on_a_large_stack(|| recurse::<{ 64 << 10 }>(100, &|| innermost(0.6)));
}

fn deep_recursion() {
    on_a_large_stack(|| recurse::<8>(100_000, &|| innermost(0.6)));
}

/// Each library runs on a thread that names it, so that a wrong name shows.
fn one_library_after_another() {
    #[inline(never)]
    fn run_library<const N: usize>(seconds: f64) -> usize {
        let library = Library::open(&argument::<String>(N));
        repeat_for(seconds, || library.run());
        library.symbol("run") as usize
    }
    fn turn(name: &str, run: fn(f64) -> usize, seconds: f64) -> usize {
        let thread = thread::Builder::new().name(name.into());
        thread.spawn(move || run(seconds)).unwrap().join().unwrap()
    }
    profiled(|_| {
        // Long turns, and then turns so short that the agent misses whole loads.
        let mut same_address = 0;
        for seconds in [0.7].into_iter().chain([0.015; 20]) {
            let pages = [
                turn("first", run_library::<0>, seconds),
                turn("second", run_library::<1>, seconds),
            ]
            .map(|at| at >> 12);
            same_address += u32::from(pages[0] == pages[1]);
        }
        fact("same address", same_address);
    });
}
